"""The traces of the first rocprof's CTF plugin, in which an event has its end as a field."""

import re

from hpcprof.importers.formats.ctf.rows import FieldError, Request, Rows, exported_copy, field
from hpcprof.importers.formats.ctf.streams import Fields, Streams
from hpcprof.importers.trace import Trace
from hpcprof.store.schema import Direction

_KERNEL = "KernelExecution"
_NAMING = {"hip_function_name": "hip", "hsa_function_name": "hsa"}
_HIP_MARK = 0xFFFFFFFF  # the `cid` of an event whose `args` are a mark's text
_MARK, _PUSH, _POP, _START, _STOP = range(5)  # ROCTx's `cid`
_ACTIVITIES = {
    "CopyHostToDevice": Direction.HOST_TO_DEVICE,
    "CopyDeviceToHost": Direction.DEVICE_TO_HOST,
    "CopyDeviceToDevice": Direction.DEVICE_TO_DEVICE,
    "Copy": Direction.UNKNOWN,
    "Fill": Direction.FILL,
}
# `args` is the arguments as text, then the name of the kernel if there is one, and then the correlation.
_ARGUMENT = re.compile(r"(\{[^{}]*\}|[^,{}]*), ")
_ARGUMENT_COUNTS = {
    "hipLaunchKernel": 6,
    "hipLaunchCooperativeKernel": 6,
    "hipModuleLaunchKernel": 11,
    "hipHccModuleLaunchKernel": 13,
    "hipExtModuleLaunchKernel": 14,
}
_SIZE_IS_THIRD = re.compile(r"hipMemcpy([HD]to[HD]|WithStream)?(Async)?|hipMemset(D8)?(Async)?")


def read(streams: Streams, trace: Trace) -> None:
    reader = _Reader(streams, trace)
    for visit in (reader.survey, reader.take):
        for time, name, fields in streams.events():
            try:
                visit(time, name, fields)
            except FieldError as error:
                raise trace.source.error(f"event {name[:80]}", str(error)) from None
    reader.finish()


