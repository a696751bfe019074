"""The records of messages and collectives. Communicators are cut down to the ranks that are exported."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import _otf2

from hpcprof.exporters import messages
from hpcprof.exporters.otf2.definitions import Definitions
from hpcprof.exporters.source import Event, Source
from hpcprof.store.schema import RequestState, Role, Special

_COLLECTIVE = re.compile(r"MPI_I?(\w+?)(_init)?(_c)?")
_NO_ROOT, _ROOT_IS_SELF = 2**32 - 1, 2**32 - 2


@dataclass
class _Communicator:
    number: int
    peers: dict[int, int]  # by world rank: the place in the group to which messages go


class MpiRecords:
    def __init__(self, definitions: Definitions, source: Source, processes: dict[int, int]) -> None:
        self._definitions = definitions
        self._rank = source.rank
        self._processes = processes
        self._known: dict[int, _Communicator | None] = {}
        self._names: dict[int, str] = {}
        self._runs: dict[int, dict[int, tuple[list[range], list[range]]]] = {}  # by `comm` and `pid`; local and remote
        if source.reader.info.mpi_size == 1:  # its peer 0 is itself, whatever other tasks the launcher started
            return
        described = source.reader.read("communicators", ["comm", "name"])
        for comm, name in zip(described["comm"].tolist(), described["name"].tolist(), strict=True):
            self._names[comm] = source.texts[name]
        rows = source.reader.read("communicator_members", ["comm", "pid", "remote", "first", "stride", "count"])
        for comm, pid, remote, first, stride, count in zip(*(values.tolist() for values in rows.values()), strict=True):
            step = stride or 1
            self._runs.setdefault(comm, {}).setdefault(pid, ([], []))[bool(remote)].append(
                range(first, first + step * count, step)
            )

    def begin(self, writer: Any, call: Event) -> None:
        at = writer, None, call.start
        self._write_messages(at, messages.sent(call), _otf2.EvtWriter_MpiSend, _otf2.EvtWriter_MpiIsend)
        started = [row for row in call.requests if row.state == RequestState.STARTED]
        for row in started if call.name.endswith(("_init", "_init_c")) else (call, *started):
            if row.role == Role.RECEIVE and row.request and self._may_receive(row):
                _otf2.EvtWriter_MpiIrecvRequest(*at, row.request)
            elif self._collective(row):
                if row.request:
                    _otf2.EvtWriter_NonBlockingCollectiveRequest(*at, row.request)
                else:
                    _otf2.EvtWriter_MpiCollectiveBegin(*at)

    def end(self, writer: Any, call: Event) -> None:
        at = writer, None, call.end
        self._write_messages(at, messages.received(call), _otf2.EvtWriter_MpiRecv, _otf2.EvtWriter_MpiIrecv)
        for row in call.requests:
            if row.state == RequestState.CANCELLED:
                _otf2.EvtWriter_MpiRequestCancelled(*at, row.request)
            elif row.state == RequestState.STARTED or row.unfinished or not row.request:
                continue
            elif row.role == Role.SEND and messages.is_identified(row) and self._envelope(row):
                _otf2.EvtWriter_MpiIsendComplete(*at, row.request)
            elif collective := self._collective(row):
                _otf2.EvtWriter_NonBlockingCollectiveComplete(*at, *collective, row.request)
        if not call.request and (collective := self._collective(call)):
            _otf2.EvtWriter_MpiCollectiveEnd(*at, *collective)

    def _write_messages(self, at: tuple[Any, None, int], rows: Iterable[Event], blocking: Any, requested: Any) -> None:
        for row in rows:
            if envelope := self._envelope(row):
                if row.request:
                    requested(*at, *envelope, row.request)
                else:
                    blocking(*at, *envelope)

    def _envelope(self, row: Event) -> tuple[int, int, int, int] | None:
        comm = self._communicator(row.comm)
        if not comm or row.peer not in comm.peers:
            return None
        return comm.peers[row.peer], comm.number, max(row.tag, 0), max(row.bytes, 0)

    def _may_receive(self, row: Event) -> bool:
        comm = self._communicator(row.comm)
        return bool(comm and (row.peer == Special.ANY or row.peer in comm.peers))

    def _collective(self, row: Event) -> tuple[Any, int, int, int, int] | None:
        if not Role.ALL_TO_ALL <= row.role <= Role.LOOSE or (operation := _operation(row.name)) is None:
            return None
        if not (comm := self._communicator(row.comm)):
            return None
        root = comm.peers.get(row.root, _ROOT_IS_SELF if row.root == self._rank else _NO_ROOT)
        size = max(row.bytes, 0)
        sent, received = (0, size) if row.role == Role.FROM_ROOT and row.root != self._rank else (size, 0)
        return operation, comm.number, root, sent, received

    def _communicator(self, comm: int) -> _Communicator | None:
        if comm not in self._known:
            self._known[comm] = self._define(comm) if comm in self._runs else None
        return self._known[comm]

    def _define(self, comm: int) -> _Communicator | None:
        local, remote = next(iter(self._runs[comm].values()))
        sides = [
            list(dict.fromkeys(rank for run in runs for rank in run if rank in self._processes))
            for runs in ((local, remote) if remote else (local,))
        ]
        if not all(sides):
            return None
        groups = ([self._processes[rank] for rank in side] for side in sides)
        number = self._definitions.communicator(comm, self._names.get(comm, ""), *groups)
        return _Communicator(number, {rank: place for place, rank in enumerate(sides[-1])})


@lru_cache(1024)
def _operation(call: str) -> Any:
    """None for those that OTF2 has no name for, such as the neighbourhood collectives."""
    found = _COLLECTIVE.fullmatch(call)
    return getattr(_otf2, f"COLLECTIVE_OP_{found[1].upper()}", None) if found else None
