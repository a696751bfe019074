"""Passes the charge for each wait back to the rank where the delay began.

Say A waits for L, for a time D. When the two last synchronised they were level, so since then L has spent D more than
A, on work and on waiting. The part of D that is L's extra waiting is not L's doing. That share of the charge moves to
L's waits in that window, in proportion to their lengths, and from each of them onwards in the same way.
"""

import numpy as np

from hpcprof._chains import weigh
from hpcprof.reduce.arrays import EARLIEST, dense
from hpcprof.reduce.matching import WaitKind
from hpcprof.store.codec import Array

_SYNCHRONISATION_SEARCH_STEPS = 64


class _Index:
    """Rows ordered by an owner and then by time, for many searches at once."""

    def __init__(self, owner: Array, time: Array) -> None:
        by_time = np.argsort(time, kind="stable")
        self._times = time[by_time]
        self._stride = len(time) + 1
        keys = owner[by_time].astype(np.int64) * self._stride + np.arange(len(time))
        order = np.argsort(keys)
        self._keys = keys[order]
        self.rows = by_time[order]

    def after(self, owner: Array, time: Array) -> Array:
        """The position in `rows` that follows all of each owner's rows up to and including `time`."""
        wanted = owner.astype(np.int64) * self._stride + np.searchsorted(self._times, time, "right")
        order = np.argsort(wanted)  # searches in order stay in the cache, which more than pays for the sort
        positions = np.empty(len(wanted), np.int64)
        positions[order] = np.searchsorted(self._keys, wanted[order])
        return positions

    def latest(self, owner: Array, time: Array) -> Array:
        """The time of each owner's last row up to and including `time`, or EARLIEST."""
        if not len(self._keys):
            return np.full(len(owner), EARLIEST)
        position = self.after(owner, time) - 1
        found, moment = np.divmod(self._keys[position], self._stride)
        return np.where((position >= 0) & (found == owner), self._times[moment], EARLIEST)


def trace_causes(waits: Array, charged: Array, horizon: int, size: int) -> tuple[Array, int, Array]:
    """The caused wait of each rank, how much of it stayed in a window that reaches back beyond `horizon`, and the part
    of each wait that was its late rank's own doing.

    `waits` are sorted by end, and hold all that end after `horizon`. Those that are not `charged` only relay.
    """
    rank, late = waits["rank"], waits["late"]
    length = np.where(waits["kind"] == WaitKind.SETUP, 0, waits["end"] - waits["start"])
    since = _last_synchronised(waits, size)

    index = _Index(rank, waits["end"])
    waited_before = np.concatenate([[0], np.cumsum(length[index.rows])])
    first = index.after(late, since)
    stop = np.maximum(first, index.after(late, waits["end"] - 1))
    late_waited = waited_before[stop] - waited_before[first]
    waiter_waited = waited_before[index.after(rank, waits["start"])] - waited_before[index.after(rank, since)]
    passed = np.clip(late_waited - waiter_waited, 0, length)

    weight = _weights(index, rank, charged, passed / np.maximum(late_waited, 1), first, stop)
    kept = weight * (length - passed)
    caused = np.rint(np.bincount(late, kept, size)).astype(np.int64)
    return caused, round(float(kept[since < horizon].sum())), length - passed


def _last_synchronised(waits: Array, size: int) -> Array:
    """For each wait, the last earlier time at which one of its two ranks waited for the other, or both for a third."""
    rank, late, arrival = waits["rank"], waits["late"], waits["arrival"]
    pair = dense(np.minimum(rank, late).astype(np.int64) * size + np.maximum(rank, late))
    since = _Index(pair, arrival).latest(pair, waits["start"])

    # Ranks that waited in one collective were released by the same arrival. Step back through both ranks' lists.
    collective = np.isin(waits["kind"], (WaitKind.COLLECTIVE, WaitKind.SETUP))
    releases = _Index(rank[collective], arrival[collective])
    searching, until = np.arange(len(waits)), waits["start"]
    for _ in range(_SYNCHRONISATION_SEARCH_STEPS):
        mine, theirs = releases.latest(rank[searching], until), releases.latest(late[searching], until)
        until = np.minimum(mine, theirs)
        newer = until > since[searching]
        since[searching[newer & (mine == theirs)]] = until[newer & (mine == theirs)]
        searching, until = searching[newer & (mine != theirs)], until[newer & (mine != theirs)]
        if not len(searching):
            break
    return since


def _weights(index: _Index, rank: Array, charged: Array, fraction: Array, first: Array, stop: Array) -> Array:
    """The charge that each wait carries for each of its nanoseconds: its own, and what later waits pass to it.

    Wait i adds `fraction[i]` of its weight to the waits at positions `first[i]` up to `stop[i]` of `index`.
    """
    count = len(rank)
    passing = fraction > 0
    position = np.empty(count, np.int64)
    position[index.rows] = np.arange(count)
    targeted = np.cumsum(
        np.bincount(first[passing], minlength=count + 1) - np.bincount(stop[passing], minlength=count + 1)
    )
    involved = np.flatnonzero(passing | (targeted[position] > 0))[::-1]
    relays = np.stack([values[involved] for values in (rank, position, charged, first, stop)], axis=1)
    weights = weigh(relays, fraction[involved], count, int(rank.max(initial=0)) + 1)
    result = charged.astype(np.float64)
    result[involved] = np.maximum(weights, 0.0)
    return result
