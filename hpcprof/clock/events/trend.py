"""The simplest course of a correction that noisy readings of it call for."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hpcprof.clock.curve import Floats
from hpcprof.clock.envelope import MAX_DRIFT

_FEWEST_FOR_DRIFT = 8
_BLOCK = 16  # readings to a knot, where the drift changes
_LEAST_NOISE_NS = 100.0


class Course(NamedTuple):
    corrections: Floats  # at the times of the grid
    slope: float | None  # which goes on beyond the grid; None where no drift is fitted


def courses(times: Floats, readings: Floats, grid: Floats, noise: float = 0.0) -> Iterator[Course]:
    """The likeliest first. `times` ascend, and `noise` is the least by which the readings may all be off."""
    constant = Course(np.full(len(grid), np.median(readings)), None)
    half = len(times) // 2
    baselines, rises = times[len(times) - half :] - times[:half], readings[len(times) - half :] - readings[:half]
    apart = baselines > 0
    slope = float(np.median(rises[apart] / baselines[apart])) if apart.any() else np.inf
    if abs(slope) > MAX_DRIFT:
        yield constant
        return
    rest = readings - slope * times
    line = Course(np.median(rest) + slope * grid, slope)
    rest -= np.median(rest)
    noise = max(noise, _LEAST_NOISE_NS, float(np.median(np.abs(np.diff(rest)))))
    if len(times) >= 4 * _BLOCK:
        blocks = np.linspace(0, len(times) - _BLOCK, len(times) // _BLOCK).astype(int)[:, None] + np.arange(_BLOCK)
        knots, bends = np.median(times[blocks], axis=1), np.median(rest[blocks], axis=1)
        if np.median(np.abs(bends)) > 2 * noise:
            # On a slope a block's median is as noisy as one reading, so take it again without the slope.
            bends += np.median((rest - _continued(times, knots, bends))[blocks], axis=1)
            yield Course(line.corrections + _continued(grid, knots, bends), slope)
    # Neighbouring readings share much of their error, so no number of them shows a rise that is within the noise.
    shows = abs(slope) * np.median(baselines) > noise * max(1, 16 / np.sqrt(len(times)))
    yield from (line, constant) if shows and len(times) >= _FEWEST_FOR_DRIFT else (constant, line)


def kept_inside(choices: Sequence[Course], lower: Floats, upper: Floats, tolerance: float = 0.0) -> Course | None:
    """The first that a shift brings between the limits; or else the closest, if it misses by `tolerance` at most."""
    rooms = [((lower - course.corrections).max(), (upper - course.corrections).min()) for course in choices]
    misses = [max(0, least - most) for least, most in rooms]
    if not choices or min(misses) > tolerance:
        return None
    best = misses.index(min(misses))
    shifted = choices[best].corrections + np.clip(0, min(rooms[best]), max(rooms[best]))
    return Course(np.clip(shifted, lower, upper), choices[best].slope)


def midway(grid: Floats, lower: Floats, upper: Floats, drifting: bool) -> Course:
    """Takes the quickest messages each way to have been equally quick. `drifting` rules out a constant."""
    middle, width = (lower + upper) / 2, np.abs(upper - lower)
    narrow = width <= 1.5 * np.median(width)
    choices = list(courses(grid[narrow], middle[narrow], grid, float(np.median(width[narrow])) / 2))
    sloped = [course for course in choices if course.slope is not None]
    if fitting := kept_inside(sloped if drifting else choices, lower, upper):
        return fitting
    slope = sloped[0].slope if sloped else None
    if slope is not None and narrow.sum() > 1:  # elsewhere one limit is loose, and the middle lopsided
        middle = np.clip(slope * grid + _continued(grid, grid[narrow], (middle - slope * grid)[narrow]), lower, upper)
    return Course(middle, slope)


def _continued(grid: Floats, knots: Floats, values: Floats) -> Floats:
    """Interpolates, and goes straight on at each end for the distance between two knots."""
    first, last = 2 * knots[0] - knots[1], 2 * knots[-1] - knots[-2]
    ends = 2 * values[0] - values[1], 2 * values[-1] - values[-2]
    continued: Floats = np.interp(grid, [first, *knots, last], [ends[0], *values, ends[1]])
    return continued
