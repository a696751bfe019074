"""Fits one clock to a timeline, from round trips between them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcprof.clock.curve import Curve, Floats, Times
from hpcprof.clock.envelope import DRIFT_RANGE, MAX_DRIFT, Envelope, Points

_BURST_NS = 10e6  # round trips this close together give one point of the fit
_VOTERS = 9
_WINDOW = 25
_NOISE_NS = 400.0  # of a burst's midpoint, at best
_USUAL_WANDER = 0.03e-6 / 1e9  # sets how fast a point's weight falls with its distance
_STEEPEST = 0.01  # keeps the map monotonic whatever the samples hold
_TOLERANCE_NS = 150.0
_MAX_KNOTS = 1024
_FAR_NS = 2.0**52  # 52 days: the first and the last drift go on for this long
_ROUNDING_NS = 2


class Crossings(NamedTuple):
    """Round trips, each as one message from the clock to the timeline and one back, in whichever order."""

    out_local: Times
    out_timeline: Times
    back_timeline: Times
    back_local: Times
    out_slack: Floats  # how wrong `out_timeline` can be, where it was itself read from a fitted clock
    back_slack: Floats


@dataclass(frozen=True)
class Fit:
    curve: Curve
    envelope: Envelope | None = None  # None for the clock that defines the timeline
    drift_ppm: float | None = 0.0
    sample_count: int = 0

    def error_at(self, ns: Times) -> Floats:
        if self.envelope is None:
            return np.zeros(len(ns))
        t = (ns - self.curve.origin).astype(np.float64)
        return self.envelope.error_at(t, (self.curve.knots, self.curve.corrections)) + _ROUNDING_NS

    def worst_error(self, start_ns: int, end_ns: int) -> int:
        if self.envelope is None:
            return 0
        start, end = float(start_ns - self.curve.origin), float(end_ns - self.curve.origin)
        worst = self.envelope.worst_error(start, end, (self.curve.knots, self.curve.corrections))
        return math.ceil(worst) + _ROUNDING_NS


def fit(crossings: Crossings, span: tuple[int, int] | None) -> Fit | None:
    """None where the round trips contradict each other. `span` is when the clock was in use, if that is known."""
    order = np.lexsort((crossings.out_timeline, crossings.back_local, crossings.out_local))
    out_local, out_timeline, back_timeline, back_local = (np.asarray(column[order]) for column in crossings[:4])
    middle = len(order) // 2
    origin, shift = int(out_local[middle]), int(np.partition(out_timeline - out_local, middle)[middle])
    rows = np.array(
        [out_local - origin, out_timeline - out_local - shift, back_local - origin, back_timeline - back_local - shift],
        dtype=np.float64,
    )
    trend = _rough_drift(*rows)
    ceilings, floors = rows[1] + crossings.out_slack[order], rows[3] - crossings.back_slack[order]
    agreed = _agreed(rows[0], ceilings - trend * rows[0], floors - trend * rows[2])
    if not agreed.any():
        return None
    (out, upper, back, lower), order = rows[:, agreed], order[agreed]

    bursts = np.cumsum(np.diff(out // _BURST_NS, prepend=np.inf) != 0)
    best_out, best_back = _least_of_each(bursts, upper - trend * out), _least_of_each(bursts, trend * back - lower)
    out, upper, back, lower = out[best_out], upper[best_out], back[best_back], lower[best_back]
    delays = (upper - lower - trend * (out - back)) / 2
    knots, corrections = _estimate((out + back) / 2, (upper + lower) / 2, delays)

    ends = np.array([out[0], out[-1] + 1])
    slope = float(np.diff(np.interp(ends, knots, corrections))[0] / (ends[1] - ends[0]))
    start, end = ends if span is None else (span[0] - origin, span[1] - origin)
    by_time = np.argsort(back, kind="stable")
    envelope = Envelope(
        (out, upper + crossings.out_slack[order[best_out]]),
        (back[by_time], (lower - crossings.back_slack[order[best_back]])[by_time]),
        float(start),
        float(end),
        slope,
    )
    drift_shows = (ends[1] - ends[0]) * MAX_DRIFT > 2 * max(delays.min(), _NOISE_NS)
    drift_ppm = -slope / (1 + slope) * 1e6 if drift_shows else None
    return Fit(Curve(shift, origin, knots, corrections), envelope, drift_ppm, len(order))


def _rough_drift(out: Floats, upper: Floats, back: Floats, lower: Floats) -> float:
    """The median slope between the quicker round trips, which neither slow nor damaged ones can move far."""
    widths = upper - lower
    typical = _median(widths)
    quick = widths <= typical
    t, offsets = (out + back)[quick] / 2, (upper + lower)[quick] / 2
    half = len(t) // 2
    baselines, rises = t[len(t) - half :] - t[:half], offsets[len(t) - half :] - offsets[:half]
    long_enough = baselines * MAX_DRIFT > max(typical, _NOISE_NS)
    if not long_enough.any():
        return 0.0
    return min(max(_median(rises[long_enough] / baselines[long_enough]), -_STEEPEST), _STEEPEST)


def _agreed(t: Floats, upper: Floats, lower: Floats) -> NDArray[np.bool_]:
    """Delay only widens a round trip's limits. One that excludes the limits of several neighbours is damaged."""
    near = _windows(len(t), _VOTERS)
    apart = np.abs(t[near] - t[:, None])
    gaps = np.maximum(lower[near] - upper[:, None], lower[:, None] - upper[near]) - _NOISE_NS
    # Three objections are enough, because neighbours that were held up are too wide to object.
    enough = min(3, near.shape[1] / 2)
    allowed = DRIFT_RANGE * apart + np.minimum(2 * MAX_DRIFT * apart, abs(_median(upper - lower)))
    agreed: NDArray[np.bool_] = (gaps > allowed).sum(axis=1) < enough
    if 2 * agreed.sum() < len(t):
        # Where most disagree, the likelier fault is in the drift that was taken out of the limits.
        agreed = (gaps > 2 * MAX_DRIFT * apart).sum(axis=1) < enough
    return agreed


