"""The most memory that each rank held on one device at one time, and what it never freed."""

from collections import Counter
from typing import ClassVar

import numpy as np

from hpcprof.reduce.arrays import LATEST, Groups, combine
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.spread import Spread
from hpcprof.store.codec import Columns
from hpcprof.store.schema import MemoryAction


class MemoryScan(Scan[int, Report]):
    reads: ClassVar = {"memory_allocation": ("pid", "device", "bytes", "action")}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._pending: list[Columns] = []
        self._held: Counter[tuple[int, int]] = Counter()  # by process and device, as is the peak
        self._peak: Counter[tuple[int, int]] = Counter()
        self._allocations = self._allocated = self._frees = 0

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        allocates = rows["action"] == MemoryAction.ALLOCATE
        self._allocations += int(allocates.sum())
        self._frees += int((~allocates & (rows["bytes"] > 0)).sum() + (allocates & (rows["bytes"] == 0)).sum())
        self._allocated += int(rows["bytes"][allocates].sum())
        change = np.where(allocates, rows["bytes"], -rows["bytes"])
        self._pending.append({"start": rows["start"], "pid": rows["pid"], "device": rows["device"], "change": change})
        self._settle(watermark)

    def summary(self) -> dict[int, Report]:
        if not self._pending:
            return {}
        self._settle(LATEST)
        memory = {
            "allocations": self._allocations,
            "allocated_bytes": self._allocated,
            "peak_bytes": max(self._peak.values()),
            "unfreed_allocations": max(0, self._allocations - self._frees),
            "unfreed_bytes": sum(max(0, held) for held in self._held.values()),
            "devices": [
                {"pid": pid, "device": device, "peak_bytes": peak} for (pid, device), peak in sorted(self._peak.items())
            ],
        }
        return {self.rank.number: memory}

    def _settle(self, watermark: int) -> None:
        rows = {name: np.concatenate([part[name] for part in self._pending]) for name in self._pending[0]}
        ready = rows["start"] < watermark
        self._pending = [{name: values[~ready] for name, values in rows.items()}]
        order = np.flatnonzero(ready)
        order = order[np.argsort(combine(*(rows[name][order] for name in ("pid", "device", "start"))), kind="stable")]
        pid, device, change = (rows[name][order] for name in ("pid", "device", "change"))
        groups = Groups(pid, device)
        for first, size in zip(groups.firsts.tolist(), groups.sizes.tolist(), strict=True):
            key = int(pid[first]), int(device[first])
            held = self._held[key] + np.cumsum(change[first : first + size])
            self._held[key], self._peak[key] = int(held[-1]), max(self._peak[key], int(held.max()))


def describe(results: Results, report: Report) -> None:
    by_rank = results.summaries.of(MemoryScan)
    for rank in report["ranks"]:
        rank["memory"] = by_rank.get(rank["rank"])
    peaks = [(rank, memory["peak_bytes"]) for rank, memory in by_rank.items()]
    report["peak_memory"] = Spread.over(peaks).describe("bytes") if peaks else None
    report["unfreed_memory"] = None
    if by_rank:
        unfreed = Spread.over((rank, memory["unfreed_bytes"]) for rank, memory in by_rank.items()).describe("bytes")
        count = sum(memory["unfreed_allocations"] for memory in by_rank.values())
        report["unfreed_memory"] = {**unfreed, "allocations": count}
