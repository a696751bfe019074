"""For each RCCL or NCCL communicator of one rank: what it has enqueued, and how much of that is known to have ended.

What is enqueued is exact. A kernel's record comes only after it has ended, and CUPTI holds it back for as long as
another in its buffer has not, so what has ended is a lower bound.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import EARLIEST, combine, rows_by_value, scatter
from hpcprof.reduce.endpoints import is_collective
from hpcprof.reduce.scan import Rank
from hpcprof.reduce.standstill.recent import Recent
from hpcprof.store.codec import Array, Columns, take
from hpcprof.store.schema import Role

CALL_COLUMNS = ("role", "bytes", "comm", "seq", "peer", "root", "correlation", "device", "comm_rank", "comm_size")
KERNEL_COLUMNS = ("collective", "device")
_MOST_HANDLES = 256
_MOST_MESSAGES = 64


class Collective(NamedTuple):
    name: str
    bytes: int  # -1 where members may differ in it
    root: int


class Message(NamedTuple):
    name: str
    role: int
    peer: int  # a rank of the communicator
    seq: int


@dataclass
class Handle:
    """One member of a communicator. Collectives go by their `seq`, and -1 is before the first."""

    comm: int
    place: int
    size: int
    enqueued: int = -1
    completed: int = -1
    waited_for: int = -1  # the last before the host last waited for some device work, which need not be this
    kinds: list[Collective] = field(default_factory=list)
    latest: Array = field(default_factory=lambda: np.empty(0, np.int32))  # indices of `kinds`, up to `enqueued`
    last_messages: dict[tuple[int, int], int] = field(default_factory=dict)  # by role and peer
    pending_messages: list[Message] = field(default_factory=list)

    def collective(self, seq: int) -> Collective | None:
        back = self.enqueued - seq
        return self.kinds[self.latest[-1 - back]] if 0 <= back < len(self.latest) else None


def read_handles(rank: Rank, calls: Recent, kernels: Recent | None, drained_ns: int, waited_ns: int) -> list[Handle]:
    """The calls that ended before `drained_ns` need no record of their kernels. `waited_ns` is only a hint."""
    rows = calls.rows
    rows = {**rows, "done": _done(rank, rows, kernels, drained_ns), "waited_for": rows["end"] < waited_ns}
    rows = take(rows, (rows["comm"] != 0) & (rows["comm_rank"] >= 0) & (rows["comm_size"] > 1))
    parts = [take(rows, own) for _, own in rows_by_value(scatter(rows["comm"], rows["comm_rank"]))]
    parts.sort(key=lambda part: int(part["start"].max()))
    return [_handle(rank, part) for part in parts[-_MOST_HANDLES:]]


def _done(rank: Rank, calls: Columns, kernels: Recent | None, drained_ns: int) -> Array:
    if kernels is None:
        return np.asarray(calls["end"] < drained_ns)
    rows = take(kernels.rows, rank.by_name(kernels.rows["name"], names.is_communication_kernel))
    # A call that was captured in a graph never gets a kernel of its own.
    replayed_ns = int(rows["start"][rows["collective"] == 0].max(initial=EARLIEST))
    group = [np.append(calls[a], rows[b]) for a, b in (("pid", "pid"), ("correlation", "collective"))]
    if len(np.unique(calls["device"][calls["device"] >= 0])) > 1:
        group.append(np.append(calls["device"], rows["device"]))
    keys, count = combine(*group), len(calls["end"])
    tied = np.isin(keys[:count], keys[count:])
    return np.asarray(tied | (calls["end"] < max(drained_ns, replayed_ns, kernels.whole_from_ns)))


def _handle(rank: Rank, rows: Columns) -> Handle:
    handle = Handle(int(rows["comm"][0]), int(rows["comm_rank"][0]), int(rows["comm_size"][0]))
    rows = take(rows, rows["seq"] >= 0)
    rows = take(rows, np.argsort(rows["seq"], kind="stable"))
    _note_collectives(rank, take(rows, is_collective(rows["role"])), handle)
    messages = take(rows, np.isin(rows["role"], (Role.SEND, Role.RECEIVE)))
    for _, own in rows_by_value(scatter(messages["role"], messages["peer"])):
        name, role, peer, seq = (int(messages[key][own[-1]]) for key in ("name", "role", "peer", "seq"))
        handle.last_messages[role, peer] = seq
        if not messages["done"][own[-1]] and len(handle.pending_messages) < _MOST_MESSAGES:
            handle.pending_messages.append(Message(rank.reader.names[name], role, peer, seq))
    return handle


def _note_collectives(rank: Rank, rows: Columns, handle: Handle) -> None:
    if not len(seq := rows["seq"]):
        return
    # A communicator runs its collectives in order.
    handle.enqueued, handle.completed = int(seq[-1]), int(seq[rows["done"]].max(initial=-1))
    handle.waited_for = int(seq[rows["waited_for"]].max(initial=-1))
    unbroken = seq == np.arange(handle.enqueued + 1 - len(seq), handle.enqueued + 1)
    rows = take(rows, unbroken & (seq >= handle.completed))
    size = np.where(rows["role"] == Role.LOOSE, -1, rows["bytes"])
    _, firsts, latest = np.unique(combine(rows["name"], size, rows["root"]), return_index=True, return_inverse=True)
    handle.latest = latest.astype(np.int32)
    handle.kinds = [
        Collective(rank.reader.names[rows["name"][row]], int(size[row]), int(rows["root"][row])) for row in firsts
    ]
