"""The traces of rocprofv2's CTF plugin, in which a call or an operation is two events: its beginning and its end."""

import re
from collections import deque
from functools import lru_cache
from typing import NamedTuple

from hpcprof.importers.formats.ctf.rows import FieldError, Request, Rows, exported_copy, field
from hpcprof.importers.formats.ctf.streams import Fields, Streams
from hpcprof.importers.trace import Trace
from hpcprof.store.schema import Direction

_PID_IN_FOLDER = re.compile(r"trace-([0-9]{1,7})")
_HALF = re.compile(r"(?P<name>_*(?P<api>hip|hsa)\w*?)(?:(?P<begins>Begin|_begin)|End|_end)")
_OPERATIONS = ("hip_op", "hsa_op")
_KINDS = {
    "profiler_record": "counter records, which have no end time",
    "profiler_record_with_kernel_properties": "counter records, which have no end time",
}
# By hipMemcpyKind.
_WAYS = {
    "HtoH": Direction.HOST_TO_HOST,
    "HtoD": Direction.HOST_TO_DEVICE,
    "DtoH": Direction.DEVICE_TO_HOST,
    "DtoD": Direction.DEVICE_TO_DEVICE,
}
# The arguments that give a launch's grid and its block, and whether that grid is in blocks.
_SHAPES = (
    ("numBlocks__{x}", "dimBlocks__{x}", True),
    ("gridDim__{x}", "blockDimX__{x}", True),
    ("gridDim{X}", "blockDim{X}", True),
    ("globalWorkSize{X}", "localWorkSize{X}", False),
)

_Key = tuple[str, str, int, int, int]  # API, name, correlation; then a call's thread, or an operation's agent and queue


class _Begun(NamedTuple):
    start: int
    name: str  # of the call, or of an operation's kernel
    table: str
    copy: Request | None  # where an export describes one
    unfinished: int = 0


def read(streams: Streams, trace: Trace) -> None:
    names = [event.name for stream in streams.description.streams.values() for event in stream.events.values()]
    if not any(name == "roctx" or _half(name) for name in names):
        raise trace.source.error("", "barectf wrote it, but not for ROCm: it has no HIP, HSA or ROCTx events")
    folder = _PID_IN_FOLDER.fullmatch(trace.source.path.absolute().parent.name)
    reader = _Reader(trace, Rows(trace, int(folder[1]) if folder else 0))
    time = 0
    for time, name, fields in streams.events():
        try:
            reader.take(time, name, fields)
        except FieldError as error:
            raise trace.source.error(f"event {name[:80]}", str(error)) from None
    reader.finish(streams, time)


@lru_cache(4096)
def _half(event: str) -> tuple[str, str, bool] | None:
    found = _HALF.fullmatch(event)
    return (found["api"], found["name"], bool(found["begins"])) if found else None


