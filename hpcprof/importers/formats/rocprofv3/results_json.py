"""rocprofv3's JSON: for each process its tables of names, and then its records, which refer to those by number."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np

from hpcprof.importers.formats.rocprofv3.events import (
    COUNTERS,
    DETACHED_RANGES,
    PC_SAMPLES,
    SCRATCH,
    Events,
    Gpu,
    Node,
    bus_id,
    free_pid,
)
from hpcprof.importers.json_stream import text
from hpcprof.importers.json_stream.document import Document, open_document
from hpcprof.importers.source import Source
from hpcprof.importers.trace import Trace
from hpcprof.store.codec import Array, Columns

NAME = "rocprofv3 JSON"

Number = Annotated[int, msgspec.Meta(ge=0)]

_ROOT = "rocprofiler-sdk-tool"
_TABLES = {"metadata", "agents", "strings", "kernel_symbols"}
_CALLS = ("hip_api", "hsa_api", "marker_api", "rccl_api", "rocdecode_api", "rocjpeg_api")
_SKIPPED = {
    "scratch_memory": SCRATCH,
    "counter_collection": COUNTERS,
    "pc_sample_host_trap": PC_SAMPLES,
    "pc_sample_stochastic": PC_SAMPLES,
}
_GPU = 2


class _Handle(msgspec.Struct, frozen=True, gc=False):
    handle: Number


class _Correlation(msgspec.Struct, frozen=True, gc=False):
    internal: Number = 0


class _Size(msgspec.Struct, gc=False):
    x: Number
    y: Number
    z: Number


class _Record(msgspec.Struct, kw_only=True, gc=False):
    kind: int
    operation: int
    start_timestamp: Number
    end_timestamp: Number
    thread_id: Number = 0
    correlation_id: _Correlation = _Correlation()


class _Dispatch(msgspec.Struct, gc=False):
    agent_id: _Handle
    queue_id: _Handle
    kernel_id: int
    workgroup_size: _Size
    grid_size: _Size


class _Kernel(_Record, kw_only=True, gc=False):
    dispatch_info: _Dispatch


class _Copy(_Record, kw_only=True, gc=False):
    src_agent_id: _Handle
    dst_agent_id: _Handle
    bytes: Number = 0


class _Allocation(_Record, kw_only=True, gc=False):
    agent_id: _Handle
    allocation_size: Number
    address: Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{1,16}\Z")] | Number | _Handle = 0
    starting_address: Number = 0


class _NodeInfo(msgspec.Struct, frozen=True):
    hostname: str = ""
    machine_id: str = ""
    version: str = ""


class _Metadata(msgspec.Struct):
    pid: int = 0
    command: list[str] = []
    node: _NodeInfo = _NodeInfo()


class _Agent(msgspec.Struct):
    id: _Handle
    type: int
    logical_node_type_id: int | None = None
    name: str = ""
    product_name: str = ""
    domain: int = 0
    location_id: int = 0


class _Domain(msgspec.Struct):
    kind: str
    operations: list[str]


class _Message(msgspec.Struct, gc=False):
    key: int
    value: str


class _Symbol(msgspec.Struct, gc=False):
    kernel_id: int
    kernel_name: str


def recognises(source: Source) -> bool:
    return re.match(rb'\{\s*"%b"' % _ROOT.encode(), text.head(source)) is not None


def identity(source: Source) -> tuple[int, str] | None:
    """The id and the host of the first process."""
    head = text.head(source).decode(errors="replace")
    pid, host = re.search(r'"pid":\s*([0-9]{1,9})', head), re.search(r'"hostname":\s*"([^"]*)"', head)
    return (int(pid[1]), host[1] if host else "") if pid and recognises(source) else None


def read(source: Source, trace: Trace) -> None:
    processes: list[_Process] = []
    taken: set[int] = set()

    def first_pass(document: Document, index: int) -> None:
        processes.append(_Process(trace, taken))
        processes[-1].read_all(document)

    _walk(source, trace, first_pass)
    # A tool that sorts keys puts the records before their names.
    if any(process.passed_records for process in processes):
        _walk(source, trace, lambda document, index: processes[index].read_passed(document))
    for process in processes:
        process.finish()


def _walk(source: Source, trace: Trace, visit: Callable[[Document, int], None]) -> None:
    index = 0
    with open_document(source, trace) as document:
        for key in document.members():
            for _ in document.elements() if key == _ROOT else ():
                visit(document, index)
                index += 1


class _Process:
    def __init__(self, trace: Trace, taken: set[int]) -> None:
        self.passed_records = False
        self._trace = trace
        self._taken = taken
        self._metadata = _Metadata()
        self._gpus: dict[int, Gpu] = {}
        self._operations: dict[tuple[int, int], tuple[str, str]] = {}
        self._messages: dict[int, str] = {}
        self._symbols: dict[int, str] = {}
        self._events: Events | None = None

    def read_all(self, document: Document) -> None:
        missing = set(_TABLES)
        for key in document.members():
            missing.discard(key)
            if key == "metadata":
                self._metadata = document.value(_Metadata)
            elif key == "agents":
                self._read_agents(agent for some in document.slices(_Agent) for agent in some)
            elif key == "strings":
                self._read_strings(document)
            elif key == "kernel_symbols":
                self._symbols = {s.kernel_id: s.kernel_name for some in document.slices(_Symbol) for s in some}
            elif key == "callback_records":
                for kind in document.members():
                    self._skip(document, kind)
            elif key == "buffer_records" and missing:
                self.passed_records = True
            elif key == "buffer_records":
                self._read_records(document)

    def read_passed(self, document: Document) -> None:
        for key in document.members():
            if key == "buffer_records" and self.passed_records:
                self._read_records(document)

    def finish(self) -> None:
        if self._events:
            self._events.finish()

    def _read_agents(self, agents: Iterable[_Agent]) -> None:
        for place, agent in enumerate(agent for agent in agents if agent.type == _GPU):
            number = place if agent.logical_node_type_id is None else agent.logical_node_type_id
            name = agent.product_name or agent.name
            self._gpus[agent.id.handle] = Gpu(number, name, bus_id(agent.domain, agent.location_id))

    def _read_strings(self, document: Document) -> None:
        for key in document.members():
            if key == "buffer_records":
                for kind, domain in enumerate(domain for some in document.slices(_Domain) for domain in some):
                    self._operations |= {(kind, n): (domain.kind, name) for n, name in enumerate(domain.operations)}
            elif key == "marker_api":
                self._messages = {m.key: sys.intern(m.value) for some in document.slices(_Message) for m in some}

    def _skip(self, document: Document, kind: str) -> None:
        for records in document.slices(msgspec.Raw) if document.peek() == b"[" else ():
            self._trace.skip(_SKIPPED.get(kind, f"{kind[:40]} records"), len(records))

    def _read_records(self, document: Document) -> None:
        if not self._events:
            self._events = Events(self._trace, free_pid(self._metadata.pid, self._taken), self._gpus.get)
            part, node = self._events.process.part, Node(*msgspec.structs.astuple(self._metadata.node))
            part.host, part.clock, part.command = node.host, node.clock, self._metadata.command
        readers: dict[str, tuple[type[_Record], Callable[[Events, list[Any]], None]]] = {
            "kernel_dispatch": (_Kernel, self._kernels),
            "memory_copy": (_Copy, self._copies),
            "memory_allocation": (_Allocation, self._allocations),
            **dict.fromkeys(_CALLS, (_Record, self._calls)),
        }
        for key in document.members():
            if key not in readers:
                self._skip(document, key)
                continue
            kind, reader = readers[key]
            for records in filter(None, document.slices(kind)):
                try:
                    reader(self._events, records)
                except OverflowError:
                    raise document.error(f"a number in the {key} records before this place is too large") from None

    def _named(self, records: Sequence[_Record]) -> list[tuple[str, str]]:
        return [self._operations.get((record.kind, record.operation), ("", "")) for record in records]

    def _kernels(self, events: Events, records: list[_Kernel]) -> None:
        infos = [record.dispatch_info for record in records]
        rows = {**_common(records), "stream": _column(infos, "queue_id.handle", np.uint64)}
        for axis in "xyz":
            rows[f"grid_{axis}"] = _column(infos, f"grid_size.{axis}")
            rows[f"block_{axis}"] = _column(infos, f"workgroup_size.{axis}")
        symbols = [self._symbols.get(info.kernel_id, "") for info in infos]
        events.kernels(rows, symbols, [info.agent_id.handle for info in infos])

    def _calls(self, events: Events, records: list[_Record]) -> None:
        domains, operations = zip(*self._named(records), strict=True)
        names = [
            self._messages.get(record.correlation_id.internal, name) if domain.startswith("MARKER_CORE") else name
            for record, domain, name in zip(records, domains, operations, strict=True)
        ]
        events.calls(_common(records), domains, names, np.array([name in DETACHED_RANGES for name in operations]))

    def _copies(self, events: Events, records: list[_Copy]) -> None:
        events.copies(
            {**_common(records), "bytes": _column(records, "bytes")},
            [name for _, name in self._named(records)],
            [record.src_agent_id.handle for record in records],
            [record.dst_agent_id.handle for record in records],
        )

    def _allocations(self, events: Events, records: list[_Allocation]) -> None:
        address = np.array([_address(record) for record in records], np.uint64)
        rows = {**_common(records), "address": address, "bytes": _column(records, "allocation_size")}
        events.allocations(rows, [name for _, name in self._named(records)], [r.agent_id.handle for r in records])


def _address(record: _Allocation) -> int:
    address = record.address or record.starting_address
    return int(address, 16) if isinstance(address, str) else address if isinstance(address, int) else address.handle


def _column(records: Sequence[object], field: str, dtype: type = np.int64) -> Array:
    return np.fromiter(map(attrgetter(field), records), dtype, len(records))


def _common(records: Sequence[_Record]) -> Columns:
    return {
        # As unsigned, so that one impossible time is left out and does not end the import.
        "start": _column(records, "start_timestamp", np.uint64).view(np.int64),
        "end": _column(records, "end_timestamp", np.uint64).view(np.int64),
        "tid": _column(records, "thread_id"),
        "correlation": _column(records, "correlation_id.internal"),
    }
