"""What hpcprof adds to an empty parallel loop at each level, beside the unrecorded program in the same run.

    python analysis/benchmarks/openmp_overhead.py [--threads 2] [--regions 1000000] [--repeats 5]

Needs clang and libomp, and a free core for each thread.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

HPCPROF = [str(Path(sys.executable).with_name("hpcprof")), "-o", "out"]
PREFIXES = {"plain": [], "--level 1": HPCPROF, "--level 2": [*HPCPROF, "--level", "2"]}


def measure(prefix: list[str], program: Path, regions: int) -> tuple[float, float]:
    """Nanoseconds, and bytes on disk, for each region."""
    with tempfile.TemporaryDirectory() as folder:
        output = subprocess.check_output([*prefix, str(program), str(regions)], cwd=folder, text=True)
        return float(output.split()[1]), sum(path.stat().st_size for path in Path(folder).rglob("*.h5")) / regions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--regions", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    if not shutil.which("clang"):
        parser.exit(1, f"{parser.prog}: clang is not installed\n")
    os.environ["OMP_NUM_THREADS"] = str(args.threads)
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "openmp_loop"), Path(__file__).with_name("openmp_loop.c")
        subprocess.run(["clang", "-O2", "-fopenmp", source, "-o", program], check=True)
        rounds = [[measure(prefix, program, args.regions) for prefix in PREFIXES.values()] for _ in range(args.repeats)]
    typical = [tuple(map(median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]
    print(f"{'per region':<12}{'ns':>10}{'ratio':>8}{'bytes':>8}")
    for label, (time, size) in zip(PREFIXES, typical, strict=True):
        print(f"{label:<12}{time:>10.0f}{time / typical[0][0]:>8.2f}{size:>8.1f}")


if __name__ == "__main__":
    main()
