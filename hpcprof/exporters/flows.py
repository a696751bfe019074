"""The arrows between events. Both ends work out an arrow's id from what they know, so no rank needs another's data."""

from collections import OrderedDict

from hpcprof.exporters import messages
from hpcprof.exporters.source import DEVICE_WORK, Event, Source
from hpcprof.reduce import names
from hpcprof.store.schema import TABLES, Role

_LAUNCH, _MESSAGE, _DEVICE_MESSAGE = range(3)
_MOST_WAITING_GROUPS = 1 << 16  # calls that were captured in a graph never get a kernel
_CALLS = frozenset(name for name, table in TABLES.items() if table.has("waits"))


def _id(*parts: int) -> int:
    return hash(parts) % 2**64 or 1  # that of integers is the same in every process


class Flows:
    """Takes a rank's events in order of start: `leaving` at each one's beginning, and the others at its end."""

    def __init__(self, source: Source) -> None:
        self._rank = source.rank
        self._has_peers = source.reader.info.mpi_size != 1
        self._groups: OrderedDict[tuple[int, int], list[Event]] = OrderedDict()

    def leaving(self, event: Event) -> list[int]:
        if event.table == "mpi_api" and self._has_peers:
            return [_id(_MESSAGE, m.comm, self._rank, m.peer, m.tag, m.seq, m.bytes) for m in messages.sent(event)]
        if event.table in _CALLS and event.correlation and names.launches_work(event.name):
            return [_id(_LAUNCH, self._rank, event.pid, event.correlation)]
        if event.table == "rccl_api" and event.role in (Role.SEND, Role.RECEIVE) and messages.is_identified(event):
            self._groups.setdefault((event.pid, event.correlation), []).append(event)
            if len(self._groups) > _MOST_WAITING_GROUPS:
                self._groups.popitem(last=False)
        elif event.table == "kernel_dispatch":  # an RCCL or NCCL message goes from kernel to kernel
            communicates = event.collective and names.is_communication_kernel(event.name)
            event.calls = self._groups.pop((event.pid, event.collective), []) if communicates else []
            sends = (call for call in event.calls if call.role == Role.SEND)
            return [_id(_DEVICE_MESSAGE, m.comm, m.comm_rank, m.peer, m.seq, m.bytes) for m in sends]
        return []

    def received(self, event: Event) -> list[int]:
        if event.table == "mpi_api" and self._has_peers:
            return [_id(_MESSAGE, m.comm, m.peer, self._rank, m.tag, m.seq, m.bytes) for m in messages.received(event)]
        receives = (call for call in getattr(event, "calls", ()) if call.role == Role.RECEIVE)
        return [_id(_DEVICE_MESSAGE, m.comm, m.peer, m.comm_rank, m.seq, m.bytes) for m in receives]

    def launched(self, event: Event) -> list[int]:
        is_work = event.table in DEVICE_WORK and event.correlation
        return [_id(_LAUNCH, self._rank, event.pid, event.correlation)] if is_work else []
