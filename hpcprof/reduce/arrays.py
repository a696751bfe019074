"""Sorting and grouping by several integer keys."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hpcprof.store.codec import Array

EARLIEST = -(2**62)
LATEST = 2**62


def dense(values: Array) -> Array:
    """Numbers from 0 that are ordered as `values` are."""
    return np.unique(values, return_inverse=True)[1].astype(np.int64, copy=False)


def combine(*keys: Array) -> Array:
    """One key that is ordered as the tuples of `keys` are. Sorting it takes a fraction of lexsort's time."""
    packed, span = np.zeros(len(keys[0]), np.int64), 1
    if not len(packed):
        return packed
    for key in keys:
        values = key if key.dtype == np.uint64 else key.astype(np.int64, copy=False)
        width = int(values.max()) - int(values.min()) + 1
        while span * width > LATEST:
            if span > width:
                packed = dense(packed)
                span = int(packed.max()) + 1
            else:
                values = dense(values)
                width = int(values.max()) + 1
        packed = packed * width + (values - values.min()).astype(np.int64, copy=False)
        span *= width
    return packed


def sort_rows(rows: Array, *keys: Array) -> Array:
    """Rows with equal keys come in no particular order."""
    return rows.take(np.argsort(combine(*keys)))


def kept(rows: Array, chosen: Array) -> Array:
    """`rows[chosen]`, which is slow for structured rows. It is `rows` itself where all are chosen."""
    return rows if chosen.all() else rows.take(np.flatnonzero(chosen))


def changes(*keys: Array) -> Array:
    """True for each row that differs from the one before it, and for the first."""
    differs = np.zeros(len(keys[0]), bool)
    differs[:1] = True
    for key in keys:
        differs[1:] |= key[1:] != key[:-1]
    return differs


class Groups:
    """Runs of adjacent rows with equal keys."""

    def __init__(self, *keys: Array) -> None:
        first = changes(*keys)
        self.firsts = np.flatnonzero(first)
        self.of_row = np.cumsum(first) - 1
        self.sizes = np.diff(self.firsts, append=len(first))

    def any(self, flags: Array) -> Array:
        return np.bincount(self.of_row[flags], minlength=len(self.firsts)) > 0

    def greatest(self, *keys: Array) -> Array:
        """The row with the greatest tuple of `keys` in each group."""
        if not len(self.firsts):
            return self.firsts
        leading = np.ones(len(self.of_row), bool)
        for key in keys:
            values = np.where(leading, key.astype(np.int64, copy=False), EARLIEST)
            leading &= values == np.maximum.reduceat(values, self.firsts)[self.of_row]
        rows = np.flatnonzero(leading)
        return rows[changes(self.of_row[rows])]


def rows_by_value(values: Array) -> Iterator[tuple[int, Array]]:
    """Each value that occurs, and its rows in order."""
    if len(values) and (values == values[0]).all():  # as with most processes, threads and devices
        return iter([(values[0].item(), np.arange(len(values)))])
    order = np.argsort(values, kind="stable")
    firsts = np.flatnonzero(changes(values[order]))
    return zip(values[order[firsts]].tolist(), np.split(order, firsts[1:]), strict=False)


def sum_by(index: Array, values: Array, length: int) -> Array:
    """Exact, which bincount's floating-point sums are not."""
    sums = np.zeros(length, np.int64)
    np.add.at(sums, index, values)
    return sums


def scatter(*keys: Array) -> Array:
    """A 64-bit hash of each tuple of `keys`."""
    state = np.zeros(len(keys[0]), np.uint64)
    for key in keys:
        state += key.astype(np.uint64)
        for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
            state *= np.uint64(multiplier)
            state ^= state >> np.uint64(32)
    return state


def records(dtype: np.dtype[np.void], count: int, fields: Mapping[str, ArrayLike]) -> Array:
    """A structured array. `fields` may hold more than `dtype` needs."""
    rows = np.empty(count, dtype)
    for name in dtype.names or ():
        rows[name] = fields[name]
    return rows


def map_names(names: Array, function: Callable[[int], Any], dtype: Any = bool) -> Array:
    """`function` of each number in a text column, called once for each that occurs."""
    names = names.astype(np.intp)
    counts = np.bincount(names)
    table = np.zeros(len(counts), dtype)
    for name in np.flatnonzero(counts).tolist():
        table[name] = function(name)
    return table.take(names)