class _Reader:
    def __init__(self, trace: Trace, rows: Rows) -> None:
        self._trace = trace
        self._rows = rows
        # Halves that wait for the other. All the kernels of a graph share a key, and two halves with one time may be
        # stored in either order.
        self._begun: dict[_Key, deque[_Begun]] = {}
        self._ended_now: dict[_Key, int] = {}
        self._now = 0
        self._has_hip = False
        self._call_lengths: set[bool] = set()

    def take(self, time: int, event: str, fields: Fields) -> None:
        if time != self._now:
            self._now = time
            self._forget_ends()
        if half := _half(event):
            api, name, begins = half
            owner = ("agent_id", "queue_id") if name in _OPERATIONS else ("thread_id", "thread_id")
            first, second = (field(fields, part, int) for part in owner)
            key = (api, name, field(fields, "correlation_id", int), first, second)
            self._has_hip |= api == "hip"
            self._begin(key, fields) if begins else self._end(key)
        elif event == "roctx":
            self._roctx(field(fields, "thread_id", int), field(fields, "id", int), field(fields, "msg", str))
        elif event != "hsa_handle_type":
            self._trace.skip(_KINDS.get(event, f"{event[:80]} events"))

    def finish(self, streams: Streams, last_ns: int) -> None:
        self._forget_ends()
        for (_, name, correlation, tid, _), halves in self._begun.items():
            for half in halves:
                if name in _OPERATIONS:
                    self._trace.skip("device operations that have no end")
                else:
                    self._rows.call(half.table, half.name, half.start, last_ns, tid, correlation, unfinished=1)
        if self._call_lengths == {False}:
            self._trace.warn("its calls have no length, because rocprofv2 gave each end the time of its beginning")
        self._rows.finish(streams, last_ns, marks_look_like_pushes=True)

    def _forget_ends(self) -> None:
        if self._ended_now:
            self._trace.skip("ends that have no beginning", sum(self._ended_now.values()))
            self._ended_now.clear()

    def _begin(self, key: _Key, fields: Fields) -> None:
        api, name, correlation, _, _ = key
        kernel = field(fields, "kernel_name", str, "")
        table = field(fields, "table", str, f"{api}_api")
        if name in _OPERATIONS:
            begun = _Begun(self._now, kernel, table, exported_copy(kernel, fields) if table == "memory_copy" else None)
        else:
            begun = _Begun(
                self._now, field(fields, "function", str, name), table, None, int(bool(fields.get("unfinished")))
            )
            if "table" not in fields and (request := _request(name, fields)):
                self._rows.expect(api, correlation, request)
        self._begun.setdefault(key, deque()).append(begun)
        if self._ended_now.get(key):
            self._ended_now[key] -= 1
            self._end(key)

    def _end(self, key: _Key) -> None:
        if key not in self._begun:
            self._ended_now[key] = self._ended_now.get(key, 0) + 1
            return
        start, own_name, table, copy, unfinished = self._begun[key].popleft()
        if not self._begun[key]:
            del self._begun[key]
        api, name, correlation, first, second = key
        if name not in _OPERATIONS:
            self._call_lengths.add(self._now > start)
            self._rows.call(table, own_name, start, self._now, first, correlation, unfinished=unfinished)
        elif api == "hsa" and self._has_hip:
            self._trace.skip("HSA operations, which HIP's repeat")
        else:
            request = copy or self._rows.request(api, correlation)
            # A launch's barrier shares its correlation, and has no name.
            if not copy and (own_name or request.direction is None):
                request = Request(own_name, request.grid, request.block)
            self._rows.work(request, start, self._now, first if api == "hip" else -1, second, correlation)

    def _roctx(self, tid: int, number: int, message: str) -> None:
        if number:
            self._rows.start(self._now, tid, message, number) if message else self._rows.stop(self._now, number)
        else:
            self._rows.push(self._now, tid, message) if message else self._rows.pop(self._now, tid)


def _request(call: str, arguments: Fields) -> Request | None:
    if "Launch" in call:
        return _launch(arguments)
    if call.startswith("hsa_amd_memory_async_copy"):
        return Request(direction=Direction.UNKNOWN, bytes=field(arguments, "size", int, 0))
    if "Memset" in call:
        return Request(direction=Direction.FILL, bytes=field(arguments, "sizeBytes", int, 0))
    if "Memcpy" in call:
        by_name = next((direction for way, direction in _WAYS.items() if way in call), Direction.UNKNOWN)
        by_kind = dict(enumerate(_WAYS.values())).get(field(arguments, "kind", int, -1), by_name)
        direction = Direction.PEER_TO_PEER if "Peer" in call else by_kind
        return Request(direction=direction, bytes=field(arguments, "sizeBytes", int, 0))
    return None


def _launch(arguments: Fields) -> Request | None:
    def sizes(pattern: str) -> tuple[int, ...]:
        return tuple(field(arguments, pattern.format(x=axis, X=axis.upper()), int, 0) for axis in "xyz")

    for grid_pattern, block_pattern, in_blocks in _SHAPES:
        if grid_pattern.format(x="x", X="X") in arguments:
            grid, block = sizes(grid_pattern), sizes(block_pattern)
            return Request("", tuple(a * b for a, b in zip(grid, block, strict=True)) if in_blocks else grid, block)
    return None
