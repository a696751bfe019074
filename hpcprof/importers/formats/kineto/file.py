"""One file: its header, which may come after the events, and which process each event belongs to."""

import re
from collections import Counter, defaultdict
from itertools import groupby
from typing import Any

import msgspec

from hpcprof.importers import limits
from hpcprof.importers.formats.kineto.events import Device, Distributed, Event, Signed, decode_args, nanoseconds
from hpcprof.importers.formats.kineto.process import HOST_KINDS, KINDS, Header, ProcessReader
from hpcprof.importers.json_stream.document import Document, open_document
from hpcprof.importers.source import Source
from hpcprof.importers.trace import Trace

_SKIPPED = {
    "python_function": "Python frames",
    "gpu_user_annotation": "repeats of regions on a GPU's timeline",
    "cuda_sync": "repeats of synchronising calls on a GPU's timeline",
    "overhead": "records of the profiler's overhead",
    "Trace": "marks of the profiler's own start and end",
    **dict.fromkeys(("ac2g", "fwdbwd", "async_gpu", "async_cpu_to_gpu", "forward_backward"), "arrows between events"),
}
_HEADER: dict[str, Any] = {
    "distributedInfo": Distributed,
    "deviceProperties": list[Device],
    "baseTimeNanoseconds": Signed | str,
    "host_name": str,
    "cuda_runtime_version": int | str,
    "hip_runtime_version": int | str,
}
_MOST_KINDS = 32
_RANK_IN_PID = re.compile(r"rank[-_ :=]*([0-9]{1,7})(?![0-9])", re.IGNORECASE)


class _Labelled(msgspec.Struct, gc=False):
    rank: Any = None


def read_file(source: Source, trace: Trace) -> None:
    events = _Events(trace)
    given: dict[str, Any] = {}
    with open_document(source, trace) as document:
        if document.peek() == b"[":
            events.read(document)
        else:
            for key in document.members():
                if key == "traceEvents":
                    events.read(document)
                elif key in _HEADER:
                    given[key] = document.value(_HEADER[key] | None)
    events.finish(_header(source, given))


def _header(source: Source, given: dict[str, Any]) -> Header:
    base = given.get("baseTimeNanoseconds")
    if base is not None and not re.fullmatch("[0-9]{1,19}", str(base)):
        raise source.error("baseTimeNanoseconds", f"{str(base)[:40]!r} is not a time")
    versions = {name: given.get(f"{name}_runtime_version") for name in ("cuda", "hip")}
    return Header(
        given.get("distributedInfo") or Distributed(),
        {device.id: device.name for device in given.get("deviceProperties") or []},
        None if base is None else int(base),
        given.get("host_name") or "",
        {name: str(version) for name, version in versions.items() if version},
    )


