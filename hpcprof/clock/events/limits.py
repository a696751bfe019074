"""The limits that orders put on each clock's correction, directly or through other clocks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hpcprof.clock.curve import Floats
from hpcprof.clock.envelope import MAX_DRIFT, bulge
from hpcprof.clock.events.evidence import Placement
from hpcprof.reduce.arrays import Groups
from hpcprof.store.codec import Array

Flags = NDArray[np.bool_]

_SETTLED_NS = 0.01
_MAX_PASSES = 32
_MOST_NUDGES = 200


@dataclass(frozen=True)
class Limits:
    """A row for each clock, and a column for each time."""

    lower: Floats
    upper: Floats
    possible: Flags  # by column: false where the orders contradict each other


class Graph:
    """The pairs of clocks that have orders. A ceiling of a pair limits `before`'s correction less `after`'s.

    `orders` are the tightest of their cells. The correction of an island's lowest clock, its root, is 0.
    """

    def __init__(self, orders: Array, placement: Placement) -> None:
        self._orders, self._placement = orders, placement
        self._pairs = Groups(orders["before"], orders["after"])
        self.before, self.after = (orders[side][self._pairs.firsts] for side in ("before", "after"))
        self._roots = placement.island == np.arange(len(placement.island))
        self._times = placement.times(orders["before"], orders["before_ns"])
        self._cells = placement.cells(self._times)

    def ceilings(self) -> Floats:
        """At each time of the grid, whatever the clocks did within the envelope's assumptions."""
        orders, grid = self._orders, self._placement.grid
        shifts = np.array([curve.shift for curve in self._placement.curves])
        gaps = (orders["after_ns"] + shifts[orders["after"]]) - (orders["before_ns"] + shifts[orders["before"]])
        points = self._pairs.of_row, self._cells, self._times.astype(np.float64), gaps.astype(np.float64)
        return np.minimum(_cones(*points, grid), _chords(*points, grid))

    def room(self) -> Floats:
        """At each time of the grid, by how much a pair may close up without breaking an order in a cell beside it."""
        room = np.full((len(self.before), len(self._placement.grid) + 1), np.inf)
        room[self._pairs.of_row, self._cells + 1] = self._placement.gaps(self._orders)
        least: Floats = np.minimum(room[:, :-1], room[:, 1:])
        return least

    def nudges(self, placement: Placement, margin: float) -> Floats:
        """Corrections that mend the orders which `placement` breaks, each at its own time, or come close to it.

        This can tilt a clock within a cell, where `room` finds no way.
        """
        orders, grid = self._orders, placement.grid
        later = (self._times - grid[self._cells]) / np.diff(grid)[self._cells]
        sides = (("before", -1), ("after", 1))
        knots = np.array([orders[side] * len(grid) + self._cells + step for side, _ in sides for step in (0, 1)])
        weights = np.array([sign * ~self._roots[orders[side]] * w for side, sign in sides for w in (1 - later, later)])
        gaps, moves = placement.gaps(orders), np.zeros(len(self._roots) * len(grid))
        for _ in range(_MOST_NUDGES):
            now = gaps + (weights * moves[knots]).sum(axis=0)
            broken = np.flatnonzero(now < margin / 2)
            if not len(broken):
                break
            at, share = knots[:, broken].ravel(), weights[:, broken]
            steps = (1.5 * (margin - now[broken]) * share / (share**2).sum(axis=0)).ravel()
            moves += np.bincount(at, steps, len(moves)) / np.maximum(np.bincount(at, minlength=len(moves)), 1)
        return moves.reshape(-1, len(grid))

    def limits(self, ceilings: Floats) -> Limits:
        start = np.repeat(np.where(self._roots, 0, np.inf)[:, None], ceilings.shape[1], axis=1)
        return self._around(start, -start, ceilings)

    def nearest(self, wanted: Floats, ceilings: Floats) -> tuple[Floats, Flags]:
        """Corrections under all `ceilings` that are close to those `wanted`, and the columns in which there are any."""
        limits = self.limits(ceilings)
        possible = limits.possible
        nearest = wanted.copy()
        inside = np.clip(wanted[:, possible], limits.lower[:, possible], limits.upper[:, possible])
        # Moving clocks only back breaks no order, nor does moving them only forward; so neither does the mean.
        moved = self._around(inside, inside, ceilings[:, possible])
        nearest[:, possible] = (moved.lower + moved.upper) / 2
        return nearest, possible

    def _around(self, at_most: Floats, at_least: Floats, ceilings: Floats) -> Limits:
        upper, possible = self._lowered(at_most, self.before, self.after, ceilings)
        lower, also_possible = self._lowered(-at_least, self.after, self.before, ceilings)
        return Limits(-lower, upper, possible & also_possible)

    def _lowered(self, start: Floats, limited: Array, by: Array, ceilings: Floats) -> tuple[Floats, Flags]:
        """Bellman and Ford's shortest paths, in all columns at once."""
        order = np.argsort(limited, kind="stable")
        firsts = Groups(limited[order]).firsts
        limited, by, ceilings = limited[order][firsts], by[order], ceilings[order]
        values = start.copy()
        for _ in range(len(values) + 1):
            lowest = np.minimum.reduceat(values[by] + ceilings, firsts)
            moving = (lowest < values[limited] - _SETTLED_NS).any(axis=0)
            values[limited] = np.minimum(values[limited], lowest)
            impossible = (values[self._roots] < -1).any(axis=0)
            if not (moving & ~impossible).any():
                break
        return values, ~moving & ~impossible


def _cones(pair: Array, cell: Array, times: Floats, gaps: Floats, grid: Floats) -> Floats:
    """An offset moves away from any one of its limits no faster than the greatest drift."""
    cones = np.full((pair[-1] + 1, len(grid)), np.inf)
    for knot in (cell, cell + 1):
        cones[pair, knot] = np.minimum(cones[pair, knot], gaps + MAX_DRIFT * np.abs(grid[knot] - times))
    rise = MAX_DRIFT * grid
    onward = np.minimum.accumulate(cones - rise, axis=1) + rise
    lowest: Floats = np.minimum(onward, np.minimum.accumulate((cones + rise)[:, ::-1], axis=1)[:, ::-1] - rise)
    return lowest


def _chords(pair: Array, cell: Array, times: Floats, gaps: Floats, grid: Floats) -> Floats:
    """Between two of its limits an offset stays under their chord, but for the change in its drift."""
    pairs = np.arange(pair[-1] + 1)[:, None]
    for _ in range(_MAX_PASSES):
        between = _chord(times[1:-1], times[:-2], gaps[:-2], times[2:], gaps[2:])
        needless = np.flatnonzero((pair[:-2] == pair[2:]) & (gaps[1:-1] > between)) + 1
        if not len(needless):
            break
        pair, cell, times, gaps = (np.delete(column, needless) for column in (pair, cell, times, gaps))
    right = np.searchsorted(pair * len(grid) + cell, pairs * len(grid) + np.arange(len(grid)))
    left, right = np.maximum(right - 1, 0), np.minimum(right, len(pair) - 1)
    enclosed = (pair[left] == pairs) & (pair[right] == pairs) & (times[left] <= grid) & (grid <= times[right])
    return np.where(enclosed, _chord(grid, times[left], gaps[left], times[right], gaps[right]), np.inf)


def _chord(at: Floats, left: Floats, left_gap: Floats, right: Floats, right_gap: Floats) -> Floats:
    since, until = at - left, right - at
    return left_gap + (right_gap - left_gap) * since / np.maximum(since + until, 1) + bulge(since, until)
