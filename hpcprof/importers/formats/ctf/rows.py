"""Writes one process's rows. Both kinds of trace describe device work mostly through the call that asked for it."""

from collections import OrderedDict, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from hpcprof.importers.formats.ctf.streams import Fields, Streams
from hpcprof.importers.formats.rocprofv3.events import kernel_name
from hpcprof.importers.runtime_calls import waits
from hpcprof.importers.trace import Trace
from hpcprof.store.schema import CATEGORIES, TABLES, Direction, MarkerKind, MarkerSource, Scope

_T = TypeVar("_T", int, str)
_MOST_REQUESTS = 1 << 18  # far more than a device's queues hold
_VERSIONS = {"rocprofiler_version": "rocprofiler", "roc_tracer_version": "roctracer", "rocm_version": "rocm"}


class FieldError(Exception):
    """An event lacks a field that ROCm's schema gives it."""


def field(fields: Fields, name: str, kind: type[_T], default: _T | None = None) -> _T:
    value = fields.get(name, default)
    if not isinstance(value, kind):
        raise FieldError(f"it has no {'number' if kind is int else 'text'} named {name}")
    return value


@dataclass
class Request:
    """What a call asked a device to do."""

    kernel: str = ""
    grid: tuple[int, ...] = (0, 0, 0)
    block: tuple[int, ...] = (0, 0, 0)
    direction: Direction | None = None  # of a copy or a fill
    bytes: int = 0
    label: str = ""  # of a copy


def exported_copy(name: str, fields: Fields) -> Request:
    """From the fields that `hpcprof export` adds to ROCm's."""
    direction = next((way for way in Direction if way == field(fields, "direction", int)), Direction.UNKNOWN)
    return Request(direction=direction, bytes=field(fields, "bytes", int), label=name)


class Rows:
    def __init__(self, trace: Trace, pid: int) -> None:
        self._trace = trace
        self._process = trace.process(pid)
        self._requests: OrderedDict[tuple[str, int], Request] = OrderedDict()
        self._devices: set[int] = set()
        self._pushed: dict[int, list[tuple[int, str]]] = defaultdict(list)
        self._started: dict[int, tuple[int, str, int]] = {}

    def call(self, table: str, name: str, start: int, end: int, tid: int, correlation: int, **more: int) -> None:
        """`hpcprof export` writes the calls of every interface, with their names and times alone."""
        if table not in CATEGORIES:
            return self._trace.skip("calls that an export added for Trace Compass")
        if TABLES[table].has("waits"):
            more |= {"correlation": correlation, "waits": waits(name)}
        return self._process.row(table, start=start, end=end, name=name, tid=tid, **more)

    def expect(self, api: str, correlation: int, request: Request) -> None:
        self._requests[api, correlation] = request
        if len(self._requests) > _MOST_REQUESTS:
            self._requests.popitem(last=False)

    def request(self, api: str, correlation: int) -> Request:
        return self._requests.get((api, correlation)) or Request()

    def work(self, request: Request, start: int, end: int, device: int, queue: int, correlation: int) -> None:
        self._devices.add(device)
        values: dict[str, Any] = {"start": start, "end": end, "device": device, "stream": queue}
        if request.kernel:
            for part, sizes in (("grid", request.grid), ("block", request.block)):
                values |= {f"{part}_{axis}": size for axis, size in zip("xyz", sizes, strict=True)}
            self._process.row("kernel_dispatch", **values, correlation=correlation, name=kernel_name(request.kernel))
        elif request.direction is not None:
            name = request.label or ("fill" if request.direction == Direction.FILL else "copy")
            values |= {"name": name, "bytes": request.bytes}
            self._process.row("memory_copy", **values, correlation=correlation, direction=request.direction)
            request.bytes = 0  # a call that takes several operations has its size once
        else:
            self._trace.skip("barriers, and device operations of no known kind")

    def mark(self, time: int, tid: int, name: str) -> None:
        self._marker(time, time, name, tid, kind=MarkerKind.MARK)

    def push(self, time: int, tid: int, name: str) -> None:
        self._pushed[tid].append((time, name))

    def pop(self, time: int, tid: int) -> None:
        if not self._pushed[tid]:
            return self._trace.skip("ends of ranges that have no beginning")
        start, name = self._pushed[tid].pop()
        return self._marker(start, time, name, tid)

    def start(self, time: int, tid: int, name: str, number: int) -> None:
        self._started[number] = time, name, tid

    def stop(self, time: int, number: int) -> None:
        if number not in self._started:
            return self._trace.skip("ends of ranges that have no beginning")
        start, name, tid = self._started.pop(number)
        return self._marker(start, time, name, tid, scope=Scope.DETACHED)

    def finish(self, streams: Streams, last_ns: int, marks_look_like_pushes: bool) -> None:
        for tid, stack in self._pushed.items():
            for start, name in stack:
                if marks_look_like_pushes:
                    self._trace.warn("its marks look like the beginnings of ranges, so some ranges may be misnamed")
                    self.mark(start, tid, name)
                else:
                    self._marker(start, last_ns, name, tid, unfinished=1)
        for start, name, tid in self._started.values():
            self._marker(start, last_ns, name, tid, scope=Scope.DETACHED, unfinished=1)
        for device in sorted(self._devices - {-1}):
            self._process.row("devices", device=device, api="rocm")
        part, environment = self._process.part, streams.description.environment
        part.wall_offset_ns = streams.description.wall_offset_ns or None
        part.libraries = {name: str(environment[key]) for key, name in _VERSIONS.items() if key in environment}
        if isinstance(rank := environment.get("rank"), int):
            part.rank = rank
        if "hpcprof_version" in environment:
            self._take_as_exported(environment)
        part.dropped += sum(streams.discarded.values())
        streams.discarded.clear()  # of several processes, the first takes the count

    def _take_as_exported(self, environment: Mapping[str, object]) -> None:
        """Its ranks are aligned already, and it says how long each lasted."""
        part = self._process.part
        part.clock, part.libraries = f"the export's, at {part.wall_offset_ns}", {}
        if isinstance(dropped := environment.get("dropped"), int):
            part.dropped += max(dropped, 0)
        if isinstance(start := environment.get("start_ns"), int) and isinstance(end := environment.get("end_ns"), int):
            part.first_ns, part.last_ns = min(part.first_ns, start), max(part.last_ns, end)

    def _marker(self, start: int, end: int, name: str, tid: int, **more: int) -> None:
        self._process.row("marker_api", start=start, end=end, name=name, tid=tid, source=MarkerSource.ROCTX, **more)
