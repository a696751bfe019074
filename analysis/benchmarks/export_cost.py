"""Each export's time, peak memory and size for a generated job, beside the time that merging it takes.

python analysis/benchmarks/export_cost.py [--steps 15000]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from hpcprof.exporters import FORMATS
from hpcprof.exporters.destination import size_of

HPCPROF = Path(sys.executable).with_name("hpcprof")


def cost(*command: str | Path) -> tuple[float, float]:
    """CPU seconds, and megabytes at the peak."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(map(str, command))} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", default="15000", help="a step is 17 events on each of four ranks")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run, generator = Path(folder, "run"), Path(__file__).with_name("generate_job.py")
        subprocess.run([sys.executable, generator, run, "--ranks", "4", "--steps", args.steps], check=True)
        merging, _ = cost(HPCPROF, "merge", "--jobs", "1", run)
        print(f"{'':<10}{'CPU seconds':>13}{'x merge':>9}{'peak MB':>9}{'MB written':>12}")
        for name in FORMATS:
            output = Path(folder, name)
            seconds, peak = cost(HPCPROF, "export", run, "--format", name, "-o", output)
            print(f"{name:<10}{seconds:>13.1f}{seconds / merging:>9.1f}{peak:>9.0f}{size_of(output) / 1e6:>12.0f}")


if __name__ == "__main__":
    main()
