"""What matched operations say about clocks, and its summaries, which are small and combine in any order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from hpcprof.clock.curve import Curve, Floats, Times
from hpcprof.reduce.arrays import LATEST, Groups, combine, records, rows_by_value, scatter
from hpcprof.store.codec import Array

# What the clock `before` read at one event, and what `after` read at another that cannot have come earlier.
ORDER = np.dtype([("before", "i4"), ("after", "i4"), ("before_ns", "i8"), ("after_ns", "i8")])
# One clock's part in an all-to-all collective: its last arrival, and its first end or LATEST. `blocking`: that end is
# the collective's own, and not that of a later call which completed it.
MEETING = np.dtype([("comm", "u8"), ("seq", "i8"), ("clock", "i4"), ("start", "i8"), ("end", "i8"), ("blocking", "?")])
# The ends of one such collective, on its lowest clock (`before`) and on another.
ENDS = np.dtype([*ORDER.descr, ("comm", "u8"), ("seq", "i8")])

_RUN = 256
_ENDS_PER_PAIR = 1024


@dataclass
class Evidence:
    orders: Array
    meetings: Array  # sorted by collective and clock

    def all_orders(self) -> Array:
        """A collective gives those between its lowest clock and each other one: all pairs would be too many."""
        hubs, others = self._with_hubs()
        return np.concatenate([self.orders, _arrival_to_end(hubs, others), _arrival_to_end(others, hubs)])

    def ends(self) -> Array:
        hubs, others = self._with_hubs()
        both = hubs["blocking"] & others["blocking"]
        hubs, others = hubs[both], others[both]
        pairs = {"before": hubs["clock"], "after": others["clock"], "before_ns": hubs["end"], "after_ns": others["end"]}
        return records(ENDS, len(hubs), {**pairs, "comm": hubs["comm"], "seq": hubs["seq"]})

    def broken(self, placement: "Placement") -> Array:
        """The orders between any two clocks of a collective that `placement` breaks most."""
        rows = self.meetings
        groups = Groups(rows["comm"], rows["seq"])
        last = groups.greatest(placement.times(rows["clock"], rows["start"]))[groups.of_row]
        orders = _arrival_to_end(rows[last], rows)
        broken: Array = orders[(orders["before"] != orders["after"]) & (placement.gaps(orders) < 0)]
        return broken

    def _with_hubs(self) -> tuple[Array, Array]:
        groups = Groups(self.meetings["comm"], self.meetings["seq"])
        hub = groups.firsts[groups.of_row]
        others = np.flatnonzero(hub != np.arange(len(hub)))
        return self.meetings.take(hub[others]), self.meetings.take(others)


def _arrival_to_end(arriving: Array, ending: Array) -> Array:
    columns = {"before": arriving["clock"], "before_ns": arriving["start"]}
    orders = records(ORDER, len(ending), {**columns, "after": ending["clock"], "after_ns": ending["end"]})
    known: Array = orders[ending["end"] != LATEST]
    return known


@dataclass(frozen=True)
class Placement:
    """Puts clocks on a timeline, which `grid` divides into equal cells. Only clocks of one `island` are compared."""

    curves: Sequence[Curve]
    island: Array
    grid: Floats

    def times(self, clocks: Array, ns: Times) -> Times:
        placed = np.empty(len(ns), np.int64)
        for clock, rows in rows_by_value(clocks):
            placed[rows] = self.curves[clock].forward(ns[rows])
        return placed

    def gaps(self, orders: Array) -> Times:
        return self.times(orders["after"], orders["after_ns"]) - self.times(orders["before"], orders["before_ns"])

    def cells(self, times: Times) -> Array:
        return np.searchsorted(self.grid[1:-1], times, "right")

    def comparable(self, rows: Array) -> Array:
        kept: Array = rows[self.island[rows["before"]] == self.island[rows["after"]]]
        return kept


@dataclass
class Digest:
    """The answer to a question, whose `shrink` sorts the rows by their pair of clocks."""

    orders: Array = field(default_factory=lambda: np.empty(0, ORDER))
    ends: Array = field(default_factory=lambda: np.empty(0, ENDS))

    def __add__(self, other: "Digest") -> "Digest":
        return Digest(np.concatenate([self.orders, other.orders]), np.concatenate([self.ends, other.ends]))


@dataclass(frozen=True)
class Outline:
    """For each pair of clocks: its first, last and tightest order, and a run of its collectives."""

    def __call__(self, evidence: Evidence) -> Digest:
        return self.shrink(Digest(evidence.all_orders(), evidence.ends()))

    def shrink(self, digest: Digest) -> Digest:
        orders, ends = digest.orders, digest.ends
        gaps, times = orders["after_ns"] - orders["before_ns"], orders["before_ns"]
        orders = _least(orders, (), [(gaps, times), (times, gaps), (-times, gaps)])
        return Digest(orders, _first_few(ends, (), (ends["comm"], ends["seq"]), _RUN))


@dataclass(frozen=True)
class Tightest:
    """For each pair of clocks and each cell: the order that `placement` comes closest to breaking, or breaks most."""

    placement: Placement
    with_ends: bool = False  # and a sample of its collectives
    all_pairs: bool = False

    def __call__(self, evidence: Evidence) -> Digest:
        digest = Digest(evidence.all_orders())
        if self.with_ends:
            digest.ends = evidence.ends()
        if self.all_pairs:
            digest += Digest(evidence.broken(self.placement))
        return self.shrink(digest)

    def shrink(self, digest: Digest) -> Digest:
        placement = self.placement
        orders, ends = placement.comparable(digest.orders), placement.comparable(digest.ends)
        sent, ended = (placement.times(rows["before"], rows["before_ns"]) for rows in (orders, ends))
        gaps = placement.times(orders["after"], orders["after_ns"]) - sent
        orders = _least(orders, (placement.cells(sent),), [(gaps, orders["before_ns"], orders["after_ns"])])
        share = _ENDS_PER_PAIR // (len(placement.grid) - 1)
        return Digest(orders, _first_few(ends, (placement.cells(ended),), (scatter(ends["comm"], ends["seq"]),), share))


Question = Outline | Tightest
Ask = Callable[[Question], Digest]  # puts a question to all the evidence of a job


def _least(rows: Array, within: Sequence[Array], criteria: Sequence[Sequence[Array]]) -> Array:
    """For each pair of clocks and value of `within`, the least row by each of the `criteria`."""
    key = combine(rows["before"], rows["after"], *within)
    order = np.argsort(key)
    groups = Groups(key[order])
    chosen = [groups.greatest(*(-values[order] for values in keys)) for keys in criteria]
    least: Array = rows.take(order[np.stack(chosen, axis=1).ravel()])
    return least


def _first_few(rows: Array, within: Sequence[Array], by: Sequence[Array], count: int) -> Array:
    key = combine(rows["before"], rows["after"], *within)
    order = np.argsort(combine(key, *by))
    groups = Groups(key[order])
    few: Array = rows.take(order[np.arange(len(order)) - groups.firsts[groups.of_row] < count])
    return few
