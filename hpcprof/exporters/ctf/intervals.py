"""The layout of the first rocprof's plugin, in which an event has its end as a field.

Kernels are written as `kernel_event`, which has their names. Trace Compass ignores those in a trace that declares
`hip_activity`, so copies are `hsa_activity`.
"""

from pathlib import Path

from hpcprof.exporters.ctf.layout import LEFT_OUT, Numbers, rank_edges
from hpcprof.exporters.ctf.trace import Trace
from hpcprof.exporters.selection import Selection
from hpcprof.exporters.tracks import Edge

_CALL = {"cid": "I", "pid": "I", "tid": "i", "args": "s", "end": "Q", "unfinished": "B", "table": "s"}
_FUNCTION = {"correlation_id": "Q", "name": "s"}
_KERNEL = {"gpu_id": "i", "queue_id": "i", "pid": "I", "kernel_name": "s", "complete_time": "Q", "end": "Q"}
_COPY = {"pid": "I", "index": "Q", "end": "Q", "name": "s", "bytes": "q", "direction": "B"}
_ROCTX = {"cid": "I", "pid": "I", "tid": "i", "rid": "Q", "message": "s"}
_PUSH, _POP = 1, 2
_PID = 0  # a rank's processes are one here


def write(selection: Selection, path: Path) -> list[str]:
    for source in selection.sources():
        trace = Trace(path, source, selection, {})
        writer = _Writer(trace)
        for edge in rank_edges(source):
            writer.take(edge)
        trace.finish({"tracer_name": "rocprof", "plugin_major": 1, "plugin_minor": 0, "nb_events": trace.events})
    return [LEFT_OUT, "Open the folder as an experiment in a Trace Compass from before 2024."]


class _Writer:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._numbers = Numbers()
        self._functions: dict[tuple[str, str], int] = {}
        self._first_ns: int | None = None

    def take(self, edge: Edge) -> None:
        event, write = edge.event, self._trace.write
        self._first_ns = edge.time if self._first_ns is None else self._first_ns
        if event.table == "marker_api":
            kind, message = (_PUSH, event.name) if edge.begins else (_POP, "")
            write(edge.time, "roctx", _ROCTX, kind, _PID, self._numbers.thread(edge), 0, message)
        elif not edge.begins:
            return
        elif event.table == "kernel_dispatch":
            place = event.device, self._numbers.queue(edge), _PID
            write(edge.time, "kernel_event", _KERNEL, *place, event.name, event.end, event.end)
        elif event.table == "memory_copy":
            moved = event.name, event.bytes, event.direction
            write(edge.time, "hsa_activity", _COPY, _PID, self._trace.events, event.end, *moved)
        else:
            api = "hsa" if event.table == "hsa_api" else "hip"
            if (api, event.name) not in self._functions:
                number = self._functions[api, event.name] = len(self._functions)
                write(self._first_ns, f"{api}_function_name", _FUNCTION, number, event.name, stream="a_names")
            number, thread = self._functions[api, event.name], self._numbers.thread(edge)
            write(edge.time, f"{api}_api", _CALL, number, _PID, thread, "", event.end, event.unfinished, event.table)
