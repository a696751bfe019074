"""How busy each rank kept its devices, over all its streams."""

from typing import ClassVar

from hpcprof.reduce import names
from hpcprof.reduce.arrays import EARLIEST, LATEST
from hpcprof.reduce.coverage import Coverage
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.spread import Spread
from hpcprof.store.codec import Columns

_MEASURES = {
    "span": "first start to last end",
    "idle": "idle",
    "compute": "compute kernels",
    "comm": "communication kernels",
    "overlap": "both kinds at once",
}


class GpuScan(Scan[int, dict[str, int]]):
    reads: ClassVar = {"kernel_dispatch": ("name",), "memory_copy": ()}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._coverage = Coverage([["compute"], ["comm"], ["compute", "comm"], ["compute", "comm", "copy"]])
        self._first, self._last = LATEST, EARLIEST

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        start, end = rows["start"], rows["end"]
        self._first = min(self._first, int(start.min()))
        self._last = max(self._last, int(end.max()), int(start.max()))
        if table == "memory_copy":
            self._coverage.add("copy", start, end)
        else:
            comm = self.rank.by_name(rows["name"], names.is_communication_kernel)
            self._coverage.add("comm", start[comm], end[comm])
            self._coverage.add("compute", start[~comm], end[~comm])
        self._coverage.settle(watermark)

    def summary(self) -> dict[int, dict[str, int]]:
        if self._first == LATEST:
            return {}
        compute, comm, kernels, busy = self._coverage.lengths()
        span = self._last - self._first
        measures = {
            "span_ns": span,
            "idle_ns": span - busy,
            "compute_ns": compute,
            "comm_ns": comm,
            "overlap_ns": compute + comm - kernels,
        }
        return {self.rank.number: measures}


def describe(results: Results, report: Report) -> None:
    by_rank = results.summaries.of(GpuScan)
    for rank in report["ranks"]:
        rank["gpu"] = by_rank.get(rank["rank"])
    report["gpu"] = [
        {
            "part": part,
            "label": label,
            **Spread.over((rank, measures[f"{part}_ns"]) for rank, measures in by_rank.items()).describe(),
        }
        for part, label in _MEASURES.items()
        if by_rank
    ]
