"""Which rank the others wait for, and whether it is the same one all through the run.

python analysis/studies/straggler.py DIR
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from figures import BLUE, MS, RED, Report, pass_on_warnings, printable, run_study
from numpy.typing import NDArray

import hpcprof
from hpcprof.api.run import Run
from hpcprof.errors import HpcprofError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SETUP = ("MPI_Init", "MPI_Finalize", "MPI_Comm_", "MPI_Cart_")
_MOST_COLUMNS = 500
_MOST_LISTED = 5


@dataclass
class Arrivals:
    ranks: list[int]
    lateness_ns: NDArray[np.int64]  # by rank and collective, in order of time: how long after the first it arrived

    def times_last(self) -> NDArray[np.int64]:
        """By rank. A tie counts for nobody."""
        last = self.lateness_ns == self.lateness_ns.max(axis=0)
        return np.asarray((last & (last.sum(axis=0) == 1)).sum(axis=1))


def arrivals(run: Run) -> Arrivals:
    """At the collectives that every recorded rank joined, and that none can leave before all have arrived."""
    by_rank = [_on_host(run, rank) | _on_device(run, rank) for rank in run.ranks]
    shared = sorted(set.intersection(*map(set, by_rank)), key=lambda key: by_rank[0][key])
    if len(run.ranks) < 2 or not shared:
        raise HpcprofError(f"{run.directory} has no collective in which all of two or more ranks wait for each other")
    starts = np.array([[own[key] for key in shared] for own in by_rank], np.int64)
    return Arrivals(run.ranks, starts - starts.min(axis=0))


def _on_host(run: Run, rank: int) -> dict[tuple[Any, ...], int]:
    calls = run.events("mpi_api", rank=rank, columns=["name", "role", "comm", "seq"])
    chosen = (calls["role"] == "all_to_all") & (calls["comm"] != 0) & (calls["seq"] >= 0)
    rows = zip(*(calls[column][chosen].tolist() for column in ("name", "comm", "seq", "start")), strict=True)
    return {("mpi", comm, seq): start for name, comm, seq, start in rows if not name.startswith(_SETUP)}


def _on_device(run: Run, rank: int) -> dict[tuple[Any, ...], int]:
    """An RCCL or NCCL call returns at once, so it arrives when its kernel starts."""
    kernels = run.events("kernel_dispatch", rank=rank, columns=["pid", "collective"])
    tied = kernels["collective"] != 0
    rows = zip(*(kernels[column][tied][::-1].tolist() for column in ("pid", "collective", "start")), strict=True)
    first_start = {(pid, call): start for pid, call, start in rows}
    calls = run.events("rccl_api", rank=rank, columns=["role", "comm", "seq", "pid", "correlation"])
    chosen = (calls["role"] == "all_to_all") & (calls["comm"] != 0) & (calls["seq"] >= 0)
    keys = zip(*(calls[column][chosen].tolist() for column in ("comm", "seq", "pid", "correlation")), strict=True)
    return {("rccl", comm, seq): first_start[pid, call] for comm, seq, pid, call in keys if (pid, call) in first_start}


def draw(figure: "Figure", found: Arrivals, report: Report) -> None:
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=(3, 1))
    rows, count = found.lateness_ns.shape
    groups = np.array_split(found.lateness_ns / MS, min(count, _MOST_COLUMNS), axis=1)
    image = left.imshow(
        np.stack([group.mean(axis=1) for group in groups], axis=1),
        aspect="auto",
        cmap="Oranges",
        interpolation="nearest",
        extent=(0.5, count + 0.5, rows - 0.5, -0.5),
    )
    figure.colorbar(image, ax=left, label="ms after the first to arrive")
    step = -(-rows // 16)
    left.set_yticks(range(0, rows, step), map(str, found.ranks[::step]))
    left.locator_params(axis="x", integer=True)
    left.set(title="Lateness at each collective", xlabel="collective, in order of time", ylabel="rank")
    caused = [rank["caused_wait_ns"] / MS for rank in report["ranks"]]
    right.barh(range(rows), caused, color=[RED if value == max(caused) else BLUE for value in caused])
    right.set(title="Waiting that it caused", xlabel="ms, summed over ranks")


def study(args: argparse.Namespace, figure: "Figure") -> None:
    run = hpcprof.open(args.directory)
    report = run.report()
    pass_on_warnings(args.directory, report)
    if any(rank["clock_error_ns"] is None for rank in report["ranks"]):
        raise HpcprofError(f"the clocks of {args.directory} are not aligned, so no rank can be called late")
    found = arrivals(run)
    lateness, last, count = found.lateness_ns.mean(axis=1), found.times_last(), found.lateness_ns.shape[1]
    print(f"{'rank':>6}{f'last, of {count:,}':>18}{'mean lateness':>16}{'caused wait':>16}")
    for row in np.argsort(-lateness, kind="stable")[:_MOST_LISTED]:
        caused = report["ranks"][row]["caused_wait_ns"]
        print(f"{found.ranks[row]:>6}{last[row]:>18,}{lateness[row] / MS:>13.3f} ms{caused / MS:>13.3f} ms")
    if error := max(rank["clock_error_ns"] for rank in report["ranks"]):
        print(f"The clocks may be off by {error / MS:.3f} ms.")
    for line in report["verdict"]:
        print(printable(line))
    draw(figure, found, report)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", metavar="DIR", type=Path)
    run_study(parser, "straggler.png", study)
