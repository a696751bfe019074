"""The most memory that each rank held on one device at one time, and what it never freed."""

from typing import ClassVar

from hpcprof.reduce.arrays import LATEST
from hpcprof.reduce.holdings import Holdings
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.spread import Spread
from hpcprof.store.codec import Columns
from hpcprof.store.schema import MemoryAction


class MemoryScan(Scan[int, Report]):
    reads: ClassVar = {"memory_allocation": ("pid", "device", "bytes", "action", "space")}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._holdings = Holdings("pid", "device")
        self._allocations = self._allocated = self._frees = 0

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        of_runtime = rows["space"] == 0
        rows = {name: values[of_runtime] for name, values in rows.items()}
        allocates = rows["action"] == MemoryAction.ALLOCATE
        self._allocations += int(allocates.sum())
        self._frees += int((~allocates & (rows["bytes"] > 0)).sum() + (allocates & (rows["bytes"] == 0)).sum())
        self._allocated += int(rows["bytes"][allocates].sum())
        self._holdings.add(rows)
        self._holdings.settle(watermark)

    def summary(self) -> dict[int, Report]:
        self._holdings.settle(LATEST)
        peaks = self._holdings.peak
        if not peaks:
            return {}
        memory = {
            "allocations": self._allocations,
            "allocated_bytes": self._allocated,
            "peak_bytes": max(peaks.values()),
            "unfreed_allocations": max(0, self._allocations - self._frees),
            "unfreed_bytes": sum(max(0, held) for held in self._holdings.held.values()),
            "devices": [
                {"pid": pid, "device": device, "peak_bytes": peak} for (pid, device), peak in sorted(peaks.items())
            ],
        }
        return {self.rank.number: memory}


def describe(results: Results, report: Report) -> None:
    by_rank = results.summaries.of(MemoryScan)
    for rank in report["ranks"]:
        rank["memory"] = by_rank.get(rank["rank"])
    peaks = [(rank, memory["peak_bytes"]) for rank, memory in by_rank.items()]
    report["peak_memory"] = Spread.over(peaks).describe("bytes") if peaks else None
    report["unfreed_memory"] = None
    if by_rank and not any(rank["summarised_by"] for rank in report["ranks"]):  # a summary has no frees
        unfreed = Spread.over((rank, memory["unfreed_bytes"]) for rank, memory in by_rank.items()).describe("bytes")
        count = sum(memory["unfreed_allocations"] for memory in by_rank.values())
        report["unfreed_memory"] = {**unfreed, "allocations": count}