def _estimate(t: Floats, midpoints: Floats, delays: Floats) -> Points:
    """The knots of the likeliest offset: at each burst, a weighted line through the bursts around it."""
    t, first = np.unique(t, return_index=True)
    midpoints, delays = midpoints[first], delays[first]
    near = _windows(len(t), _WINDOW)
    apart, rises = t[near] - t[:, None], midpoints[near] - midpoints[:, None]
    # Even the quickest round trip is a little lopsided, and what others took beyond it was mostly spent one way.
    least = delays[near].min(axis=1, keepdims=True)
    noise = _NOISE_NS + 0.1 * np.abs(least) + 0.5 * (delays[near] - least)
    weights = 1 / (noise**2 + (_USUAL_WANDER / 2 * apart**2) ** 2)
    total = weights.sum(axis=1)
    mean_apart, mean_rise = (weights * apart).sum(axis=1) / total, (weights * rises).sum(axis=1) / total
    apart -= mean_apart[:, None]
    leverage = weights * apart
    # The last term pulls a drift that the baseline is too short to show towards zero.
    slopes = (leverage * rises).sum(axis=1) / ((leverage * apart).sum(axis=1) + MAX_DRIFT**-2)
    knots, offsets = _simplified(t, midpoints + mean_rise - slopes * mean_apart)

    gaps = np.diff(knots)
    steps = np.clip(np.diff(offsets), -_STEEPEST * gaps, _STEEPEST * gaps)
    offsets = offsets[0] + np.concatenate(([0], np.cumsum(steps)))
    before, after = np.clip(slopes[[0, -1]], -_STEEPEST, _STEEPEST) * _FAR_NS
    return (
        np.concatenate(([knots[0] - _FAR_NS], knots, [knots[-1] + _FAR_NS])),
        np.concatenate(([offsets[0] - before], offsets, [offsets[-1] + after])),
    )


def _simplified(t: Floats, values: Floats) -> Points:
    """Few of the points, chosen so that the lines between them pass close to the others."""
    kept = np.zeros(len(t), dtype=bool)
    kept[[0, -1]] = True
    while (room := _MAX_KNOTS - int(kept.sum())) > 0:
        misses = np.abs(values - np.interp(t, t[kept], values[kept]))
        if misses.max() <= _TOLERANCE_NS:
            break
        worst = _least_of_each(np.cumsum(kept), -misses)
        # The largest misses go first, or a long job would run out of knots before they were mended.
        worst = worst[misses[worst] > max(_TOLERANCE_NS, misses.max() / 4)]
        kept[worst[np.argsort(-misses[worst], kind="stable")[:room]]] = True
    return t[kept], values[kept]


def _least_of_each(groups: NDArray[np.intp], values: Floats) -> NDArray[np.intp]:
    """The index of the least value in each group. `groups` counts up from 1 without gaps."""
    numbers = np.arange(1, groups[-1] + 1)
    least = np.minimum.reduceat(values, np.searchsorted(groups, numbers))
    found = np.flatnonzero(values == least[groups - 1])
    return found[np.searchsorted(groups[found], numbers)]


def _windows(count: int, width: int) -> NDArray[np.intp]:
    """For each of `count` items, the indices of the `width` items around it."""
    width = min(width, count)
    first = np.minimum(np.maximum(np.arange(count) - width // 2, 0), count - width)
    windows: NDArray[np.intp] = first[:, None] + np.arange(width)
    return windows


def _median(values: Floats) -> float:
    # np.median's checks cost more than the work, for the few values of a short job.
    return float(np.partition(values, len(values) // 2)[len(values) // 2])
