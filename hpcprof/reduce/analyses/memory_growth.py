"""Device memory whose peak rises all through the time in which a rank runs kernels."""

from itertools import pairwise
from typing import ClassVar

import numpy as np

from hpcprof.reduce.analyses.lost_events import lacks_events
from hpcprof.reduce.arrays import LATEST
from hpcprof.reduce.holdings import Holdings
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.store.codec import Columns

_PERIODS = 8
_LEAST_BYTES = 10**6
_LEAST_SHARE = 0.01  # of the first period's peak


class GrowthScan(Scan[int, Report]):
    reads: ClassVar = {"memory_allocation": ("pid", "device", "bytes", "action", "space")}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._holdings = Holdings("pid", "device", "period")
        self._edges = np.empty(0, np.int64)  # period 0 is before the first kernel
        reader = rank.reader
        # A free that a pause hides would look like growth.
        if reader.row_count("kernel_dispatch") and reader.row_count("memory_allocation") and not len(rank.pauses[0]):
            extents = reader.chunk_extents("kernel_dispatch")
            first, last = rank.clock.to_common(np.array([extents["least_start"].min(), extents["greatest_end"].max()]))
            self._edges = first + (last - first) // _PERIODS * np.arange(_PERIODS + 1)

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        if len(self._edges):
            chosen = (rows["space"] == 0) & (rows["device"] >= 0)
            rows = {name: values[chosen] for name, values in rows.items()}
            self._holdings.add({**rows, "period": np.searchsorted(self._edges, rows["start"], "right")})
            self._holdings.settle(watermark)

    def summary(self) -> dict[int, Report]:
        self._holdings.settle(LATEST)
        found = []
        for pid, device in {key[:2] for key in self._holdings.peak}:
            held, peaks = 0, []
            for period in range(_PERIODS + 1):
                peaks.append(held + self._holdings.peak[pid, device, period])
                held += self._holdings.held[pid, device, period]
            first, last = peaks[1], peaks[-1]
            rises = all(earlier < later for earlier, later in pairwise(peaks[1:]))
            if rises and last - first >= max(_LEAST_BYTES, _LEAST_SHARE * first):
                found.append((last - first, device, first, last))
        if not found:
            return {}
        _, device, first, last = max(found)
        over = int(self._edges[-1] - self._edges[1])
        return {self.rank.number: {"device": device, "from_bytes": first, "to_bytes": last, "over_ns": over}}


def describe(results: Results, report: Report) -> None:
    for rank in report["ranks"]:
        growth = results.summaries.of(GrowthScan).get(rank["rank"])
        rank["memory_growth"] = None if lacks_events(results, rank) else growth
