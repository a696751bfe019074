"""Calls, kernels, copies and markers by name: count, time and bytes, and how the time is spread over ranks."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.spread import Spread
from hpcprof.reduce.sums import Sums
from hpcprof.store.codec import Columns
from hpcprof.store.schema import CATEGORIES, TABLES, Direction

MOST_NAMES = 1000  # per category. Markers that carry a step's number would otherwise swell the report without limit.
_MOST_NAMES_PER_RANK = 1 << 14

Key = tuple[str, str, int]  # category, name and, for a copy, direction

_SIZED = [name for name in CATEGORIES if TABLES[name].has("bytes")]
_MESSAGE = ("name", "bytes", "role", "peer", "unfinished")
_DIRECTIONS = {direction.value: direction.name.lower() for direction in Direction}


@dataclass(slots=True)
class Total:
    count: int
    bytes: int
    longest_ns: int  # of the events that finished
    time: Spread
    names: int  # the most that its category has on one rank

    def __add__(self, other: "Total") -> "Total":
        longest = max(self.longest_ns, other.longest_ns)
        names = max(self.names, other.names)
        return Total(self.count + other.count, self.bytes + other.bytes, longest, self.time + other.time, names)


class TotalsScan(Scan[Key, Total]):
    reads: ClassVar = {
        **dict.fromkeys(CATEGORIES, ("name", "unfinished")),
        **dict.fromkeys(_SIZED, ("name", "unfinished", "bytes")),
        "memory_copy": ("name", "unfinished", "bytes", "direction"),
        "memory_allocation": ("name", "unfinished", "bytes", "space"),
        "mpi_api": (*_MESSAGE, "request"),
        "mpi_requests": (*_MESSAGE, "state"),
    }

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._sums = Sums(lambda name: rank.reader.names[name])

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        self._sums.add(table, rows)

    def summary(self) -> dict[Key, Total]:
        texts = self.rank.reader.names
        for category, direction, name, *left_out in zip(*self.rank.reader.read("summary_totals").values(), strict=True):
            if texts[category] in CATEGORIES:
                self._sums.absorb(texts[category], int(direction), name, *left_out)
        totals = {}
        for (category, direction), sums in self._sums.by_kind.items():
            used = np.flatnonzero(sums.any(axis=0))
            distinct = len(used)
            if category == "marker_api":
                used = used[np.argsort(-sums[1, used], kind="stable")[:_MOST_NAMES_PER_RANK]]
            for name, (count, time, longest, moved) in zip(texts[used], sums[:, used].T.tolist(), strict=True):
                totals[category, name, direction] = Total(
                    count, moved, longest, Spread.of(self.rank.number, time), distinct
                )
        return totals


def describe(results: Results, report: Report) -> None:
    by_category: dict[str, list[tuple[Key, Total]]] = {category: [] for category in CATEGORIES}
    for key, total in results.summaries.of(TotalsScan).items():
        by_category[key[0]].append((key, total))
    report["totals"] = {}
    for category, totals in by_category.items():
        if totals:
            totals.sort(key=lambda item: (-item[1].time.total, item[0]))
            entries = [_entry(*item) for item in totals[:MOST_NAMES]]
            distinct = max(len(totals), *(total.names for _, total in totals))
            report["totals"][category] = {"distinct_names": distinct, "by_name": entries}
    report["copies"] = _by_direction(by_category["memory_copy"])


def _by_direction(copies: list[tuple[Key, Total]]) -> list[Report]:
    entries = []
    for direction in sorted({key[2] for key, _ in copies}):
        alike = [total for key, total in copies if key[2] == direction]
        moved, time = sum(total.bytes for total in alike), sum(total.time.total for total in alike)
        entries.append(
            {
                "direction": _DIRECTIONS.get(direction, "unknown"),
                "count": sum(total.count for total in alike),
                "bytes": moved,
                "total_ns": time,
                "bytes_per_second": moved * 10**9 // time if time else None,
            }
        )
    return sorted(entries, key=lambda entry: -entry["total_ns"])


def _entry(key: Key, total: Total) -> Report:
    category, name, direction = key
    entry = {"name": name, "count": total.count, **total.time.describe(), "longest_ns": total.longest_ns}
    entry["slowest_ranks"] = [{"rank": rank, "total_ns": time} for time, rank in total.time.highest]
    if category in _SIZED:
        entry["bytes"] = total.bytes
    if category == "memory_copy":
        entry["direction"] = _DIRECTIONS.get(direction, "unknown")
        entry["bytes_per_second"] = total.bytes * 10**9 // total.time.total if total.time.total else None
    return entry
