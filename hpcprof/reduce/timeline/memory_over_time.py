"""Device memory over time: in each bin, the most that a rank held on one device."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hpcprof.reduce.arrays import LATEST
from hpcprof.reduce.holdings import Holdings
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.timeline.grid import BINS
from hpcprof.store.codec import Array, Columns


@dataclass
class Peaks:
    ranks: Array  # that were alive in each bin
    total: Array
    least: Array
    most: Array

    def __add__(self, other: "Peaks") -> "Peaks":
        extremes = np.minimum(self.least, other.least), np.maximum(self.most, other.most)
        return Peaks(self.ranks + other.ranks, self.total + other.total, *extremes)


class MemoryOverTimeScan(Scan[None, Peaks]):
    reads: ClassVar = {"memory_allocation": ("pid", "device", "bytes", "action", "space")}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._holdings = Holdings("pid", "device", "bin")

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        rows = {name: values[rows["space"] == 0] for name, values in rows.items()}
        self._holdings.add({**rows, "bin": np.clip(rows["start"] // self.rank.plan.grid.bin_ns, 0, BINS - 1)})
        self._holdings.settle(watermark)

    def summary(self) -> dict[None, Peaks]:
        self._holdings.settle(LATEST)
        devices: dict[tuple[int, ...], Array] = {}  # for each bin, how far it rose and how it changed
        for key, rise in self._holdings.peak.items():
            devices.setdefault(key[:2], np.zeros((2, BINS), np.int64))[:, key[2]] = rise, self._holdings.held[key]
        if not devices:
            return {}
        peaks = np.max([np.cumsum(change) - change + rise for rise, change in devices.values()], axis=0).clip(0)
        bin_ns = self.rank.plan.grid.bin_ns
        alive = (np.arange(BINS) >= self.rank.start_ns // bin_ns) & (np.arange(BINS) <= self.rank.end_ns // bin_ns)
        return {None: Peaks(alive.astype(np.int64), peaks * alive, np.where(alive, peaks, LATEST), peaks * alive)}


def describe(results: Results, report: Report) -> None:
    report["timeline"]["memory"] = None
    if peaks := results.summaries.of(MemoryOverTimeScan).get(None):
        mean = peaks.total // np.maximum(peaks.ranks, 1)
        series = {"min_bytes": np.minimum(peaks.least, peaks.most), "mean_bytes": mean, "max_bytes": peaks.most}
        lists = {key: each.tolist() for key, each in series.items()}
        report["timeline"]["memory"] = {"ranks": int(peaks.ranks.max()), **lists}