class _Reader:
    def __init__(self, streams: Streams, trace: Trace) -> None:
        self._streams = streams
        self._trace = trace
        self._processes: dict[int, Rows] = {}
        self._functions: dict[tuple[str, int], str] = {}
        # Two tracers may have seen the same work, and then HIP's account is taken: it has the correlation.
        self._with_hip_kernels: set[int] = set()
        self._with_hip_copies: set[int] = set()
        self._marks_look_like_pushes = False
        self._last_ns = 0

    def survey(self, time: int, event: str, fields: Fields) -> None:
        if event in _NAMING:
            self._functions[_NAMING[event], field(fields, "correlation_id", int)] = field(fields, "name", str)
        elif event == "hip_activity":
            name, pid = field(fields, "name", str), field(fields, "pid", int, 0)
            if name == _KERNEL:
                self._with_hip_kernels.add(pid)
            elif name.startswith("Copy"):
                self._with_hip_copies.add(pid)

    def take(self, time: int, event: str, fields: Fields) -> None:
        readers = {
            "hip_api": self._hip_call,
            "hsa_api": self._hsa_call,
            "hip_activity": self._hip_work,
            "hsa_activity": self._hsa_copy,
            "kernel_event": self._kernel,
            "roctx": self._roctx,
        }
        if event in readers:
            pid = field(fields, "pid", int, 0)
            if pid not in self._processes:
                self._processes[pid] = Rows(self._trace, pid)
            self._last_ns = time
            readers[event](self._processes[pid], time, fields)
        elif event not in _NAMING:
            self._trace.skip("counter values" if event.startswith("metric") else f"{event[:80]} events")

    def finish(self) -> None:
        for rows in self._processes.values():
            rows.finish(self._streams, self._last_ns, self._marks_look_like_pushes)

    def _end(self, fields: Fields, name: str = "end") -> int:
        return self._streams.ns(field(fields, name, int))

    def _function(self, api: str, fields: Fields) -> str:
        number = field(fields, "cid", int)
        if (api, number) not in self._functions:
            self._trace.warn("the names of some functions are missing: they are in strings_association_stream")
        return self._functions.get((api, number), f"{api.upper()} function {number}")

    def _hsa_call(self, rows: Rows, time: int, fields: Fields) -> None:
        name, tid, unfinished = self._function("hsa", fields), field(fields, "tid", int), bool(fields.get("unfinished"))
        rows.call("hsa_api", name, time, self._end(fields), tid, 0, unfinished=int(unfinished))

    def _hip_call(self, rows: Rows, time: int, fields: Fields) -> None:
        tid, text = field(fields, "tid", int), field(fields, "args", str)
        if fields.get("cid") == _HIP_MARK:
            return rows.mark(time, tid, text)
        name = self._function("hip", fields)
        text, _, last = text.rpartition(", ")
        correlation = _number(last)
        if correlation and name in _ARGUMENT_COUNTS:
            rows.expect("hip", correlation, Request(kernel=_split(text, _ARGUMENT_COUNTS[name])[-1]))
        elif correlation and _SIZE_IS_THIRD.fullmatch(name):
            rows.expect("hip", correlation, Request(bytes=_number(_split(text + ", ", 3)[2])))
        return rows.call(
            field(fields, "table", str, "hip_api"),
            name,
            time,
            self._end(fields),
            tid,
            correlation,
            unfinished=int(bool(fields.get("unfinished"))),
        )

    def _hip_work(self, rows: Rows, time: int, fields: Fields) -> None:
        name, correlation = field(fields, "name", str), field(fields, "correlation_id", int)
        request = rows.request("hip", correlation)
        if name == _KERNEL:
            request = Request(request.kernel or "unknown kernel")
        elif (direction := next((way for start, way in _ACTIVITIES.items() if name.startswith(start)), None)) is None:
            request = Request()
        else:
            request.direction = direction
        place = (field(fields, "device_id", int), field(fields, "queue_id", int))
        rows.work(request, time, self._end(fields), *place, correlation)

    def _hsa_copy(self, rows: Rows, time: int, fields: Fields) -> None:
        if fields.get("pid", 0) in self._with_hip_copies:
            return self._trace.skip("HSA operations, which HIP's repeat")
        request = Request(direction=Direction.UNKNOWN)
        if "direction" in fields:
            request = exported_copy(field(fields, "name", str), fields)
        return rows.work(request, time, self._end(fields), -1, 0, 0)

    def _kernel(self, rows: Rows, time: int, fields: Fields) -> None:
        if fields.get("pid", 0) in self._with_hip_kernels:
            return self._trace.skip("HSA operations, which HIP's repeat")
        if not (end := self._end(fields, "complete_time")):
            return self._trace.skip("kernels that were recorded without --timestamp on")
        grid, block = ((size, 1, 1) if (size := field(fields, name, int, 0)) else (0, 0, 0) for name in ("grd", "wgr"))
        request = Request(field(fields, "kernel_name", str) or "unknown kernel", grid, block)
        return rows.work(request, time, end, field(fields, "gpu_id", int), field(fields, "queue_id", int), 0)

    def _roctx(self, rows: Rows, time: int, fields: Fields) -> None:
        tid, message = field(fields, "tid", int), field(fields, "message", str)
        self._marks_look_like_pushes = "cid" not in fields
        kind = field(fields, "cid", int, _PUSH if message else _POP)
        if kind == _MARK:
            rows.mark(time, tid, message)
        elif kind == _PUSH:
            rows.push(time, tid, message)
        elif kind == _POP:
            rows.pop(time, tid)
        elif kind == _START:
            rows.start(time, tid, message, field(fields, "rid", int))
        elif kind == _STOP:
            rows.stop(time, field(fields, "rid", int))
        else:
            self._trace.skip("ROCTx events of other kinds")


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 19 else 0


def _split(text: str, count: int) -> list[str]:
    """That many arguments, and the rest. All are empty if there are fewer."""
    arguments, at = [], 0
    for _ in range(count):
        if not (found := _ARGUMENT.match(text, at)):
            return [""] * (count + 1)
        arguments.append(found[1])
        at = found.end()
    return [*arguments, text[at:]]
