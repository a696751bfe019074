"""What one rank waits for in MPI, and how far it has got with the operations that others may wait for."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import EARLIEST, Groups, scatter
from hpcprof.reduce.endpoints import is_collective
from hpcprof.reduce.scan import Rank
from hpcprof.reduce.standstill.recent import Recent, read_recent
from hpcprof.store.codec import Array, Columns, join, take
from hpcprof.store.schema import RequestState, Role, Special

COLUMNS = ("role", "bytes", "comm", "seq", "peer", "root", "tag", "request")
_MOST_PENDING = 64
_MOST_CHANNELS = 1024
_MOST_COLLECTIVES = 128
_TIGHT_POLL_NS = 200_000


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    role: int
    bytes: int
    comm: int
    seq: int
    peer: int
    root: int
    tag: int
    counterpart: int  # the channel in which the peer counts the other side of a message


@dataclass
class MpiWait:
    call: str
    since_ns: int
    until_ns: int
    operations: list[Operation]  # a call on requests waits for some of these, and its row does not say which
    exact: bool  # only these operations can let the rank go on
    polling: bool = False
    leisurely: bool = False  # it polls so seldom that it may well be working in between


@dataclass
class MpiState:
    wait: MpiWait | None = None
    finalized: bool = False  # it has entered MPI_Finalize
    reached: dict[int, int] = field(default_factory=dict)  # by communicator, the last collective that it began
    collectives: dict[tuple[int, int], tuple[str, int]] = field(default_factory=dict)  # the latest: name and root
    members: dict[int, list[range]] = field(default_factory=dict)  # of the communicators on which it waits
    channels: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # sorted
    last_messages: Array = field(default_factory=lambda: np.empty(0, np.int64))  # the `seq` begun in each

    def has_begun(self, channel: int, seq: int) -> bool:
        at = int(np.searchsorted(self.channels, np.uint64(channel)))
        return at < len(self.channels) and int(self.channels[at]) == channel and 0 <= seq <= self.last_messages[at]


def read_mpi_state(rank: Rank, calls: Recent, progress_ns: int, polls: Columns, idle_ns: int) -> MpiState:
    """`progress_ns` is its last in MPI. `polls` are the empty ones since `idle_ns`, its last of any kind."""
    requests = read_recent(rank, "mpi_requests", (*COLUMNS, "state"))
    rows = calls.rows
    state = MpiState(finalized=bool(rank.by_name(rows["name"], "MPI_Finalize".__eq__).any()))
    begun = join([{name: part[name] for name in ("start", "name", *COLUMNS)} for part in (rows, requests.rows)])
    begun = take(begun, np.argsort(begun["start"], kind="stable"))
    _note_collectives(rank, take(begun, is_collective(begun["role"]) & (begun["seq"] >= 0)), state)
    _note_messages(take(begun, np.isin(begun["role"], (Role.SEND, Role.RECEIVE)) & (begun["seq"] >= 0)), state)
    if (row := _blocking_row(rank, rows)) is not None:
        call = take(rows, np.array([row]))
        operations = _operations_of(rank, call, calls, requests)
        alone = not (rows["tid"] != call["tid"][0]).any()
        since = max(int(call["start"][0]), progress_ns)
        name = rank.reader.names[call["name"][0]]
        exact = alone and len(operations) == 1 and not name.startswith("MPI_Wait") and not len(rank.true_pauses[0])
        state.wait = MpiWait(name, since, int(call["end"][0]), operations, exact)
    elif polls:
        call = take(polls, np.argsort(polls["end"])[-1:])
        until = int(call["end"][0])
        leisurely = until - int(polls["start"].min()) > _TIGHT_POLL_NS * int(polls["polls"].sum())
        operations = _operations_of(rank, call, calls, requests)
        state.wait = MpiWait(rank.reader.names[call["name"][0]], idle_ns, until, operations, False, True, leisurely)
    if state.wait:
        state.members = _members(rank, {operation.comm for operation in state.wait.operations})
    return state


def _blocking_row(rank: Rank, rows: Columns) -> int | None:
    """A thread that listens for messages beside the main one may wait for ever in a healthy job."""
    is_open, on_main = (rows["unfinished"] != 0) & (rows["polls"] == 0), rows["tid"] == rows["pid"]
    if rank.end_state == "running":
        is_open &= rows["end"] >= rank.end_ns  # not those of a process that has ended
    if (is_open & on_main).any():
        is_open &= on_main
    elif on_main.any():
        main_communicates = (on_main & ~rank.by_name(rows["name"], names.is_setup)).any()
        is_open &= is_collective(rows["role"]) if main_communicates else rows["peer"] != Special.ANY
    candidates = np.flatnonzero(is_open)
    return int(candidates[np.argmax(rows["start"][candidates])]) if len(candidates) else None


def _operations_of(rank: Rank, call: Columns, calls: Recent, requests: Recent) -> list[Operation]:
    name = rank.reader.names[call["name"][0]]
    if name.startswith(("MPI_Wait", "MPI_Test")):
        return _pending(rank, calls, requests)
    (operation,) = _operations(rank, call)
    if name.lower().endswith("probe"):
        return [replace(operation, role=Role.RECEIVE)]
    if name.startswith("MPI_Sendrecv"):
        source = _usual_source(call, calls.rows, requests.rows)
        return [operation, replace(operation, role=Role.RECEIVE, peer=source, tag=Special.ANY, seq=Special.NONE)]
    return [operation]


def _usual_source(call: Columns, calls: Columns, requests: Columns) -> int:
    """The receiving half of MPI_Sendrecv is on record only once it ends. The last such call is the best guess."""
    alike = np.logical_and.reduce([calls[name] == call[name][0] for name in ("site", "comm", "peer", "tag")])
    sources = np.unique(requests["peer"][np.isin(requests["start"], calls["start"][alike])])
    return int(sources[0]) if len(sources) == 1 else Special.ANY


def _pending(rank: Rank, calls: Recent, requests: Recent) -> list[Operation]:
    """The requests that were begun and have not ended, as far back as every ending is on record."""
    made, later = calls.rows, requests.rows
    columns = ("start", "pid", "name", *COLUMNS)
    posts = (made["request"] != 0) & (made["role"] != Role.NONE)
    posts &= ~rank.by_name(made["name"], lambda name: name.endswith("_init"))
    rows = join([{name: part[name] for name in columns} for part in (take(made, posts), later)])
    rows["begins"] = np.append(np.ones(int(posts.sum()), bool), later["state"] == RequestState.STARTED)
    rows = take(rows, np.lexsort((rows["start"], rows["request"], rows["pid"])))
    groups = Groups(rows["pid"], rows["request"])
    rows = take(rows, groups.firsts + groups.sizes - 1)
    since = max(requests.whole_from_ns, int(rank.true_pauses[1].max(initial=EARLIEST)))
    rows = take(rows, rows["begins"] & (rows["start"] >= since) & (rows["peer"] != Special.NULL_PROCESS))
    return _operations(rank, take(rows, np.argsort(rows["start"], kind="stable")[-_MOST_PENDING:]))


def _operations(rank: Rank, rows: Columns) -> list[Operation]:
    other_role = np.where(rows["role"] == Role.SEND, Role.RECEIVE, Role.SEND)
    counterparts = scatter(rows["comm"], other_role, np.full(len(other_role), rank.number), rows["tag"])
    fields = (*(rows[name] for name in COLUMNS[:-1]), counterparts)
    return list(map(Operation, rank.reader.names[rows["name"]], *(values.tolist() for values in fields)))


def _note_collectives(rank: Rank, rows: Columns, state: MpiState) -> None:
    by_comm = take(rows, np.lexsort((rows["seq"], rows["comm"])))
    groups = Groups(by_comm["comm"])
    last = take(by_comm, groups.firsts + groups.sizes - 1)
    last = take(last, np.argsort(last["start"], kind="stable")[-_MOST_COLLECTIVES:])
    state.reached = dict(zip(last["comm"].tolist(), last["seq"].tolist(), strict=True))
    latest = take(rows, slice(-_MOST_COLLECTIVES, None))
    for comm, seq, name, root in zip(*(latest[key].tolist() for key in ("comm", "seq", "name", "root")), strict=True):
        state.collectives[comm, seq] = rank.reader.names[name], root


def _note_messages(rows: Columns, state: MpiState) -> None:
    channels, which = np.unique(scatter(rows["comm"], rows["role"], rows["peer"], rows["tag"]), return_inverse=True)
    seqs, used = np.full(len(channels), -1), np.full(len(channels), EARLIEST)
    np.maximum.at(seqs, which, rows["seq"])
    np.maximum.at(used, which, rows["start"])
    kept = np.sort(np.argsort(used, kind="stable")[-_MOST_CHANNELS:])
    state.channels, state.last_messages = channels[kept], seqs[kept]


def _members(rank: Rank, comms: set[int]) -> dict[int, list[range]]:
    members = defaultdict(list)
    for runs in rank.reader.chunks("communicator_members", ["comm", "first", "stride", "count"]):
        runs = take(runs, np.isin(runs["comm"], np.array(sorted(comms), np.uint64)))
        for comm, first, stride, count in zip(*(values.tolist() for values in runs.values()), strict=True):
            step = stride or 1
            members[comm].append(range(first, first + step * (count if stride else 1), step))
    return dict(members)
