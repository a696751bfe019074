"""Compares what the top finding says that a fix would save with what removing the planted cause does save.

python analysis/benchmarks/predicted_saving.py [--mpicc mpicc] [--launcher mpirun] [MODE ...]
"""

import argparse
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.reduce.results import Report

ROOT = Path(__file__).resolve().parents[2]
MODES = (
    *("slow_rank", "region", "chain", "late_root", "sub_communicator"),
    *("late_receiver", "nonblocking", "polling", "two_slow", "moving"),
)
TOLERANCE = 0.2


def loop_ns(command: list[str]) -> int:
    """By the program's own clock, which leaves the launcher's start-up out."""
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return next(int(line.split()[1]) for line in output.splitlines() if line.startswith("loop"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("modes", nargs="*", default=MODES, metavar="MODE", help=", ".join(MODES))
    parser.add_argument("--mpicc", default="mpicc")
    parser.add_argument("--launcher", default="mpirun")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--delay-ms", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=3, help="of each run without hpcprof; the median counts")
    args = parser.parse_args()
    if unknown := sorted(set(args.modes).difference(MODES)):
        parser.error(f"no such mode: {', '.join(unknown)}")
    launch, missed = [*shlex.split(args.launcher), "-n", "4"], 0
    with tempfile.TemporaryDirectory() as scratch:
        program, source = f"{scratch}/planted_waits", str(ROOT / "tests/apps/planted_waits.c")
        subprocess.run([args.mpicc, "-g", f"-I{ROOT / 'hpcprof/include'}", source, "-o", program], check=True)
        print(f"{'mode':18}{'top finding':18}{'predicted':>12}{'measured':>12}{'ratio':>8}")
        for mode in args.modes:
            planted, folder = [program, mode, str(args.steps), str(args.delay_ms)], Path(scratch, mode)
            loop_ns([*launch, str(Path(sys.executable).with_name("hpcprof")), "-o", str(folder), *planted])
            top: Report = next(iter(reduce_locally(folder)["findings"]), {"kind": "none", "cost_ns": 0})
            before, after = (
                statistics.median(loop_ns([*launch, *planted, *switch]) for _ in range(args.repeats))
                for switch in ([], ["mended"])
            )
            predicted, measured = top["cost_ns"] / 1e6, (before - after) / 1e6
            missed += abs(measured - predicted) > TOLERANCE * predicted
            print(
                f"{mode:18}{top['kind']:18}{predicted:9.0f} ms{measured:9.0f} ms{predicted / measured:8.2f}", flush=True
            )
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
