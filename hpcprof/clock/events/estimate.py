"""Estimates the corrections of clocks that are roughly placed, keeps them inside the orders, and bounds their error."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hpcprof.clock.curve import Curve, Floats
from hpcprof.clock.envelope import MAX_DRIFT, Envelope, Points
from hpcprof.clock.events.evidence import Ask, Digest, Placement, Tightest
from hpcprof.clock.events.islands import Pair, spanning_forest
from hpcprof.clock.events.limits import Graph, Limits
from hpcprof.clock.events.trend import Course, courses, kept_inside, midway
from hpcprof.reduce.arrays import Groups
from hpcprof.store.codec import Array

_MOST_REPAIRS = 8
_ROUNDING_NS = 4
_FAR_NS = 2.0**52
_STEEPEST = 0.01


class Contradiction(Exception):
    """No clocks could have given these times, so some operations are matched wrongly."""


class Estimate:
    """`slack` is, by clock, how far its times may be from those of the ideal clock that it stands for."""

    def __init__(self, rough: Placement, slack: Floats, ask: Ask) -> None:
        self.placement = rough
        self._slack, self._ask, self._grid = slack, ask, rough.grid
        self.slopes: list[float | None] = [None] * len(slack)
        self._corrections = np.zeros((len(slack), len(rough.grid)))
        self._orders = Digest().orders
        ends = self._look(with_ends=True).ends
        pairs = Groups(ends["before"], ends["after"])
        self.ends: dict[Pair, Array] = {
            (int(rows["before"][0]), int(rows["after"][0])): rows
            for rows in np.split(ends, pairs.firsts[1:])
            if len(rows)
        }
        self._fit()
        # Which order of a cell is the tightest depends on the drift, which is only now known.
        self._look()
        self._fit()
        if not self._shift():
            self._fit(drifting=True)
        for repairs in range(_MOST_REPAIRS + 1):
            self._look(all_pairs=True)
            if repairs == _MOST_REPAIRS or self.placement.gaps(self._orders).min() >= 0:
                break
            if not self._shift():
                self._bend()

    def errors(self, spans: Sequence[tuple[int, int]]) -> list[int]:
        """For each clock, a bound on its error against its root, anywhere between two of its own times."""
        graph = self._graph()
        limits = self._limits(graph, [0])
        # An order was put at its estimated time, and the offset may have been another at its true one.
        misplaced = np.maximum(limits.upper - self._corrections, self._corrections - limits.lower).max(axis=1)
        limits = self._limits(graph, [2 * MAX_DRIFT * misplaced[graph.before, None]])
        errors = []
        for clock, span in enumerate(spans):
            steepest = float(np.abs(np.diff(self._corrections[clock]) / np.diff(self._grid)).max())
            if steepest > _STEEPEST:
                raise Contradiction
            start, end = self.placement.curves[clock].forward(np.array(span)).astype(np.float64).tolist()
            envelope = Envelope((self._grid, limits.upper[clock]), (self._grid, limits.lower[clock]), start, end, 0)
            worst = envelope.worst_error(start, end, self._points(clock)) * (1 + 2 * (steepest + MAX_DRIFT))
            errors.append(0 if self.placement.island[clock] == clock else math.ceil(worst) + _ROUNDING_NS)
        return errors

    def _look(self, with_ends: bool = False, all_pairs: bool = False) -> Digest:
        question = Tightest(self.placement, with_ends, all_pairs)
        digest = self._ask(question)
        self._orders = np.concatenate([self._orders, digest.orders])
        return digest

    def _graph(self) -> Graph:
        self._orders = Tightest(self.placement).shrink(Digest(self._orders)).orders
        return Graph(self._orders, self.placement)

    def _ceilings(self, graph: Graph) -> Floats:
        slack: Floats = self._slack[graph.before] + self._slack[graph.after] + _ROUNDING_NS
        return graph.ceilings() + slack[:, None]

    def _limits(self, graph: Graph, allowances: Sequence[Floats | float]) -> Limits:
        ceilings = self._ceilings(graph)
        for allowance in allowances:
            limits = graph.limits(ceilings + allowance)
            if limits.possible.all():
                return limits
        raise Contradiction

    def _fit(self, drifting: bool = False) -> None:
        """From the ends of collectives, or else from the middle of the limits."""
        # Until the drift is fitted, orders are put at times that are wrong by as much as it adds up to.
        drift_ns = MAX_DRIFT * (self._grid[-1] - self._grid[0])
        limits = self._limits(self._graph(), [0, 4 * MAX_DRIFT * drift_ns, drift_ns])
        costs = {pair: 1 / len(rows) for pair, rows in self.ends.items()}
        for clock, parent in spanning_forest(len(self._slack), costs):
            if self.placement.island[clock] == clock:
                continue
            lower, upper = limits.lower[clock], limits.upper[clock]
            by_ends = [] if parent is None else list(self._by_ends(clock, parent))
            course = kept_inside(by_ends, lower, upper, float(np.median(upper - lower)))
            course = course or midway(self._grid, lower, upper, drifting)
            self._corrections[clock], self.slopes[clock] = course
        self._place()

    def _by_ends(self, clock: int, parent: int) -> Iterator[Course]:
        rows = self.ends[min(clock, parent), max(clock, parent)]
        own, other = (rows[f"{side}_ns"] for side in ("before", "after")[:: 1 if clock < parent else -1])
        curves, inherited = self.placement.curves, self.slopes[parent]
        times = curves[parent].forward(other).astype(np.float64)
        readings = ((other + curves[parent].shift) - (own + curves[clock].shift)).astype(np.float64)
        order = np.lexsort((readings, times))
        for corrections, slope in courses(times[order], readings[order], self._grid):
            yield Course(
                corrections + self._corrections[parent], inherited if slope is None else slope + (inherited or 0)
            )

    def _shift(self) -> bool:
        """Moves each clock as a whole so that no order is broken, if that can be done."""
        graph = self._graph()
        room = graph.room().min(axis=1, keepdims=True)
        if room.min() >= 0:
            return True
        for margin in (_ROUNDING_NS, 0):
            moves, possible = graph.nearest(np.zeros((len(self._slack), 1)), room - margin)
            if possible.all():
                self._corrections += np.floor(moves)
                self._place()
                return True
        return False

    def _bend(self) -> None:
        """The same at each time of the grid."""
        graph = self._graph()
        moves, possible = graph.nearest(np.zeros_like(self._corrections), graph.room() - _ROUNDING_NS)
        inside, _ = graph.nearest(self._corrections, self._ceilings(graph))
        self._corrections = np.where(possible, self._corrections + moves, inside)
        self._place()
        if not possible.all():
            self._corrections += graph.nudges(self.placement, _ROUNDING_NS)
            self._place()

    def _place(self) -> None:
        curves = []
        for clock, curve in enumerate(self.placement.curves):
            times, corrections = self._points(clock)
            curves.append(Curve(curve.shift, -curve.shift, times - corrections, corrections))
        self.placement = replace(self.placement, curves=curves)

    def _points(self, clock: int) -> Points:
        """The correction by the timeline's time."""
        grid, corrections = self._grid, self._corrections[clock]
        rise = (self.slopes[clock] or 0) * _FAR_NS
        times = np.concatenate([[grid[0] - _FAR_NS], grid, [grid[-1] + _FAR_NS]])
        return times, np.concatenate([[corrections[0] - rise], corrections, [corrections[-1] + rise]])
