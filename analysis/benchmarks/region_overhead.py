"""What a region costs its thread, from C and from Python, profiled and not, beside NVTX in the same process.

    python analysis/benchmarks/region_overhead.py [--regions 2000] [--batches 50]

Needs PyPI's nvtx and nvidia-nvtx. The ways to mark a region take turns, and each figure is the least CPU time of any
batch. Profiled, hpcprof records the NVTX ranges too.
"""

import argparse
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import hpcprof

HERE = Path(__file__).parent
PEERS = ("NVTX", "empty with")
RECORDED_WAYS = {"C": 3, "Python": 4}  # all but the channel that is off, and the empty `with`


def measure(*command: object) -> dict[str, float]:
    output = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True).stdout
    return {label: float(ns) for label, ns in (line.split("\t") for line in output.splitlines())}


def print_table(title: str, costs: dict[str, float]) -> None:
    peers = [peer for peer in PEERS if peer in costs]
    print(f"{title:<28}{'ns':>8}" + "".join(f"{'/ ' + peer:>14}" for peer in peers))
    for label, ns in costs.items():
        print(f"  {label:<26}{ns:>8.1f}" + "".join(f"{ns / costs[peer]:>14.2f}" for peer in peers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--regions", type=int, default=2000, help="in each batch")
    parser.add_argument("--batches", type=int, default=50)
    args = parser.parse_args()
    headers = next(Path(sysconfig.get_path("platlib")).glob("nvidia/*/include/nvtx3"), None)
    if not headers:
        parser.exit(1, f"{parser.prog}: nvidia-nvtx is not installed\n")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "region_loop")
        flags = ["-O2", f"-I{hpcprof.get_include()}", f"-I{headers.parent}"]
        subprocess.run(["cc", *flags, str(HERE / "region_loop.c"), "-o", str(program), "-ldl"], check=True)
        commands: dict[str, list[object]] = {"C": [program], "Python": [sys.executable, HERE / "region_loop.py"]}
        for language, command in commands.items():
            command += [args.regions, args.batches]
            output = Path(folder, language)
            print_table(f"{language}, not profiled", measure(*command))
            costs = measure(sys.executable, "-m", "hpcprof", "-o", output, *command)
            made = RECORDED_WAYS[language] * args.regions * args.batches
            if lost := made - len(hpcprof.open(output).events("marker_api", 0, columns=[])):
                # A region that is dropped costs less, so the least time would flatter.
                parser.exit(1, f"{parser.prog}: {lost:,} of {made:,} regions were dropped; try fewer --batches\n")
            print_table(f"{language}, profiled", costs)


if __name__ == "__main__":
    main()
