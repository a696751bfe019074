"""Calls, kernels, copies and markers by name: count, time and bytes, and how the time is spread over ranks."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.spread import Spread
from hpcprof.store.codec import Array, Columns
from hpcprof.store.schema import CATEGORIES, TABLES, Direction, RequestState, Role, Special

MOST_NAMES = 1000  # per category. Markers that carry a step's number would otherwise swell the report without limit.
_MOST_NAMES_PER_RANK = 1 << 14

Key = tuple[str, str, int]  # category, name and, for a copy, direction

_SIZED = [name for name in CATEGORIES if any(column.name == "bytes" for column in TABLES[name].columns)]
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
        self._sums: dict[tuple[str, int], Array] = {}  # by category and direction: count, time, longest, bytes by name

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        if table == "mpi_requests":
            np.add.at(self._sums_for("mpi_api")[3], rows["name"], _moved_by_requests(rows))
        elif table == "mpi_api":
            self._add(table, {**rows, "bytes": self._moved_by_calls(rows)})
        elif table == "memory_copy":
            for direction in np.unique(rows["direction"]).tolist():
                chosen = rows["direction"] == direction
                self._add(table, {name: values[chosen] for name, values in rows.items()}, direction)
        elif table == "memory_allocation":
            of_runtime = rows["space"] == 0
            self._add(table, {name: values[of_runtime] for name, values in rows.items()})
        else:
            self._add(table, rows)

    def summary(self) -> dict[Key, Total]:
        totals = {}
        for (category, direction), sums in self._sums.items():
            used = np.flatnonzero(sums.any(axis=0))
            distinct = len(used)
            if category == "marker_api":
                used = used[np.argsort(-sums[1, used], kind="stable")[:_MOST_NAMES_PER_RANK]]
            texts = self.rank.reader.names[used]
            for name, (count, time, longest, moved) in zip(texts, sums[:, used].T.tolist(), strict=True):
                totals[category, name, direction] = Total(
                    count, moved, longest, Spread.of(self.rank.number, time), distinct
                )
        return totals

    def _add(self, category: str, rows: Columns, direction: int = 0) -> None:
        count, time, longest, moved = self._sums_for(category, direction)
        name, length = rows["name"].astype(np.intp), np.maximum(rows["end"] - rows["start"], 0)
        np.add.at(count, name, 1)
        np.add.at(time, name, length)
        np.maximum.at(longest, name, np.where(rows["unfinished"], 0, length))
        if "bytes" in rows:
            np.add.at(moved, name, np.where(rows["unfinished"], 0, rows["bytes"]))

    def _sums_for(self, category: str, direction: int = 0) -> Array:
        if (category, direction) not in self._sums:
            self._sums[category, direction] = np.zeros((4, len(self.rank.reader.names)), np.int64)
        return self._sums[category, direction]

    def _moved_by_calls(self, rows: Columns) -> Array:
        nothing = (rows["role"] == Role.RECEIVE) & (rows["request"] != 0)  # holds the buffer's size
        nothing |= (rows["peer"] == Special.NULL_PROCESS) | self.rank.by_name(rows["name"], names.moves_no_data)
        return np.where(nothing, 0, rows["bytes"])


def _moved_by_requests(rows: Columns) -> Array:
    """The bytes that the calls' own rows do not hold, or hold in vain."""
    role, state = rows["role"], rows["state"]
    moved = np.where(role == Role.RECEIVE, state == RequestState.COMPLETED, state == RequestState.STARTED)
    taken_back = (role == Role.SEND) & (state == RequestState.CANCELLED)
    real = (rows["peer"] != Special.NULL_PROCESS) & (rows["unfinished"] == 0)
    return np.where(real & moved, rows["bytes"], np.where(real & taken_back, -rows["bytes"], 0))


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
