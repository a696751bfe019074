"""The recorder's peak memory and the size of its file, for a run and for one ten times as long.

python analysis/benchmarks/long_job.py [--calls 2000000] [--rate 100000] [--max-size 4M]
"""

import argparse
import contextlib
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BIN = Path(sys.executable).parent


def recorder_peak_kb(supervisor: int) -> int:
    with contextlib.suppress(OSError):
        for child in Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split():
            if b"hpcprof.record.main" in Path(f"/proc/{child}/cmdline").read_bytes():
                found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child}/status").read_text())
                return int(found[1]) if found else 0
    return 0


def measure(program: Path, calls: int, rate: int, max_size: str) -> tuple[int, int]:
    """The peak and the file, in kilobytes."""
    with tempfile.TemporaryDirectory() as folder:
        command = [str(BIN / "hpcprof"), "-o", folder, "--max-size", max_size, str(program), str(calls)]
        command += [str(rate)] if rate else []
        peak = 0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as job:
            while job.poll() is None:
                peak = max(peak, recorder_peak_kb(job.pid))
                time.sleep(0.02)
        if job.returncode:
            raise SystemExit(f"{' '.join(command)} failed")
        return peak, sum(path.stat().st_size for path in Path(folder).rglob("*.h5")) // 1024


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
    for label, first, second in zip(("recorder's peak, kB", "rank file, kB"), short, long, strict=True):
        print(f"{label:<22}{first:>14,}{second:>14,}{second / first:>8.2f}")


if __name__ == "__main__":
    main()
