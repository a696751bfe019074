"""What hpcprof adds to an MPI call, beside EZTrace in the same run.

    python analysis/benchmarks/mpi_overhead.py [--ranks 1] [--calls 5000000] [--repeats 5]

Needs Open MPI and EZTrace (on Debian: libopenmpi-dev, eztrace). The three ways of running take turns, so that a change
in the machine's load meets them alike, and each figure is a median.
"""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import hpcprof

PREFIXES = {
    "plain": [],
    "hpcprof": [str(Path(sys.executable).with_name("hpcprof")), "-o", "out"],
    "EZTrace": ["eztrace", "-t", "openmpi"],
}


class Measurement(NamedTuple):
    """Per call on one rank."""

    wall_ns: float  # in the loop
    cpu_ns: float  # of every process from start to exit, the recorder included
    bytes: float
    dropped: int


def open_mpi(program: str) -> str:
    return shutil.which(f"{program}.openmpi") or program


def children_cpu_ns() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1e9


def measure(tool: str, program: Path, ranks: int, calls: int) -> Measurement:
    with tempfile.TemporaryDirectory() as name:
        command = [open_mpi("mpirun"), "-n", str(ranks), *PREFIXES[tool], str(program), str(calls)]
        before = children_cpu_ns()
        result = subprocess.run(command, cwd=name, capture_output=True, text=True)
        cpu_ns = children_cpu_ns() - before
        found = re.search(r"ns_per_call (\S+)", result.stdout)
        if result.returncode or not found:
            raise SystemExit(f"{' '.join(command)} failed:\n{result.stderr}")
        size = sum(path.stat().st_size for path in Path(name).rglob("*") if path.is_file())
        dropped = 0
        if tool == "hpcprof":  # counted from the files, whatever hpcprof says of itself
            run = hpcprof.open(Path(name, "out"))
            made = calls // 4 * 4 + 3  # with MPI_Init, the barrier and MPI_Finalize
            dropped = ranks * made - sum(len(run.events("mpi_api", rank, columns=[])) for rank in run.ranks)
    return Measurement(float(found[1]), cpu_ns / ranks / calls, size / ranks / calls, dropped)


def print_table(results: dict[str, list[Measurement]]) -> None:
    typical = {tool: Measurement(*map(median, zip(*runs, strict=True))) for tool, runs in results.items()}
    plain, ours, theirs = typical.values()
    print(f"{'per call':<24}{'hpcprof':>10}{'EZTrace':>10}{'ratio':>8}")
    for index, label in enumerate(("time added, ns", "CPU time added, ns", "bytes on disk")):
        added, added_by_peer = ours[index] - plain[index], theirs[index] - plain[index]
        print(f"{label:<24}{added:>10.1f}{added_by_peer:>10.1f}{added / added_by_peer:>8.2f}")
    print(f"A call takes {plain.wall_ns:.0f} ns unrecorded.", end=" ")
    print(f"hpcprof dropped {sum(run.dropped for run in results['hpcprof'])} calls.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--calls", type=int, default=5_000_000, help="on each rank")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    for needed in (open_mpi("mpicc"), open_mpi("mpirun"), "eztrace"):
        if not shutil.which(needed):
            parser.exit(1, f"{parser.prog}: {needed} is not installed\n")
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "mpi_loop")
        subprocess.run([open_mpi("mpicc"), "-O2", Path(__file__).with_name("mpi_loop.c"), "-o", program], check=True)
        results: dict[str, list[Measurement]] = {tool: [] for tool in PREFIXES}
        for _ in range(args.repeats):
            for tool, runs in results.items():
                runs.append(measure(tool, program, args.ranks, args.calls))
    print_table(results)


if __name__ == "__main__":
    main()
