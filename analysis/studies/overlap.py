"""How much of each rank's communication on the device is hidden behind compute kernels, and when.

python analysis/studies/overlap.py DIR
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from figures import BLUE, GREEN, GREY, MS, ORANGE, RED, pass_on_warnings, run_study
from numpy.typing import NDArray

import hpcprof
from hpcprof.api.run import Run
from hpcprof.errors import HpcprofError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STATES = {
    "compute only": BLUE,
    "communication, hidden": GREEN,
    "communication, exposed": RED,
    "copies only": ORANGE,
    "idle": GREY,
}
_COMMUNICATION = ("ncclDevKernel", "ncclKernel", "ncclSymk", "rccl", "msccl")
_MOST_RANKS = 8
_BINS = 250

Times = NDArray[np.int64]


def states(run: Run, rank: int) -> tuple[Times, Times]:
    """The moments at which a rank's device work starts or ends, and between each two the number of one of STATES."""
    kernels = run.events("kernel_dispatch", rank=rank, columns=["name"])
    copies = run.events("memory_copy", rank=rank, columns=[])
    comm = np.array([name.removeprefix("void ").startswith(_COMMUNICATION) for name in kernels["name"]], bool)
    edges = np.unique(np.concatenate([events[side] for events in (kernels, copies) for side in ("start", "end")]))

    def active(starts: Times, ends: Times) -> NDArray[np.bool_]:
        begun, ended = (np.searchsorted(np.sort(times), edges[:-1], side="right") for times in (starts, ends))
        return np.asarray(begun > ended)

    computes, talks = (active(kernels["start"][chosen], kernels["end"][chosen]) for chosen in (~comm, comm))
    copying = active(copies["start"], copies["end"])
    return edges, np.select([computes & ~talks, computes & talks, talks, copying], [0, 1, 2, 3], 4)


def time_before(edges: Times, state: Times, moments: Times) -> NDArray[np.float64]:
    """By state and moment, the nanoseconds spent in that state so far."""
    spent = [np.concatenate([[0], np.cumsum(np.diff(edges) * (state == number))]) for number in range(len(STATES))]
    return np.array([np.interp(moments, edges, each) for each in spent])


def totals(edges: Times, state: Times) -> dict[str, int]:
    return {name: int(np.diff(edges)[state == number].sum()) for number, name in enumerate(STATES)}


def draw(figure: "Figure", by_rank: dict[int, tuple[Times, Times]]) -> None:
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=(3, 1))
    first, last = min(edges[0] for edges, _ in by_rank.values()), max(edges[-1] for edges, _ in by_rank.values())
    bins = np.unique(np.linspace(first, last, _BINS + 1).astype(np.int64))
    for row, (edges, state) in enumerate(by_rank.values()):
        shares = np.diff(time_before(edges, state, bins)) / np.diff(bins)
        floor, done = np.full(len(bins) - 1, row + 0.4), 0.0
        for share, (name, time) in zip(shares, totals(edges, state).items(), strict=True):
            left.stairs(floor - 0.8 * share, bins / MS, baseline=floor, fill=True, color=STATES[name], linewidth=0)
            right.barh(row, time / MS, 0.8, done, color=STATES[name], label=None if row else name)
            floor, done = floor - 0.8 * share, done + time / MS
    left.set_yticks(range(len(by_rank)), map(str, by_rank))
    left.set(title="What the device did", xlabel="ms", ylabel="rank", ylim=(len(by_rank) - 0.5, -0.5))
    right.set(title="In all", xlabel="ms")
    figure.legend(loc="outside lower center", ncols=len(STATES))


def study(args: argparse.Namespace, figure: "Figure") -> None:
    run = hpcprof.open(args.directory)
    report = run.report()
    pass_on_warnings(args.directory, report)
    ranks = [rank for rank in report["ranks"] if rank["gpu"] and rank["gpu"]["span_ns"]]
    if not ranks:
        raise HpcprofError(f"{args.directory} has no kernels or copies")
    if report["summary"] or any(rank["paused_ns"] for rank in ranks):
        print("Time in which no events were kept shows as idle.")
    if len(ranks) > _MOST_RANKS:
        print(f"Of {len(ranks):,} ranks, these {_MOST_RANKS} go from the least exposed communication to the most.")
        ranks.sort(key=lambda rank: rank["gpu"]["comm_ns"] - rank["gpu"]["overlap_ns"])
        ranks = [ranks[place] for place in np.linspace(0, len(ranks) - 1, _MOST_RANKS).astype(int)]
    by_rank = {rank["rank"]: states(run, rank["rank"]) for rank in ranks}
    print(f"{'rank':>6}" + "".join(f"{word:>14}" for word in ("compute ms", "comm ms", "exposed ms", "hidden")))
    for number, found in by_rank.items():
        alone, hidden, exposed, *_ = totals(*found).values()
        times = "".join(f"{time / MS:>14.3f}" for time in (alone + hidden, hidden + exposed, exposed))
        print(f"{number:>6}{times}{f'{hidden / (hidden + exposed):.1%}' if hidden + exposed else '-':>14}")
    draw(figure, by_rank)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", metavar="DIR", type=Path)
    run_study(parser, "overlap.png", study)
