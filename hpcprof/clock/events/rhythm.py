"""Checks a match of collectives that were numbered from wherever each rank's trace happened to begin.

Two traces that begin at different turns of a loop break no order: one clock just seems to be a turn ahead. But no two
turns take quite the same time, so only in the true match do the intervals between the ends agree.
"""

import numpy as np

from hpcprof.clock.alignment import WALL_ERROR_NS
from hpcprof.clock.curve import Floats, Times

_FEWEST_INTERVALS = 5
_CLEARLY = 3  # times better
_REPEATS = 0.05  # intervals that agree to this fraction at some lag show a loop's turn
_CLOSER_THAN_TURNS_NS = 20_000
_FEWEST_TO_WANDER = 64


def really_match(ends: Times, other_ends: Times, on_wall_clocks: bool) -> bool:
    """Of the ends of successive collectives on two clocks."""
    order = np.lexsort((other_ends, ends))
    own, other = (np.diff(times[order]).astype(np.float64) for times in (ends, other_ends))
    if not len(own):
        return False
    reach = len(own) // 2
    misfits = _misfits(own, other, np.arange(-reach, reach + 1))
    matched, shifted = misfits[reach], np.delete(misfits, reach).min(initial=np.inf)
    usual = float(np.median(own))
    best = len(own) >= _FEWEST_INTERVALS and _CLEARLY * matched < shifted
    # Two turns that are longer than any lag would also fit best as they are, so that takes another sign.
    if best and (shifted < _REPEATS * usual or matched < _CLOSER_THAN_TURNS_NS or _stay_together(own, other)):
        return True
    # Too few or too regular to tell, unless the wall clocks put every end much nearer to its match than to the next.
    near = min(WALL_ERROR_NS, usual / 4)
    return bool(on_wall_clocks and matched <= _CLEARLY * shifted and np.abs(other_ends - ends).max() < near)


def _stay_together(own: Floats, other: Floats) -> bool:
    """The ends of one collective scatter around a line. The differences between two turns add up, and wander off."""
    if len(own) < _FEWEST_TO_WANDER:
        return False
    times, apart = own.cumsum(), (other - own).cumsum()
    half = len(own) // 2
    apart -= times * np.median((apart[-half:] - apart[:half]) / np.maximum(times[-half:] - times[:half], 1))
    return bool(np.median(np.abs(apart - np.median(apart))) < np.median(np.abs(np.diff(apart))))


def _misfits(own: Floats, other: Floats, lags: Times) -> Floats:
    """The mean difference of the intervals at each lag, without the worst eighth: a rank may have been interrupted."""
    index = np.arange(len(own)) + lags[:, None]
    overlaps = (index >= 0) & (index < len(own))
    differences = np.sort(np.where(overlaps, np.abs(own[index % len(own)] - other), np.inf), axis=1)
    counts = overlaps.sum(axis=1)
    counts -= counts // 8
    means: Floats = differences.cumsum(axis=1)[np.arange(len(lags)), counts - 1] / counts
    return means
