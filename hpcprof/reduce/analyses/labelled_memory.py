"""Memory as a portability layer accounts for it: the peak in each of its spaces, and under each label."""

import heapq
from dataclasses import dataclass
from typing import ClassVar

from hpcprof.reduce.arrays import LATEST
from hpcprof.reduce.holdings import Holdings
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.spread import Spread
from hpcprof.store.codec import Columns

MOST_LABELS = 50  # per space

Peak = tuple[int, int, str]  # minus the bytes, rank and label, so that the largest sorts first


@dataclass
class SpaceUse:
    peak: Spread
    labels: list[Peak]

    def __add__(self, other: "SpaceUse") -> "SpaceUse":
        return SpaceUse(self.peak + other.peak, _largest(self.labels + other.labels))


def _largest(peaks: list[Peak]) -> list[Peak]:
    best: dict[str, Peak] = {}
    for peak in peaks:
        best[peak[2]] = min(peak, best.get(peak[2], peak))
    return heapq.nsmallest(MOST_LABELS, best.values())


class LabelledMemoryScan(Scan[str, SpaceUse]):
    reads: ClassVar = {"memory_allocation": ("pid", "name", "space", "bytes", "action")}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._spaces, self._labels = Holdings("space", "pid"), Holdings("space", "pid", "name")

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        labelled = rows["space"] != 0
        chosen = {name: values[labelled] for name, values in rows.items()}
        for holdings in (self._spaces, self._labels):
            holdings.add(chosen)
            holdings.settle(watermark)

    def summary(self) -> dict[str, SpaceUse]:
        self._spaces.settle(LATEST)
        self._labels.settle(LATEST)
        names, rank = self.rank.reader.names, self.rank.number
        uses = {}
        for space in {key[0] for key in self._spaces.peak}:
            peak = max(size for key, size in self._spaces.peak.items() if key[0] == space)
            labels = [(-size, rank, names[key[2]]) for key, size in self._labels.peak.items() if key[0] == space]
            uses[names[space]] = SpaceUse(Spread.of(rank, peak), _largest(labels))
        return uses


def describe(results: Results, report: Report) -> None:
    report["labelled_memory"] = [
        {
            "space": space,
            **use.peak.describe("bytes"),
            "labels": [{"name": name, "max_bytes": -size, "max_rank": rank} for size, rank, name in use.labels],
        }
        for space, use in sorted(results.summaries.of(LabelledMemoryScan).items())
    ]
