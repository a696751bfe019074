"""The peak memory of importing and merging one large PyTorch trace, which is generated in TMPDIR.

python analysis/benchmarks/import_memory.py [--gigabytes 2] [--launches-per-collective 10]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HPCPROF = Path(sys.executable).with_name("hpcprof")
HEADER = '{"schemaVersion": 1, "distributedInfo": {"rank": 0, "world_size": 2}, "traceEvents": ['
HOST = '{"ph": "X", "cat": "%s", "name": "%s", "pid": 4242, "tid": 4242, "ts": %d.125, "dur": %d.5, "args": {%s}},'
KERNEL = '{"ph": "X", "cat": "kernel", "name": "%s", "pid": 0, "tid": 7, "ts": %d.25, "dur": 9.5, "args": {%s}},'
ARROW = '{"ph": "s", "id": %d, "pid": 4242, "tid": 4242, "ts": %d.125, "cat": "ac2g", "name": "ac2g"},'
COLLECTIVE = (
    ', "Collective name": "allreduce", "In msg nelems": 4096, "Out msg nelems": 4096, "dtype": "Float", '
    '"Group size": 2, "Process Group Name": "0", "Process Group Ranks": "[0, 1]"'
)
LAUNCHES_PER_STEP = 1000


def launch(number: int, is_collective: bool) -> str:
    ts = 4_000_000_000_000 + 20 * number
    operator, kernel, more = f"aten::op{number % 97}", f"void at::native::kernel<{number % 211}, float>(int)", ""
    if is_collective:
        operator, kernel, more = "record_param_comms", "ncclDevKernel_Generic(ncclDevComm*)", COLLECTIVE
    tie = f'"External id": {number}, "correlation": {number}'
    text = (
        HOST % ("cpu_op", operator, ts, 8, f'"External id": {number}, "Input Dims": [[64, 256], []]{more}')
        + HOST % ("cuda_runtime", "cudaLaunchKernel", ts + 1, 4, tie)
        + KERNEL % (kernel, ts + 7, f'{tie}, "device": 0, "stream": 7, "grid": [64, 1, 1], "block": [128, 1, 1]{more}')
        + ARROW % (number, ts + 1)
    )
    if number % LAUNCHES_PER_STEP == 0:
        step = f"ProfilerStep#{number // LAUNCHES_PER_STEP}"
        text += HOST % ("user_annotation", step, ts, 20 * LAUNCHES_PER_STEP - 1, "")
    return text


def generate(path: Path, size: int, launches_per_collective: int) -> int:
    """All on one line, which no reader of lines could stream. Returns the number of kernels."""
    kernels = 0
    with path.open("w") as file:
        size -= file.write(HEADER)
        while size > 0:
            size -= file.write(launch(LAUNCHES_PER_STEP + kernels, kernels % launches_per_collective == 0))
            kernels += 1
        file.write('{"ph": "i", "name": "Record Window End", "ts": 1}]}')
    return kernels


def measure(*words: str | Path) -> str:
    """With one file, all the work is done in one process."""
    began = time.perf_counter()
    with subprocess.Popen([HPCPROF, *words], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"hpcprof {words[0]} failed")
    wall, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    return f"{words[0]!s:<8}{usage.ru_maxrss * 1024 / 1e6:>9.0f}{wall:>9.1f}{cpu:>9.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--launches-per-collective", type=int, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trace, output = Path(folder, "trace.json"), Path(folder, "out")
        kernels = generate(trace, int(args.gigabytes * 1e9), args.launches_per_collective)
        print(f"{trace.stat().st_size / 1e9:.2f} GB, {kernels:,} kernels")
        print(f"{'':<8}{'peak MB':>9}{'wall s':>9}{'CPU s':>9}")
        print(measure("import", "-o", output, trace))
        print(measure("merge", output))
        totals = json.loads((output / "report.json").read_text())["totals"]
        found = sum(entry["count"] for entry in totals["kernel_dispatch"]["by_name"])
        if found != kernels:
            raise SystemExit(f"the report has {found:,} kernels")


if __name__ == "__main__":
    main()
