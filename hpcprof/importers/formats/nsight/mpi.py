"""The MPI_* tables. A call is numbered for matching only where the trace shows every earlier one of its channel."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpcprof.importers.formats.nsight.mpi_communicators import Communicator, Communicators, Described
from hpcprof.importers.formats.nsight.nvtx import Names
from hpcprof.importers.formats.nsight.session import NULL, Export, pid_of
from hpcprof.importers.trace import Process
from hpcprof.store.codec import Array
from hpcprof.store.schema import RequestState, Role, Special

_TABLES = ("P2P", "COLLECTIVES", "START_WAIT", "OTHER")
_RANK_AS_THREAD_NAME = re.compile(r"MPI Rank ([0-9]{1,7})")
_MPICH_WORLD, _MPICH_NULL_PROCESS = 0x44000000, -1
_BLOCKING_ROLES = {
    **dict.fromkeys(("send", "bsend", "ssend", "rsend"), Role.SEND),
    "recv": Role.RECEIVE,
    **dict.fromkeys(("barrier", "allreduce", "allgather", "alltoall", "reduce_scatter_block"), Role.ALL_TO_ALL),
    **dict.fromkeys(("bcast", "scatter", "scatterv"), Role.FROM_ROOT),
    **dict.fromkeys(("reduce", "gather"), Role.TO_ROOT),
    **dict.fromkeys(("scan", "exscan"), Role.PREFIX),
    **dict.fromkeys(("gatherv", "allgatherv", "alltoallv", "alltoallw", "reduce_scatter"), Role.LOOSE),
}
_REQUEST_ROLES = {form.format(name): role for name, role in _BLOCKING_ROLES.items() for form in ("i{}", "{}_init")}
_MESSAGES = (Role.SEND, Role.RECEIVE)
_ROOTED = (Role.FROM_ROOT, Role.TO_ROOT)


class _Row(NamedTuple):
    """A call has several where it has several requests, or both sends and receives."""

    start: int
    tid: int
    end: int
    unfinished: int
    textId: int
    commHandle: int
    commUid: int
    tag: int
    remoteRank: int
    rootRank: int
    size: int
    recvSize: int
    requestHandle: int


@dataclass
class _Operation:
    name: str
    role: int = Role.NONE
    bytes: int = 0
    comm: int = 0
    seq: int = Special.NONE
    peer: int = Special.NONE
    root: int = Special.NONE
    tag: int = Special.NONE
    request: int = 0


def find_ranks(export: Export, names: Names) -> None:
    export.workers.update(pid for (pid, _), domain in names.domains.items() if domain == "MPI")
    named = export.database.rows("ThreadNames", {"globalTid": 0, "nameId": 0})
    for thread, name in (*names.threads.items(), *((thread, export.strings.get(n, "")) for thread, n in named)):
        if found := _RANK_AS_THREAD_NAME.fullmatch(name):
            export.ranks[pid_of(thread)] = int(found[1])
    for thread, rank in export.database.rows("MPI_RANKS", {"globalTid": 0, "rank": -1}):
        if rank >= 0:
            export.ranks[pid_of(thread)] = rank


def read(export: Export) -> None:
    blocks: dict[Process, list[Array]] = defaultdict(list)
    for table in _TABLES:
        wanted = dict.fromkeys(_Row._fields[4:], NULL)
        for process, batch in export.events(f"MPI_{table}_EVENTS", "globalTid", wanted, ("textId",)):
            for name in ("tag", "remoteRank", "rootRank"):  # an int of MPI's, whether or not it was stored signed
                batch[name] = np.where(batch[name] == NULL, -(1 << 31), batch[name].astype(np.int32))
            blocks[process].append(np.stack([batch[name] for name in _Row._fields], axis=1))
    described = Described(export)
    while blocks:
        process, found = blocks.popitem()
        _Replay(export, process, described, np.concatenate(found)).run()


def _verb(name: str) -> str:
    return name.removeprefix("MPI_").removesuffix("_c").lower()


class _Replay:
    """Goes through one process's calls in their order, and numbers them as the MPI probe would have."""

    def __init__(self, export: Export, process: Process, described: Described, table: Array) -> None:
        self._export = export
        self._process = process
        self._table = table
        self._communicators = Communicators(described, process, export.ranks.get(process.part.pid, -1))
        self._counts: Counter[tuple[int, ...]] = Counter()
        self._unsure: set[tuple[int, int, int, int]] = set()  # role, communicator, peer or ANY, and tag or ANY
        self._requests = itertools.count(1)
        self._active: dict[int, tuple[_Operation, int]] = {}  # by handle, with the time of posting
        self._persistent: dict[int, _Operation] = {}

        column = dict(zip(_Row._fields, table.T, strict=True))
        self._order = np.lexsort((column["tid"], column["start"]))
        self._names = {number: export.text(number) for number in np.unique(column["textId"]).tolist()}

        def calls(*verbs: str) -> Array:
            return np.isin(column["textId"], [number for number, name in self._names.items() if _verb(name) in verbs])

        self._from_start = bool((column["start"][calls("init", "init_thread")] >= export.start_ns).any())
        self._hidden_receives = bool(calls("mrecv", "imrecv").any())  # the probes that took the messages are not traced
        # The libraries' values for MPI_PROC_NULL and MPI_ANY_SOURCE differ, but only the first can be sent to.
        targets = column["remoteRank"][calls("send", "isend", "ssend", "issend", "send_init")]
        self._null_peers = set(targets[targets < 0].tolist()) - {-(1 << 31)}
        if (column["commHandle"] == _MPICH_WORLD).any():
            self._null_peers.add(_MPICH_NULL_PROCESS)

    def run(self) -> None:
        for _, group in itertools.groupby(self._rows(), lambda row: (row.start, row.tid, row.textId)):
            rows = list(group)
            call = max(rows, key=lambda row: row.end)
            operation = _Operation(self._names[call.textId])
            verb = _verb(operation.name)
            if verb in _BLOCKING_ROLES or verb in _REQUEST_ROLES:
                self._operate(call, verb, operation)
            elif "sendrecv" in verb:
                self._exchange(call, rows, operation)
            elif verb in ("start", "startall"):
                self._start(call, rows)
            # Of the requests that MPI_Waitany and MPI_Waitsome list, nothing says which were completed.
            elif verb in ("wait", "waitall") or (verb in ("waitany", "waitsome") and len(rows) == 1):
                self._complete(call, rows)
            self._write("mpi_api", call, operation)

    def _rows(self) -> Iterator[_Row]:
        for index in np.array_split(self._order, len(self._order) // 16384 + 1):
            yield from map(_Row._make, self._table[index].tolist())

    def _write(self, table: str, call: _Row, operation: _Operation, **more: int) -> None:
        self._process.row(
            table, start=call.start, end=call.end, tid=call.tid, unfinished=call.unfinished, **vars(operation), **more
        )

    def _operate(self, call: _Row, verb: str, operation: _Operation) -> None:
        communicator = self._communicators.at(call.start, call.commHandle, call.commUid)
        operation.role = _BLOCKING_ROLES.get(verb) or _REQUEST_ROLES[verb]
        operation.comm, operation.bytes = communicator.id, max(call.size if call.size > 0 else call.recvSize, 0)
        if operation.role in _MESSAGES:
            operation.peer, operation.tag = self._address(call, communicator)
        elif operation.role in _ROOTED:
            operation.root = communicator.root(call.rootRank)
        if verb in _REQUEST_ROLES:
            operation.request = next(self._requests)
            self._persistent.pop(call.requestHandle, None)
        if verb.endswith("_init"):
            self._persistent[call.requestHandle] = replace(operation)
            operation.role = Role.NONE
            return
        self._number(operation)
        if verb in _REQUEST_ROLES and call.requestHandle != NULL:
            self._active[call.requestHandle] = operation, call.start

    def _address(self, row: _Row, communicator: Communicator) -> tuple[int, int]:
        tag = row.tag if row.tag >= 0 else Special.ANY
        if row.remoteRank in self._null_peers:
            return Special.NULL_PROCESS, tag
        return communicator.peer(row.remoteRank) if row.remoteRank >= 0 else Special.ANY, tag

    def _exchange(self, call: _Row, rows: list[_Row], operation: _Operation) -> None:
        """Nothing says which row of MPI_Sendrecv is the send. That does not matter where the two have one address."""
        communicator = self._communicators.at(call.start, call.commHandle, call.commUid)
        operation.comm = communicator.id
        addresses = {self._address(row, communicator) for row in rows}
        if len(rows) == 2 and len(addresses) == 1 and _verb(operation.name).startswith("sendrecv"):
            operation.role, operation.bytes = Role.SEND, max(min(row.size for row in rows), 0)
            ((operation.peer, operation.tag),) = addresses
            received = replace(operation, role=Role.RECEIVE)
            self._number(operation)
            self._number(received)
            self._write("mpi_requests", call, received, state=RequestState.COMPLETED, posted=call.start)
            return
        self._doubt("the trace does not say which half of an MPI_Sendrecv is the send")
        for role, address in itertools.product(_MESSAGES, addresses if len(rows) == 2 else [(Special.ANY,) * 2]):
            self._unsure.add((role, communicator.id, address[0], address[1]))

    def _start(self, call: _Row, rows: list[_Row]) -> None:
        for row in rows:
            if row.requestHandle in self._persistent:
                operation = replace(self._persistent[row.requestHandle])
                self._number(operation)
                self._active[row.requestHandle] = operation, call.start
                self._write("mpi_requests", call, operation, state=RequestState.STARTED, posted=call.start)

    def _complete(self, call: _Row, rows: list[_Row]) -> None:
        for row in rows:
            if row.requestHandle in self._active:
                operation, posted = self._active.pop(row.requestHandle)
                self._write("mpi_requests", call, operation, state=RequestState.COMPLETED, posted=posted)

    def _number(self, operation: _Operation) -> None:
        role, comm, peer, tag = operation.role, operation.comm, operation.peer, operation.tag
        if peer == Special.NULL_PROCESS:
            return
        channel = (role, comm, peer, tag) if role in _MESSAGES else (comm,)
        seq = self._counts[channel]
        self._counts[channel] += 1
        if Special.ANY in (peer, tag):
            self._unsure.add((role, comm, peer, tag))
            self._doubt("the trace does not say which message a wildcard received")
        if not self._from_start:
            self._doubt("the trace begins after MPI_Init")
        elif self._export.database.lacks_rows:
            self._doubt("rows are missing")
        elif not comm:
            self._doubt("the trace does not describe their communicator")
        elif role == Role.RECEIVE and self._hidden_receives:
            self._doubt("the trace does not say which message an MPI_Mrecv received")
        elif (role in _MESSAGES and peer == Special.NONE) or (role in _ROOTED and operation.root == Special.NONE):
            self._doubt("the file does not list the members of their communicator")
        elif not self._unsure or self._unsure.isdisjoint(
            (role, comm, *address) for address in itertools.product((peer, Special.ANY), (tag, Special.ANY))
        ):
            operation.seq = seq

    def _doubt(self, cause: str) -> None:
        self._export.trace.warn(f"some MPI calls are not matched across ranks, because {cause}")
