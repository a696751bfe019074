"""Import and merge of a folder of PyTorch traces, against Holistic Trace Analysis's temporal breakdown of it.

python analysis/benchmarks/import_speed.py TRACES [--peer build/hta] [--repeats 7]
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

HPCPROF = Path(sys.executable).with_name("hpcprof")
PEER = """
import sys
from hta.trace_analysis import TraceAnalysis
print(TraceAnalysis(trace_dir=sys.argv[1]).get_temporal_breakdown(visualize=False))
"""


def peer_python(venv: Path) -> Path:
    """It needs an older pandas than the tests do."""
    python = venv / "bin/python"
    if not python.exists() or subprocess.run([python, "-c", "import hta"], capture_output=True, check=False).returncode:
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "HolisticTraceAnalysis==0.5.0", "pandas<3"], check=True)
    return python


def timed(*commands: Sequence[str | Path]) -> tuple[float, float]:
    """Seconds on the wall and of CPU, from the start of the first process to the exit of the last."""
    cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    for command in commands:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(f"{command[0]} failed:\n{done.stderr}")
    return time.perf_counter() - wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", type=Path, help="a folder with a trace for each rank")
    parser.add_argument("--peer", type=Path, default=Path("build/hta"), help="its environment, made if it is missing")
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    if not args.traces.is_dir():
        raise SystemExit(f"{args.traces}: no such folder")
    python = peer_python(args.peer.absolute())
    ours, theirs = [], []
    for _ in range(1 + args.repeats):  # the first fills the caches
        with tempfile.TemporaryDirectory() as folder:
            ours.append(timed([HPCPROF, "import", "-o", folder, args.traces], [HPCPROF, "merge", folder]))
        theirs.append(timed([python, "-c", PEER, args.traces.absolute()]))
    print(f"{f'median of {args.repeats}':<14}{'hpcprof':>9}{'HTA':>9}{'ratio':>8}")
    for index, label in enumerate(("wall seconds", "CPU seconds")):
        own, other = (statistics.median(times[index] for times in runs[1:]) for runs in (ours, theirs))
        print(f"{label:<14}{own:>9.2f}{other:>9.2f}{other / own:>8.1f}")


if __name__ == "__main__":
    main()
