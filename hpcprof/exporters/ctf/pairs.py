"""The layout of rocprofv2's plugin, in which a call or an operation is two events.

Trace Compass draws only calls whose names begin with hip or hsa. It names an operation only if a hipLaunchKernel or a
hipMemcpy with its correlation came before, and uses that call up. So other calls get a prefix, every launch is written
as hipLaunchKernel, and an operation with no such call gets one of no length. `function` and `table` hold the truth.
"""

import re
from collections import OrderedDict
from functools import lru_cache
from pathlib import Path

from hpcprof.exporters.ctf.layout import LEFT_OUT, Numbers, rank_edges
from hpcprof.exporters.ctf.trace import Trace
from hpcprof.exporters.selection import Selection
from hpcprof.exporters.source import DEVICE_WORK, Event, Source
from hpcprof.exporters.tracks import Edge

_CONTEXT = {"_thread_id": "i", "_queue_id": "i", "_agent_id": "i", "_correlation_id": "Q", "_kernel_name": "s"}
# Where `kind` is empty, Trace Compass takes the operation's own name.
_CALL = {"_function": "s", "_table": "s", "_unfinished": "B", "_kind": "s"}
_WORK = {"_kernel_name": "s", "_table": "s", "_bytes": "q", "_direction": "B"}
_ROCTX = {"_id": "q", "_msg": "s"}
_ENVIRONMENT = {"tracer_name": "barectf", "rocprofiler_version": "2.0", "roc_tracer_version": "4.1"}
_LAUNCH = "hipLaunchKernel"
_LAUNCHES_ONE_KERNEL = re.compile(r"(hip|cu)(?!.*(Graph|HostFunc))\w*Launch\w*|clEnqueue(NDRangeKernel|Task)")
_MOST_EARLY_LAUNCHES = 99  # Trace Compass names no kernel unless the first launch's begins within 100 launches
_MOST_OPEN_LAUNCHES = 1 << 16


def write(selection: Selection, path: Path) -> list[str]:
    for source in selection.sources():
        trace = Trace(path, source, selection, _CONTEXT)
        writer = _Writer(source, trace)
        for edge in rank_edges(source):
            writer.take(edge)
        trace.finish(_ENVIRONMENT)
    return [LEFT_OUT, "Open the folder in Trace Compass as an experiment."]


class _Writer:
    def __init__(self, source: Source, trace: Trace) -> None:
        self._trace = trace
        self._numbers = Numbers()
        self._count = 0
        self._open: OrderedDict[tuple[int, int], int] = OrderedDict()  # the ids of launches, by pid and correlation
        first = next(source.rows("kernel_dispatch", source.window), None)
        self._first_kernel = (first.pid, first.correlation) if first else None
        self._early_launches: int | None = 0  # None once a kernel has begun

    def take(self, edge: Edge) -> None:
        if edge.begins:
            self._count += 1
            edge.event.id = self._count
        if edge.event.table in DEVICE_WORK:
            self._work(edge)
        elif edge.event.table == "marker_api":
            self._marker(edge)
        else:
            self._call(edge)

    def _marker(self, edge: Edge) -> None:
        context = edge.event.tid, 0, 0, 0, ""
        number = edge.event.id if edge.lane else 0  # 0 is pushed and popped, and any other is started and stopped
        self._trace.write(edge.time, "roctx", _ROCTX, *context, number, edge.event.name if edge.begins else "")

    def _call(self, edge: Edge) -> None:
        event = edge.event
        if edge.begins:
            event.written_as = _LAUNCH if self._is_launch(event) else _call_name(event.table, event.name)
            if event.written_as == _LAUNCH or event.written_as.startswith("hipMemcpy"):
                self._open[event.pid, event.correlation] = event.id
                if len(self._open) > _MOST_OPEN_LAUNCHES:
                    self._open.popitem(last=False)
        self._half(edge.time, edge.begins, event.written_as, self._numbers.thread(edge), event.id, event)

    def _is_launch(self, event: Event) -> bool:
        if not getattr(event, "correlation", 0) or not _LAUNCHES_ONE_KERNEL.fullmatch(event.name):
            return False
        if (key := (event.pid, event.correlation)) in self._open:  # a driver's call inside a runtime's
            return False
        if self._early_launches is not None:
            if self._early_launches >= _MOST_EARLY_LAUNCHES or not (self._early_launches or key == self._first_kernel):
                return False
            self._early_launches += 1
        return True

    def _half(self, time: int, begins: bool, name: str, thread: int, number: int, event: Event | None) -> None:
        begin, end = ("_begin", "_end") if name.startswith("hsa") else ("Begin", "End")
        if begins:
            truth = (event.name, event.table, event.unfinished) if event else ("none", "none", 0)
            self._trace.write(time, name + begin, _CALL, thread, 0, 0, number, "", *truth, "")
        else:
            self._trace.write(time, name + end, {}, thread, 0, 0, number, "")

    def _work(self, edge: Edge) -> None:
        event, is_kernel = edge.event, edge.event.table == "kernel_dispatch"
        if edge.begins:
            if launch := self._open.pop((event.pid, event.correlation), None):
                event.id = launch
            else:
                for begins in (True, False):
                    self._half(edge.time, begins, _LAUNCH if is_kernel else "hipMemcpy", 0, event.id, None)
            if is_kernel:
                self._early_launches = None
        context = 0, self._numbers.queue(edge), event.device, event.id, ""
        if edge.begins:
            moved = (0, 0) if is_kernel else (event.bytes, event.direction)
            self._trace.write(edge.time, "hip_op_begin", _WORK, *context, event.name, event.table, *moved)
        else:
            self._trace.write(edge.time, "hip_op_end", {}, *context)


@lru_cache(4096)
def _call_name(table: str, name: str) -> str:
    """Only letters, digits and underscores reach the metadata."""
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name[:80])
    native = {"hip_api": "hip[A-Z]", "hsa_api": "hsa_(?!op|handle_type)"}.get(table)
    return plain if native and re.match(native, plain) and plain != _LAUNCH else f"hip__{plain}"
