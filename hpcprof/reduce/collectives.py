"""Brings together the members' calls of some collectives, and finds whom each member needed."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpcprof.reduce.arrays import Groups, changes, combine, sort_rows
from hpcprof.reduce.bandwidth import TransferKey, Transfers, measure_transfers
from hpcprof.reduce.endpoints import Stage
from hpcprof.store.codec import Array
from hpcprof.store.schema import Role


@dataclass
class Collectives:
    calls: Array  # those that finished and needed a member whose arrival is known
    awaited_at: Array  # when that member arrived
    awaited: Array
    outcomes: Counter[str]  # collectives: matched, incomplete or inconsistent
    transfers: dict[TransferKey, Transfers]


def match_collectives(calls: Array, comparable: Callable[[Array, Array], Array]) -> Collectives:
    """`comparable` says of pairs of ranks whether anything relates their clocks."""
    calls, groups, inconsistent = gather_collectives(calls)
    complete = groups.any(calls["members"] == groups.sizes[groups.of_row])
    outcomes = Counter(
        matched=int((complete & ~inconsistent).sum()),
        incomplete=int((~complete & ~inconsistent).sum()),
        inconsistent=int(inconsistent.sum()),
    )

    needed = _needed_member(calls, groups)
    finished = np.isin(calls["stage"], (Stage.BLOCKING, Stage.COMPLETED))
    rows = np.flatnonzero(finished & (needed >= 0) & ~inconsistent[groups.of_row])
    awaited = needed[rows]
    unaligned = groups.any(~comparable(calls["rank"], calls["rank"][groups.firsts[groups.of_row]]))
    return Collectives(
        calls.take(rows),
        calls["posted"][awaited],
        calls["rank"][awaited],
        outcomes,
        measure_transfers(calls, groups, complete & ~inconsistent & ~unaligned),
    )


def gather_collectives(calls: Array) -> tuple[Array, Groups, Array]:
    """A row for each arrival, a group for each collective, and whether its members disagree about the call."""
    calls = _one_row_per_arrival(calls)
    groups = Groups(calls["comm"], calls["seq"])
    first = groups.firsts[groups.of_row]
    role, members = calls["role"], calls["members"]

    disagrees = (calls["operation"] != calls["operation"][first]) | (role != role[first])
    disagrees |= np.isin(role, (Role.FROM_ROOT, Role.TO_ROOT)) & (calls["root"] != calls["root"][first])
    disagrees |= ~changes(groups.of_row, calls["rank"], calls["place"])
    disagrees |= (members > 0) & (members < groups.sizes[groups.of_row])
    return calls, groups, groups.any(disagrees)


def _one_row_per_arrival(calls: Array) -> Array:
    """Sorts by collective and rank, and drops the row that posted a non-blocking one if another completes it."""
    identity = ("comm", "seq", "rank", "place")  # a rank with several devices has several places
    calls = sort_rows(calls, *(calls[name] for name in (*identity, "stage")))
    completes_previous = (calls["stage"] == Stage.COMPLETED) & ~changes(*(calls[name] for name in identity))
    return calls.take(np.flatnonzero(~(np.roll(completes_previous, -1) & (calls["stage"] == Stage.POSTED))))


def _needed_member(calls: Array, groups: Groups) -> Array:
    """For each row, the row of the last to arrive among the members that it needs, or -1. Ties go to the lower rank."""
    role, is_root = calls["role"], calls["is_root"]
    last = groups.greatest(calls["posted"], -calls["rank"])[groups.of_row]
    root = np.full(len(groups.firsts), -1)
    root[groups.of_row[is_root]] = np.flatnonzero(is_root)

    needs_last = (role == Role.ALL_TO_ALL) | ((role == Role.TO_ROOT) & is_root)
    needs_last |= (role == Role.LOOSE) & (calls["posted"][last] <= calls["end"])
    needed = np.where(needs_last, last, np.where(role == Role.FROM_ROOT, root[groups.of_row], -1))

    # A large group takes several kernels, and only its first is known: one that ended sooner was not held up.
    needed[~calls["alone"] & (calls["posted"][needed] > calls["end"])] = -1

    # Without a description of the communicator, the order of its members is not known.
    prefix = np.flatnonzero((role == Role.PREFIX) & (calls["members"] > 0))
    prefix = prefix[np.argsort(combine(groups.of_row[prefix], calls["place"][prefix]))]
    by_arrival = np.argsort(combine(groups.of_row[prefix], calls["posted"][prefix], -calls["rank"][prefix]))
    # Positions in `by_arrival` grow from one collective to the next, so one running maximum serves them all.
    needed[prefix] = prefix[by_arrival[np.maximum.accumulate(np.argsort(by_arrival))]]
    return needed
