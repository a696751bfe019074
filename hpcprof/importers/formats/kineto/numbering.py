"""Gives each operation a communicator and a number that are the same on every rank, or leaves it without.

A trace begins in the middle of a job, and not at the same operation on every rank, so a plain count would pair the
wrong ones. Where PyTorch's own number is missing, the number holds the profiler's step, a checksum of that step's
operations, and the place among them. Ranks that saw different operations in a step then match none of them.
"""

import hashlib
import re
import zlib
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from typing import Any

from hpcprof.importers.formats.kineto.events import Distributed, OperationArgs
from hpcprof.importers.formats.kineto.operations import UNKNOWN
from hpcprof.importers.trace import Part, Trace
from hpcprof.store.schema import Role, Special

_STEP_BITS, _CHECK_BITS, _PLACE_BITS = 20, 16, 20
_OF_ONE_SIZE = ("ncclAllReduce", "ncclBroadcast", "ncclReduce", "ncclSend", "ncclRecv")
_COLUMNS = ("start", "end", "tid", "name", "role", "bytes", "datatype", "correlation", "device")
_MATCHED_BY = ("comm", "seq", "comm_rank", "comm_size", "root", "peer")


@dataclass(slots=True)
class Call:
    name: str
    role: Role
    bytes: int
    datatype: str
    correlation: int
    device: int
    stream: int
    given_seq: int
    args: OperationArgs
    start: int = 0
    end: int = 0
    tid: int = 0
    step: int | None = None  # None: it was launched before the first
    comm: int = 0
    seq: int = Special.NONE
    comm_rank: int = Special.NONE
    comm_size: int = 0
    root: int = Special.NONE
    peer: int = Special.NONE

    @property
    def is_message(self) -> bool:
        return self.role in (Role.SEND, Role.RECEIVE)


def columns_of(calls: list[Call]) -> dict[str, list[Any]]:
    return {name: list(map(attrgetter(name), calls)) for name in _COLUMNS + _MATCHED_BY}


def number_calls(calls: list[Call], distributed: Distributed, part: Part, trace: Trace) -> None:
    groups: dict[tuple[str, int, str], list[Call]] = defaultdict(list)
    nameless = []
    for call in sorted(calls, key=lambda call: call.start):
        call.comm_size = max(0, call.args.size)
        if call.args.group not in (None, "") and call.name != UNKNOWN[0]:
            groups[str(call.args.group), call.comm_size, str(call.args.members)].append(call)
        elif not call.is_message:
            nameless.append(call)
    for (name, size, listed), own in groups.items():
        members = _members(name, size, listed, own[0].args, distributed)
        if (place := _own_place(own, members, part)) is not None:
            for call in own:
                call.comm_rank = place
            _number(own, f"{name} {size} {listed}", trace)
    if not groups:
        _number_as_world(nameless, part, trace)


def _members(name: str, size: int, listed: str, args: OperationArgs, distributed: Distributed) -> list[int] | range:
    """A long list is written with its middle left out."""
    configured = distributed.pg_config if isinstance(distributed.pg_config, list) else []
    for text in (listed, *(str(group.ranks) for group in configured if str(group.pg_name) == name)):
        if "..." not in text and len(ranks := re.findall("[0-9]{1,8}", text)) == size:
            return list(map(int, ranks))
    if args.first_member >= 0 and args.stride > 0:
        return range(args.first_member, args.first_member + args.stride * size, args.stride)
    return range(size if size == distributed.world_size else 0)


def _own_place(calls: list[Call], members: list[int] | range, part: Part) -> int | None:
    said = next((call.args.rank for call in calls if call.role == Role.ALL_TO_ALL and call.args.rank >= 0), None)
    if part.rank is None and said is not None and said < len(members):
        part.rank = members[said]
    return members.index(part.rank) if part.rank is not None and part.rank in members else said


def _number_as_world(calls: list[Call], part: Part, trace: Trace) -> None:
    """Older versions name no process group. Each has a stream of its own, so one stream means one group."""
    known = [call for call in calls if call.name != UNKNOWN[0]]
    if not calls or part.size == 1:
        return
    one_group = len({(call.device, call.stream) for call in known}) == 1
    if (
        not one_group
        or part.rank is None
        or part.rank >= part.size
        or {call.comm_size for call in known} - {0, part.size}
    ):
        trace.warn("it does not say which ranks take part in its collectives, so they are not matched")
        return
    if part.size > 2 and not known[0].comm_size:
        trace.warn("it names no process group; its collectives, all on one stream, are taken to span the job")
    for call in known:
        call.comm_rank, call.comm_size = part.rank, part.size
    _number(known, "", trace)


def _number(calls: list[Call], group: str, trace: Trace) -> None:
    given = [call.given_seq for call in calls if call.given_seq >= 0]
    # Some versions count a rank's messages along with the group's collectives, and give coalesced ones one number.
    trusted = bool(given) and all(a < b for a, b in pairwise(given)) and not any(call.is_message for call in calls)
    comm = int.from_bytes(hashlib.blake2b(group.encode(), digest_size=8).digest(), "little") | 1
    series: dict[tuple[int, bool, int], list[Call]] = defaultdict(list)
    for call in calls:
        call.comm = comm
        if trusted:
            call.seq = max(call.given_seq, Special.NONE)
        elif call.step is not None and (call.peer >= 0 or not call.is_message):
            series[call.step, call.role == Role.SEND, call.peer].append(call)
    for (step, _, _), same in series.items():
        if step < 0:
            trace.warn(
                "its collectives have no step or sequence number, so they are matched by their order, "
                "which is right only if every rank's trace began in the same iteration"
            )
        seen = [("" if call.is_message else call.name, call.bytes * (call.name in _OF_ONE_SIZE)) for call in same]
        check = zlib.crc32(repr(seen).encode()) % (1 << _CHECK_BITS)
        first = ((step + 1) % (1 << _STEP_BITS) << _CHECK_BITS | check) << _PLACE_BITS
        for place, call in enumerate(same[: 1 << _PLACE_BITS]):
            call.seq = first + place
