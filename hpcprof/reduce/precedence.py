"""Turns one partition's matched operations into what they prove about the order of events on different clocks."""

import numpy as np

from hpcprof.clock.events.evidence import MEETING, ORDER, Evidence
from hpcprof.reduce import names
from hpcprof.reduce.arrays import LATEST, Groups, combine, records, sort_rows
from hpcprof.reduce.collectives import gather_collectives
from hpcprof.reduce.endpoints import Stage
from hpcprof.reduce.messages import pair_messages
from hpcprof.store.codec import Array
from hpcprof.store.schema import Role

_BARRIERS = [names.operation_id(call) for call in ("MPI_Barrier", "MPI_Ibarrier")]


def find_evidence(sends: Array, receives: Array, calls: Array, clock_of: Array) -> tuple[Evidence, Array]:
    """`clock_of` is indexed by rank. Also returns the ranks in collectives whose members disagree about the call."""
    sends, receives, _ = pair_messages(sends, receives)
    timed = ~receives["freed"]
    orders = [_orders(sends[timed], receives[timed], clock_of)]

    calls, groups, inconsistent = gather_collectives(calls)
    resized = (calls["role"] == Role.ALL_TO_ALL) & (calls["bytes"] != calls["bytes"][groups.firsts[groups.of_row]])
    differs = (inconsistent | groups.any(resized))[groups.of_row]
    disagreeing = np.unique(calls["rank"][differs])
    # With nothing to move, an MPI library may return at once. RCCL and NCCL then launch no kernel.
    binding = (calls["bytes"] > 0) | (calls["tid"] < 0) | np.isin(calls["operation"], _BARRIERS)
    calls = calls[binding & ~differs & ~calls["setup"]]
    # Of a group that took several kernels only the first is known, so its end proves nothing.
    ended = np.isin(calls["stage"], (Stage.BLOCKING, Stage.COMPLETED)) & calls["alone"]
    calls["end"][~ended] = LATEST
    orders += [_orders(calls.take(first), calls.take(then), clock_of) for first, then in _one_sided(calls)]
    return Evidence(np.concatenate(orders), _meetings(calls[calls["role"] == Role.ALL_TO_ALL], clock_of)), disagreeing


def _orders(posting: Array, ending: Array, clock_of: Array) -> Array:
    columns = {"before": clock_of[posting["rank"]], "before_ns": posting["posted"]}
    orders = records(ORDER, len(ending), {**columns, "after": clock_of[ending["rank"]], "after_ns": ending["end"]})
    useful: Array = orders[(orders["before"] != orders["after"]) & (orders["after_ns"] != LATEST)]
    return useful


def _one_sided(calls: Array) -> list[tuple[Array, Array]]:
    """Rows that must arrive, and for each a row that cannot end sooner."""
    groups, role = Groups(calls["comm"], calls["seq"]), calls["role"]
    root = np.full(len(groups.firsts), -1)
    root[groups.of_row[calls["is_root"]]] = np.flatnonzero(calls["is_root"])
    root = root[groups.of_row]
    served, serving = (np.flatnonzero((role == kind) & (root >= 0)) for kind in (Role.FROM_ROOT, Role.TO_ROOT))
    prefix = np.flatnonzero((role == Role.PREFIX) & (calls["members"] > 0))
    prefix = prefix[np.argsort(combine(groups.of_row[prefix], calls["place"][prefix]))]
    follows = groups.of_row[prefix[1:]] == groups.of_row[prefix[:-1]]
    return [(root[served], served), (serving, root[serving]), (prefix[:-1][follows], prefix[1:][follows])]


def _meetings(calls: Array, clock_of: Array) -> Array:
    calls = sort_rows(calls, calls["comm"], calls["seq"], clock_of[calls["rank"]])
    groups = Groups(calls["comm"], calls["seq"], clock_of[calls["rank"]])
    last, first = calls.take(groups.greatest(calls["posted"])), calls.take(groups.greatest(-calls["end"]))
    columns = {"comm": first["comm"], "seq": first["seq"], "clock": clock_of[first["rank"]], "start": last["posted"]}
    blocking = (first["stage"] == Stage.BLOCKING) & (first["end"] != LATEST)
    meetings = records(MEETING, len(first), {**columns, "end": first["end"], "blocking": blocking})
    collectives = Groups(meetings["comm"], meetings["seq"])
    shared: Array = meetings[collectives.sizes[collectives.of_row] > 1]
    return shared
