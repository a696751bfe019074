"""Lengths of unions of intervals that arrive in pieces and out of order."""

from collections.abc import Sequence

import numpy as np

from hpcprof import _loops
from hpcprof.reduce.arrays import EARLIEST, LATEST
from hpcprof.store.codec import Array

Intervals = tuple[Array, Array]


def unite(pieces: Sequence[Intervals]) -> Intervals:
    """The same time as sorted intervals that do not touch."""
    return _loops.unite(pieces)


def covered_before(intervals: Intervals, times: Array) -> Array:
    """How much of some united intervals lies before each time."""
    starts, ends = intervals
    if not len(starts):
        return np.zeros(len(times), np.int64)
    last = np.maximum(np.searchsorted(starts, times, "right") - 1, 0)
    covered: Array = np.cumsum(ends - starts)[last] - (ends[last] - np.clip(times, starts[last], ends[last]))
    return covered


class Coverage:
    """Measures, for each of several sets of layers, the time in which any layer of the set has an interval."""

    def __init__(self, sets: Sequence[Sequence[str]]) -> None:
        self._sets = sets
        self._lengths = [0] * len(sets)
        self._pending: dict[str, list[Intervals]] = {layer: [] for group in sets for layer in group}
        self._settled = EARLIEST

    def add(self, layer: str, starts: Array, ends: Array) -> None:
        if len(starts):
            self._pending[layer].append((starts, np.maximum(starts, ends)))

    def settle(self, watermark: int) -> list[Intervals]:
        """Measures, returns and forgets each set's time before `watermark`. No later interval may start before it."""
        if watermark <= self._settled:
            return []
        self._settled = watermark
        done = {}
        for layer, pieces in self._pending.items():
            if pieces:
                starts, ends = unite(pieces)
                before, after = starts.searchsorted(watermark), ends.searchsorted(watermark, "right")
                done[layer] = starts[:before], np.minimum(ends[:before], watermark)
                pieces[:] = [(np.maximum(starts[after:], watermark), ends[after:])] if after < len(ends) else []
        united = [unite([done[layer] for layer in layers if layer in done]) for layers in self._sets]
        for index, (starts, ends) in enumerate(united):
            if len(starts):
                self._lengths[index] += int((ends - starts).sum())
        return united

    def lengths(self) -> list[int]:
        self.settle(LATEST)
        return self._lengths
