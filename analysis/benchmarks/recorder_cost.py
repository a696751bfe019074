"""What the recorder costs a rank apart from its calls: memory, the delay of start and exit, files, and idle CPU time.

    python analysis/benchmarks/recorder_cost.py [--repeats 15]

Needs Open MPI and strace. Delays are medians, less those of unrecorded runs that take turns with them.
"""

import argparse
import contextlib
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import peers

# It says when it has started and when it ends, on the clock of time.monotonic.
SLEEPER = r"""
#include <stdio.h>
#include <time.h>
static void now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  printf("at %ld.%09ld\n", t.tv_sec, t.tv_nsec);
}
int main(void) { now(); nanosleep(&(struct timespec){1, 0}, 0); now(); }
"""


def descendants(pid: int) -> Iterator[int]:
    with contextlib.suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, children.read_text().split()):
                yield child
                yield from descendants(child)


def recorder_under(pid: int) -> Path | None:
    for child in descendants(pid):
        with contextlib.suppress(OSError):
            if b"hpcprof.record.main" in Path(f"/proc/{child}/cmdline").read_bytes():
                return Path(f"/proc/{child}")
    return None


def peak_memory_mb(command: list[str]) -> float:
    """The recorder's greatest RssAnon, read 200 times a second."""
    peak, recorder = 0, None
    with tempfile.TemporaryDirectory() as folder:
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as job:
            while job.poll() is None:
                time.sleep(0.005)
                with contextlib.suppress(OSError):
                    if recorder := recorder or recorder_under(job.pid):
                        found = re.search(r"RssAnon:\s*(\d+)", (recorder / "status").read_text())
                        peak = max(peak, int(found[1]) if found else 0)
        if job.returncode or not peak:
            raise SystemExit(f"{' '.join(command)} failed")
    return peak * 1024 / 1e6


def delays_ms(tool: str, sleeper: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        launched = time.monotonic()
        output = subprocess.run([*peers.PREFIXES[tool], sleeper], cwd=folder, capture_output=True, text=True).stdout
        over = time.monotonic()
    started, ended = map(float, re.findall(r"^at (\S+)", output, re.MULTILINE))
    return (started - launched) * 1e3, (over - ended) * 1e3


def print_delays(folder: str, repeats: int) -> None:
    sleeper = Path(folder, "sleeper")
    subprocess.run(["cc", "-x", "c", "-", "-o", sleeper], input=SLEEPER, text=True, check=True)
    rounds = [[delays_ms(tool, sleeper) for tool in ("plain", "hpcprof")] for _ in range(repeats)]
    for place, moment in enumerate(("start", "exit")):
        plain, ours = (median(run[place] for run in runs) for runs in zip(*rounds, strict=True))
        print(f"delay of the {moment}: {ours - plain:.1f} ms")


def print_files(folder: str) -> None:
    trace = Path(folder, "trace")
    command = ["strace", "-f", "-qq", "-z", "-e", "trace=%file", "-o", str(trace), *peers.PREFIXES["hpcprof"]]
    subprocess.run([*command, "/bin/true"], cwd=folder, check=True)
    calls = re.findall(r'^\d+ +(\w+)\((?:AT_FDCWD, )?"(?!/proc/|/sys/|/dev/)([^"]+)"', trace.read_text(), re.MULTILINE)
    opened = {path for call, path in calls if call.startswith("open")}
    print(f"to start: {len(opened)} files and folders opened, in {len(calls)} calls that find a path")


def print_idle_cost(seconds: int = 10) -> None:
    def cpu_ns(recorder: Path) -> int:
        return sum(int(path.read_text().split()[0]) for path in recorder.glob("task/*/schedstat"))

    command = [*peers.PREFIXES["hpcprof"], "sleep", str(seconds + 3)]
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(command, cwd=folder) as job:
        time.sleep(2)
        if not (recorder := recorder_under(job.pid)):
            raise SystemExit("the recorder did not start")
        before = cpu_ns(recorder)
        time.sleep(seconds)
        idle_ns = (cpu_ns(recorder) - before) / seconds
    print(f"CPU time: {before / 1e6:.0f} ms to start, then {idle_ns / 1e6:.2f} ms in an idle second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=15)
    args = parser.parse_args()
    peers.require("cc", "strace")
    with tempfile.TemporaryDirectory() as folder:
        loop = peers.build_loop(folder)
        for label, arguments in [
            ("1,000 calls a second", [3000, 1000]),
            ("100,000 calls a second", [500_000, 100_000]),
            ("20 million calls without pause", [20_000_000]),
        ]:
            peak = peak_memory_mb(peers.command("hpcprof", 1, [loop, *arguments]))
            print(f"peak RssAnon, {label}: {peak:.0f} MB", flush=True)
        print_delays(folder, args.repeats)
        print_files(folder)
    print_idle_cost()


if __name__ == "__main__":
    main()
