"""rocprofv3's CSV files: one for each kind of record, known by its header."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from hpcprof.errors import TraceError
from hpcprof.importers.formats.rocprofv3.csv_family import Family
from hpcprof.importers.formats.rocprofv3.csv_text import Batch, Table, find_header, key
from hpcprof.importers.formats.rocprofv3.events import COUNTERS, PC_SAMPLES, SCRATCH, Events, distinct, table_of
from hpcprof.importers.source import Source
from hpcprof.importers.trace import Trace
from hpcprof.store.codec import Columns, take

NAME = "rocprofv3 CSV"

_COMMON = {"start": "Start_Timestamp", "end": "End_Timestamp", "tid": "Thread_Id", "correlation": "Correlation_Id"}


def _common(batch: Batch) -> Columns:
    return {column: batch.numbers(title) for column, title in _COMMON.items()}


def _calls(events: Events, batch: Batch) -> None:
    events.calls(_common(batch), batch.words("Domain"), batch.words("Function"), detached=False)


def _kernels(events: Events, batch: Batch) -> None:
    rows = {**_common(batch), "stream": batch.numbers("Queue_Id")}
    for axis in "xyz":
        rows[f"grid_{axis}"] = batch.numbers(f"Grid_Size_{axis.upper()}")
        rows[f"block_{axis}"] = batch.numbers(f"Workgroup_Size_{axis.upper()}")
    events.kernels(rows, batch.words("Kernel_Name"), batch.words("Agent_Id"))


def _copies(events: Events, batch: Batch) -> None:
    events.copies(_common(batch), *map(batch.words, ("Direction", "Source_Agent_Id", "Destination_Agent_Id")))


def _allocations(events: Events, batch: Batch) -> None:
    address = batch.numbers("Address") | batch.numbers("Starting_Address")
    rows = {**_common(batch), "address": address, "bytes": batch.numbers("Allocation_Size")}
    events.allocations(rows, batch.words("Operation"), batch.words("Agent_Id"))


class _Kind(NamedTuple):
    known_by: str
    read: Callable[[Events, Batch], None] | None = None
    skipped_as: str = ""


_KINDS = (
    _Kind("countername countervalue", skipped_as=COUNTERS),
    _Kind("name calls totaldurationns stddev", skipped_as="rows of rocprofv3's own statistics"),
    _Kind("sampletimestamp execmask", skipped_as=PC_SAMPLES),
    _Kind("operation allocflags", skipped_as=SCRATCH),
    _Kind("nodeid agenttype"),  # the other files read it
    _Kind("kernelname agentid", _kernels),
    _Kind("domain function threadid", _calls),
    _Kind("direction sourceagentid", _copies),
    _Kind("operation allocationsize", _allocations),
)


def _kind(keys: list[str]) -> _Kind | None:
    return next((kind for kind in _KINDS if set(keys).issuperset(kind.known_by.split())), None)


def recognises(source: Source) -> bool:
    return find_header(source, _kind) is not None


def read(source: Source, trace: Trace) -> None:
    header = find_header(source, _kind)
    if not header or not (kind := _kind(header.keys)):
        return
    batches = Table(source, trace, header).batches()
    if not kind.read:
        trace.skip(kind.skipped_as, sum(map(len, batches)) if kind.skipped_as else 0)
        return
    for title in ("Start_Timestamp", "End_Timestamp"):
        if (count := header.keys.count(key(title))) != 1:
            raise source.error(f"line {header.line}", f"the header has {count or 'no'} columns named {title}")
    if kind.read is _copies:
        trace.warn("this format has no sizes of copies; rocprofv3's JSON and rocpd do")
    processes = _Processes(source, trace)
    for batch in batches:
        for events, own in processes.split(_records(batch, trace)):
            kind.read(events, own)
    processes.finish()


def _records(batch: Batch, trace: Trace) -> Batch:
    """Without the rows that someone has added. A record's Kind or Domain is like KERNEL_DISPATCH or HIP_RUNTIME_API."""
    labels, label = distinct(batch.texts("Kind" if any(batch.texts("Kind")) else "Domain"))
    kept = np.array(["_" in text or text.strip() == "OMPT" for text in labels])[label]
    if kept.all() or labels == [""]:
        return batch
    trace.skip("rows that are not records, such as totals", int((~kept).sum()))
    return batch.where(kept)


class _Processes:
    def __init__(self, source: Source, trace: Trace) -> None:
        self._trace = trace
        self._family = Family(source)
        self._events: dict[int, Events] = {}

    def split(self, batch: Batch, add: bool = True) -> Iterator[tuple[Events, Batch]]:
        owners, owner = distinct(list(zip(batch.words("Guid"), batch.numbers("Process_Id").tolist(), strict=True)))
        for place, (guid, pid) in enumerate(owners):
            pid = self._family.pid_of(guid, pid) if guid else pid or self._family.pid
            if add and pid not in self._events:
                events = self._events[pid] = Events(self._trace, pid, partial(self._family.gpu_of, guid))
                part = events.process.part
                part.family, part.host = self._family.name or "rocprofv3", self._family.host
                part.clock = guid and f"that of process {guid}"  # one file may hold several nodes
            if pid in self._events:
                yield self._events[pid], batch if len(owners) == 1 else batch.where(owner == place)

    def finish(self) -> None:
        tying = any(events.collectives.has_kernels for events in self._events.values())
        if tying and any(next(self._family.calls(api), None) for api in ("rccl_api", "regions")):
            with contextlib.suppress(TraceError):  # told when that file is imported
                for api in ("rccl_api", "hip_api", "hsa_api", "regions"):
                    for batch in self._family.calls(api):
                        for events, own in self.split(batch, add=False):
                            _note_calls(events, own)
        for events in self._events.values():
            events.finish(write_calls=not tying)


def _note_calls(events: Events, batch: Batch) -> None:
    rows = _common(batch)
    kinds, kind = distinct(list(zip(batch.words("Domain"), batch.words("Function"), strict=True)))
    tables = np.array([table_of(*pair) for pair in kinds])
    for table in np.unique(tables).tolist():
        chosen = (tables == table)[kind] & (rows["start"] > 0)
        events.collectives.note_calls(table, take(rows, chosen), [name for _, name in kinds], kind[chosen])