class _Events:
    """A GPU's events have the device's number as their `pid`, so in a merged file their process must be inferred."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._readers: list[ProcessReader] = []
        self._by_rank: dict[int, ProcessReader] = {}
        self._by_pid: dict[Any, ProcessReader] = {}
        self._current: ProcessReader | None = None
        self._labelled: bool | None = None
        self._interleaved = False
        self._begun: dict[tuple[Any, Any], list[Event]] = defaultdict(list)
        self._unknown: Counter[str] = Counter()

    def read(self, document: Document) -> None:
        for events in document.slices(Event):
            if not {"B", "E"}.isdisjoint([event.ph for event in events]):
                events = self._paired(events)
            if self._labelled is None and (used := [event for event in events if KINDS.get(event.cat)]):
                self._labelled = None not in self._ranks(used[:1]) and None not in self._ranks(used)
            if self._labelled:
                self._deal_by_rank(events)
            else:
                self._deal_by_order(events)

    def finish(self, header: Header) -> None:
        self._trace.skip("ranges that never end", sum(map(len, self._begun.values())))
        for kind, count in self._unknown.items():
            self._trace.skip(kind, count)
        if self._interleaved and sum(reader.uses_device for reader in self._readers) > 1:
            raise self._trace.source.error(
                "traceEvents",
                "the events of several processes are mixed, and nothing says which GPU is whose; "
                "import the files that it was merged from",
            )
        for reader in self._readers:
            reader.finish(header, alone=len(self._readers) == 1)

    def _ranks(self, events: list[Event]) -> list[int | None]:
        """Tools that merge traces put the rank in each event's `args`, or in its `pid`."""
        return [
            args.rank
            if type(args.rank) is int
            else int(found[1])
            if isinstance(event.pid, str) and (found := _RANK_IN_PID.search(event.pid))
            else None
            for event, args in zip(events, decode_args(self._trace.source, events, _Labelled), strict=True)
        ]

    def _deal_by_rank(self, events: list[Event]) -> None:
        by_rank = defaultdict(list)
        for rank, event in zip(self._ranks(events), events, strict=True):
            by_rank[rank].append(event)
        for rank, own in by_rank.items():
            kinds = self._by_kind(own)
            if rank is None:
                self._trace.skip("events of no rank", sum(map(len, kinds.values())))
                continue
            if rank not in self._by_rank:
                self._by_rank[rank] = self._new_reader()
                self._by_rank[rank].process.part.rank = rank
            self._by_rank[rank].add(kinds)

    def _deal_by_order(self, events: list[Event]) -> None:
        """A GPU's event goes with the host's event before it, which is right for traces joined end to end."""
        pids = {event.pid for event in events if event.cat in _HOST_CATEGORIES}
        if all(self._by_pid.get(pid, self) is self._current for pid in pids):
            self._give(events)
            return
        run: list[Event] = []
        for pid, same in groupby(events, lambda event: event.pid if event.cat in _HOST_CATEGORIES else self):
            if pid is not self and self._by_pid.get(pid, self) is not self._current:
                if self._by_pid:  # what comes before the first process is its own
                    self._give(run)
                    run = []
                self._turn_to(pid)
            run += same
        self._give(run)

    def _turn_to(self, pid: Any) -> None:
        known = self._by_pid.get(pid) or self._by_pid.get(str(pid))
        if known:
            self._interleaved |= known is not self._current
        first = self._current if not self._by_pid else None
        self._current = self._by_pid[pid] = self._by_pid[str(pid)] = known or first or self._new_reader()

    def _give(self, events: list[Event]) -> None:
        if kinds := self._by_kind(events):
            self._current = self._current or self._new_reader()
            self._current.add(kinds)

    def _new_reader(self) -> ProcessReader:
        self._readers.append(ProcessReader(self._trace, self._trace.process(len(self._readers))))
        return self._readers[-1]

    def _by_kind(self, events: list[Event]) -> dict[str, list[Event]]:
        by_category = defaultdict(list)
        for event in events:
            by_category[event.cat].append(event)
        kinds: dict[str, list[Event]] = defaultdict(list)
        for category, same in by_category.items():
            if kind := KINDS.get(category):
                kinds[kind] += same
            elif category in _SKIPPED:
                self._trace.skip(_SKIPPED[category], len(same))
            else:
                self._sort_out(same, kinds)
        return kinds

    def _sort_out(self, events: list[Event], kinds: dict[str, list[Event]]) -> None:
        for event in events:
            if event.ph == "M":
                kinds["metadata"].append(event)
            elif event.name == "[memory]":
                kinds["instant"].append(event)
            elif event.name.startswith(("Iteration Start", "Record Window End")):
                self._unknown[_SKIPPED["Trace"]] += 1
            else:
                kind = f"events of the category {event.cat[:40]!r}" if event.cat else "events of no category"
                known = kind in self._unknown or len(self._unknown) < _MOST_KINDS
                self._unknown[kind if known else "events of other categories"] += 1

    def _paired(self, events: list[Event]) -> list[Event]:
        """Makes one event of each beginning and its end."""
        whole = []
        for event in events:
            if event.ph not in ("B", "E"):
                whole.append(event)
                continue
            begun = self._begun[event.pid, event.tid]
            if event.ph == "B":
                if len(begun) == limits.NESTING**2:
                    raise self._trace.source.error(f"thread {event.tid}", f"more than {len(begun):,} open ranges")
                begun.append(msgspec.structs.replace(event, ph="X", ts=event.ts.copy(), args=event.args.copy()))
            elif begun:
                whole.append(begun.pop())
                start, end = nanoseconds([whole[-1].ts, event.ts]).tolist()
                whole[-1].dur = msgspec.Raw(b"%de-3" % (end - start))
            else:
                self._trace.skip("ends of ranges that never began")
        return whole


_HOST_CATEGORIES = {category for category, kind in KINDS.items() if kind in HOST_KINDS}
