"""The longest events of one table, and the longest gaps between them."""

from dataclasses import dataclass, field

import numpy as np

from hpcprof.reduce.coverage import unite
from hpcprof.store.codec import Array, Columns

_LEAST_NS = 10**6
_MOST_STALLS = 8


@dataclass
class Stall:
    table: str
    start: int
    end: int
    name: int  # of the event; 0 for a gap
    around: dict[str, Columns] = field(default_factory=dict)  # the nearest rows of each table

    def distance(self, rows: Columns) -> Array:
        edges = np.array([[self.start], [self.end]])
        nearest: Array = np.minimum(abs(rows["start"] - edges), abs(rows["end"] - edges)).min(axis=0)
        return nearest


class Stalls:
    def __init__(self, table: str) -> None:
        self.longest: list[Stall] = []
        self._table = table
        self._reached: int | None = None
        self._paused_from = self._paused_until = np.empty(0, np.int64)

    def set_pauses(self, start: Array, end: Array) -> None:
        """The latest. A pause may come before or after the events on either side of it."""
        self._paused_from, self._paused_until = unite([(start, end)])
        self._rank(self.longest)

    def add(self, start: Array, end: Array, name: Array) -> list[Stall]:
        """Returns those that have joined the longest."""
        order = np.argsort(start, kind="stable")
        first = start[order[0]] if self._reached is None else self._reached
        reached = np.maximum.accumulate(np.append(first, end[order]))
        self._reached = int(reached[-1])
        found = [*self._among(start, end, name), *self._among(reached[:-1], start[order], np.zeros_like(name))]
        self._rank([*self.longest, *found])
        return [stall for stall in self.longest if any(stall is new for new in found)]

    def _rank(self, stalls: list[Stall]) -> None:
        for stall in stalls:
            if not stall.name:
                self._leave_out_pauses(stall)
        stalls = [stall for stall in stalls if stall.end - stall.start > _LEAST_NS]
        self.longest = sorted(stalls, key=lambda stall: stall.start - stall.end)[:_MOST_STALLS]

    def _leave_out_pauses(self, gap: Stall) -> None:
        """Cuts it down to its longest part that was being recorded."""
        met = slice(self._paused_until.searchsorted(gap.start, "right"), self._paused_from.searchsorted(gap.end))
        if met.start < met.stop:
            start, end = np.append(gap.start, self._paused_until[met]), np.append(self._paused_from[met], gap.end)
            longest = np.argmax(end - start)
            gap.start, gap.end = int(start[longest]), int(end[longest])

    def _among(self, start: Array, end: Array, name: Array) -> list[Stall]:
        least = self.longest[-1].end - self.longest[-1].start if len(self.longest) == _MOST_STALLS else _LEAST_NS
        rows = np.flatnonzero(end - start > least)
        rows = rows[np.argsort((start - end)[rows])[:_MOST_STALLS]]
        return [Stall(self._table, int(start[row]), int(end[row]), int(name[row])) for row in rows]
