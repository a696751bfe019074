"""The recorder's peak memory and the size of its file, for a run and for one ten times as long.

python analysis/benchmarks/long_job.py [--calls 2000000] [--rate 100000] [--max-size 4M]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from peers import bytes_in
from recorder_cost import peak_memory_mb

BIN = Path(sys.executable).parent


def measure(program: Path, calls: int, rate: int, max_size: str) -> tuple[float, float]:
    """The peak and the file, in megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        command = [str(BIN / "hpcprof"), "-o", folder, "--max-size", max_size, str(program), str(calls)]
        return peak_memory_mb(command + ([str(rate)] if rate else [])), bytes_in(folder) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=2_000_000, help="in the shorter run")
    parser.add_argument("--rate", type=int, default=100_000, help="calls a second; 0 for as many as it can make")
    parser.add_argument("--max-size", default="4M")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "mpi_loop")
        subprocess.run([BIN / "mpicc", "-O2", Path(__file__).with_name("mpi_loop.c"), "-o", program], check=True)
        short, long = (measure(program, args.calls * factor, args.rate, args.max_size) for factor in (1, 10))
    print(f"{'calls':<22}{args.calls:>14,}{10 * args.calls:>14,}{'ratio':>8}")
    for label, first, second in zip(("peak RssAnon, MB", "rank file, MB"), short, long, strict=True):
        print(f"{label:<22}{first:>14.1f}{second:>14.1f}{second / first:>8.2f}")


if __name__ == "__main__":
    main()
