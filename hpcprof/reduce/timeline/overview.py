"""The share of each cell's time in which its ranks were in MPI, waited, or kept their devices computing."""

from typing import ClassVar

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import LATEST
from hpcprof.reduce.coverage import Coverage, Intervals, covered_before, unite
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.timeline.grid import BINS
from hpcprof.store.codec import Array, Columns

_MEASURES = ("mpi", "compute", "comm", "recorded")


class OverviewScan(Scan[int, Array]):
    """By row: the nanoseconds of each measure in each bin."""

    reads: ClassVar = {"mpi_api": (), "kernel_dispatch": ("name",)}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._coverage = Coverage([[measure] for measure in _MEASURES[:-1]])
        self._cells = np.zeros((len(_MEASURES), BINS), np.int64)
        self._edges = np.clip(rank.plan.grid.edges, rank.start_ns, rank.end_ns)

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        if table == "mpi_api":
            self._coverage.add("mpi", rows["start"], rows["end"])
        else:
            communicates = self.rank.by_name(rows["name"], names.is_communication_kernel)
            for layer, chosen in (("comm", communicates), ("compute", ~communicates)):
                self._coverage.add(layer, rows["start"][chosen], rows["end"][chosen])
        self._settle(watermark)

    def summary(self) -> dict[int, Array]:
        self._settle(LATEST)
        self._cells[-1] = np.diff(self._edges) - self._in_bins(self.rank.pauses)
        return {self.rank.number // self.rank.plan.grid.ranks_per_row: self._cells}

    def _settle(self, watermark: int) -> None:
        pauses = self.rank.pauses
        for cells, settled in zip(self._cells, self._coverage.settle(watermark), strict=False):
            if len(settled[0]) and len(pauses[0]):  # a call may last into a pause
                cells += self._in_bins(unite([settled, pauses])) - self._in_bins(pauses)
            elif len(settled[0]):
                cells += self._in_bins(settled)

    def _in_bins(self, intervals: Intervals) -> Array:
        return np.diff(covered_before(intervals, self._edges))


def describe(results: Results, report: Report) -> None:
    grid = results.grid
    cells = np.zeros((len(_MEASURES), grid.rows, BINS), np.int64)
    for row, own in results.summaries.of(OverviewScan).items():
        cells[:, row] = own
    *measured, recorded = cells
    measures = {**results.waits.in_cells, **dict(zip(_MEASURES, measured, strict=False))}
    report["timeline"] = {
        "bin_ns": grid.bin_ns,
        "ranks_per_row": grid.ranks_per_row,
        "permille": {name: _permille(times, recorded) for name, times in sorted(measures.items()) if times.any()},
    }


def _permille(times: Array, recorded: Array) -> list[list[int | None]]:
    shares = np.minimum(np.rint(times / np.maximum(recorded, 1) * 1000), 1000).astype(np.int64).astype(object)
    shares[recorded == 0] = None
    rows: list[list[int | None]] = shares.tolist()
    return rows
