"""What hpcprof adds to an MPI call, beside EZTrace in the same run.

    python analysis/benchmarks/mpi_overhead.py [--ranks 1] [--calls 5000000] [--repeats 15]

Needs Open MPI and EZTrace (on Debian: libopenmpi-dev, eztrace). The three ways of running take turns, so that a change
in the machine's load meets them alike, and each figure is a median.
"""

import argparse
import re
import resource
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import peers

import hpcprof


class Measurement(NamedTuple):
    """Per call on one rank."""

    wall_ns: float  # in the loop
    cpu_ns: float  # of every process from start to exit, the recorder included
    bytes: float
    dropped: int


def children_cpu_ns() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1e9


def measure(tool: str, program: Path, ranks: int, calls: int) -> Measurement:
    with tempfile.TemporaryDirectory() as name:
        before = children_cpu_ns()
        (wall_ns,) = re.findall(r"ns_per_call (\S+)", peers.launch(tool, ranks, [program, calls], name))
        cpu_ns = children_cpu_ns() - before
        size = peers.bytes_in(name)
        dropped = 0
        if tool == "hpcprof":  # counted from the files, whatever hpcprof says of itself
            run = hpcprof.open(Path(name, peers.OUTPUT))
            made = calls // 4 * 4 + 3  # with MPI_Init, the barrier and MPI_Finalize
            dropped = ranks * made - sum(len(run.events("mpi_api", rank, columns=[])) for rank in run.ranks)
    return Measurement(float(wall_ns), cpu_ns / ranks / calls, size / ranks / calls, dropped)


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
    parser.add_argument("--repeats", type=int, default=15)
    args = parser.parse_args()
    peers.require("eztrace")
    with tempfile.TemporaryDirectory() as folder:
        program = peers.build_loop(folder)
        results: dict[str, list[Measurement]] = {tool: [] for tool in peers.PREFIXES}
        for _ in range(args.repeats):
            for tool, runs in results.items():
                runs.append(measure(tool, program, args.ranks, args.calls))
    print_table(results)


if __name__ == "__main__":
    main()
