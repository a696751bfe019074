"""The limits within which a clock's true offset must lie, at and between the moments when it was measured.

A message cannot arrive before it is sent, so each one limits the offset from one side however long it was delayed.
Carrying a limit to another moment takes the three assumptions below, about any two clocks of a job.
"""

from dataclasses import dataclass

import numpy as np

from hpcprof.clock.curve import Floats

MAX_DRIFT = 250e-6  # where samples do not show the drift: two crystals at opposite ends of their tolerance, and more
DRIFT_RANGE = 20e-6  # the drift's highest value in a job, less its lowest
MAX_WANDER = 0.2e-6 / 1e9  # change of drift per nanosecond

_PIVOTS = 12  # points at each end from which extrapolation may start
_LEAST_REACH_NS = 0.25e9
_MAX_PASSES = 12

Points = tuple[Floats, Floats]  # times in ascending order, and the limit at each


@dataclass(frozen=True)
class _Ray:
    """How fast a limit rises with the distance from its last point."""

    slope: float
    curvature: float

    def rise(self, distance: Floats) -> Floats:
        return distance * (self.slope + self.curvature * distance)


@dataclass(frozen=True)
class _Ceiling:
    times: Floats
    limits: Floats
    before: _Ray
    after: _Ray

    def at(self, t: Floats) -> Floats:
        times = self.times
        inside = np.minimum(np.maximum(t, times[0]), times[-1])
        right = np.searchsorted(times, inside)
        chord = np.interp(inside, times, self.limits)
        between = chord + bulge(inside - times[np.maximum(right - 1, 0)], times[right] - inside)
        beyond = np.where(t < inside, self.before.rise(inside - t), self.after.rise(t - inside))
        limits: Floats = between + beyond
        return limits


class Envelope:
    """Limits on the offset at any time, tightest from `start` to `end`. `drift` is the measured one, if any."""

    def __init__(self, upper: Points, lower: Points, start: float, end: float, drift: float) -> None:
        # A floor under the offset is a ceiling over its negative, so one construction serves both sides.
        above, below = _binding(*upper), _binding(lower[0], -lower[1])
        steepest = MAX_DRIFT + abs(drift)
        self._upper = _ceiling(above, below, start, end, steepest)
        self._lower = _ceiling(below, above, start, end, steepest)

    def error_at(self, t: Floats, estimate: Points) -> Floats:
        """How far the piecewise linear `estimate` can be from the truth at each time."""
        value = np.interp(t, *estimate)
        over, under = self._upper.at(t) - value, self._lower.at(t) + value
        # Limits that cross show that an assumption has failed, by at least as much as they cross.
        return np.maximum(np.abs(over), np.abs(under)) + np.maximum(-(over + under), 0)

    def worst_error(self, start: float, end: float, estimate: Points) -> float:
        corners = np.concatenate(([start, end], self._upper.times, self._lower.times, estimate[0]))
        corners = np.sort(corners[(corners >= start) & (corners <= end)])
        errors = self.error_at(corners, estimate)
        half = (corners[1:] - corners[:-1]) / 2
        # Beyond its points a limit is convex, and so is greatest at a corner. Between them it bulges.
        first = min(self._upper.times[0], self._lower.times[0])
        last = max(self._upper.times[-1], self._lower.times[-1])
        bulges = bulge(half, half) * ((corners[1:] > first) & (corners[:-1] < last))
        return float((np.maximum(errors[1:], errors[:-1]) + bulges).max())


def bulge(since: Floats, until: Floats) -> Floats:
    """How far the offset can stray from the straight line between two of its values."""
    return since * until * np.minimum(MAX_WANDER / 2, DRIFT_RANGE / np.maximum(since + until, 1))


def _binding(times: Floats, limits: Floats) -> Points:
    """Drops the upper limits that say less than their neighbours do. Any subset is still true."""
    for _ in range(_MAX_PASSES):
        if len(times) < 3:
            break
        gaps = times[1:] - times[:-1]
        since, until = gaps[:-1], gaps[1:]
        chord = limits[:-2] + (limits[2:] - limits[:-2]) * since / np.maximum(since + until, 1)
        keep = np.ones(len(times), dtype=bool)
        keep[1:-1] = limits[1:-1] <= chord + bulge(since, until)
        if keep.all():
            break
        times, limits = times[keep], limits[keep]
    return times, limits


def _ceiling(own: Points, opposite: Points, start: float, end: float, steepest: float) -> _Ceiling:
    times, limits = own
    dropped, after = _extrapolate(own, opposite, end, steepest)
    times, limits = times[: len(times) - dropped], limits[: len(times) - dropped]
    mirrored = (-opposite[0][::-1], opposite[1][::-1])
    dropped, before = _extrapolate((-times[::-1], limits[::-1]), mirrored, -start, steepest)
    return _Ceiling(times[dropped:], limits[dropped:], before, after)


def _extrapolate(own: Points, opposite: Points, end: float, steepest: float) -> tuple[int, _Ray]:
    """The ray that is lowest at `end`, and how many of the last points come after the one that it starts from."""
    times, limits = own[0][-_PIVOTS:, None], own[1][-_PIVOTS:, None]
    reach = max(end, own[0][-1] + _LEAST_REACH_NS) - times
    # The offset cannot have risen faster than from an earlier floor to this ceiling.
    baseline = times - opposite[0][-2 * _PIVOTS :]
    mean_slope = np.where(baseline > 0, (limits + opposite[1][-2 * _PIVOTS :]) / np.maximum(baseline, 1), np.inf)
    slopes = np.stack((mean_slope + MAX_WANDER / 2 * baseline, np.minimum(mean_slope + DRIFT_RANGE, steepest)))
    curvatures = np.array([MAX_WANDER / 2, 0])
    heights = limits + reach * (slopes + curvatures[:, None, None] * reach)
    form, pivot, floor = np.unravel_index(heights.argmin(), heights.shape)
    return len(times) - 1 - int(pivot), _Ray(float(slopes[form, pivot, floor]), float(curvatures[form]))
