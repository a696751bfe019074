"""Passes the charge for each wait back to the rank where the delay began.

Say A waits for L, for a time D. When the two last synchronised they were level, so since then L has spent D more than
A, on work and on waiting. The part of D that is L's extra waiting is not L's doing. That share of the charge moves to
L's waits in that window, in proportion to their lengths, and from each of them onwards in the same way.
"""

import numpy as np

from hpcprof._loops import OwnedTimes, weigh
from hpcprof.reduce.arrays import EARLIEST, dense
from hpcprof.reduce.matching import WaitKind
from hpcprof.store.codec import Array

_SYNCHRONISATION_SEARCH_STEPS = 64


def trace_causes(waits: Array, charged: Array, horizon: int, size: int) -> tuple[Array, int, Array]:
    """The caused wait of each rank, how much of it stayed in a window that reaches back beyond `horizon`, and the part
    of each wait that was its late rank's own doing.

    `waits` are sorted by end, and hold all that end after `horizon`. Those that are not `charged` only relay.
    """
    rank, late = waits["rank"], waits["late"]
    length = np.where(waits["kind"] == WaitKind.SETUP, 0, waits["end"] - waits["start"])
    since = _last_synchronised(waits, size)

    index = OwnedTimes(rank, waits["end"])
    ordered = index.rows()
    waited_before = np.concatenate([[0], np.cumsum(length[ordered])])
    first = index.after(late, since)
    stop = np.maximum(first, index.after(late, waits["end"] - 1))
    late_waited = waited_before[stop] - waited_before[first]
    waiter_waited = waited_before[index.after(rank, waits["start"])] - waited_before[index.after(rank, since)]
    passed = np.clip(late_waited - waiter_waited, 0, length)

    weight = _weights(ordered, rank, charged, passed / np.maximum(late_waited, 1), first, stop)
    kept = weight * (length - passed)
    caused = np.rint(np.bincount(late, kept, size)).astype(np.int64)
    return caused, round(float(kept[since < horizon].sum())), length - passed


def _last_synchronised(waits: Array, size: int) -> Array:
    """For each wait, the last earlier time at which one of its two ranks waited for the other, or both for a third."""
    rank, late, arrival = waits["rank"], waits["late"], waits["arrival"]
    pair = dense(np.minimum(rank, late).astype(np.int64) * size + np.maximum(rank, late))
    since = OwnedTimes(pair, arrival).latest(pair, waits["start"], EARLIEST)

    # Ranks that waited in one collective were released by the same arrival. Step back through both ranks' lists.
    collective = np.isin(waits["kind"], (WaitKind.COLLECTIVE, WaitKind.SETUP))
    releases = OwnedTimes(rank[collective], arrival[collective])
    searching, until = np.arange(len(waits)), waits["start"]
    for _ in range(_SYNCHRONISATION_SEARCH_STEPS):
        mine, theirs = (releases.latest(who[searching], until, EARLIEST) for who in (rank, late))
        until = np.minimum(mine, theirs)
        newer = until > since[searching]
        since[searching[newer & (mine == theirs)]] = until[newer & (mine == theirs)]
        searching, until = searching[newer & (mine != theirs)], until[newer & (mine != theirs)]
        if not len(searching):
            break
    return since


def _weights(ordered: Array, rank: Array, charged: Array, fraction: Array, first: Array, stop: Array) -> Array:
    """The charge that each wait carries for each of its nanoseconds: its own, and what later waits pass to it.

    Wait i adds `fraction[i]` of its weight to the waits at positions `first[i]` up to `stop[i]` of `ordered`.
    """
    count = len(rank)
    passing = fraction > 0
    position = np.empty(count, np.int64)
    position[ordered] = np.arange(count)
    targeted = np.cumsum(
        np.bincount(first[passing], minlength=count + 1) - np.bincount(stop[passing], minlength=count + 1)
    )
    involved = np.flatnonzero(passing | (targeted[position] > 0))[::-1]
    relays = np.stack([values[involved] for values in (rank, position, charged, first, stop)], axis=1)
    weights = weigh(relays, fraction[involved], count, int(rank.max(initial=0)) + 1)
    result = charged.astype(np.float64)
    result[involved] = np.maximum(weights, 0.0)
    return result
