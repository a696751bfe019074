"""Makes an `rccl_api` row for each NCCL or RCCL kernel, from what the kernel and the ranges around its launch say."""

import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from hpcprof.importers.formats.kineto.events import Distributed, OperationArgs, Timed, decode_args
from hpcprof.importers.formats.kineto.numbering import Call, columns_of, number_calls
from hpcprof.importers.formats.kineto.operations import UNKNOWN, data_type, operation
from hpcprof.importers.trace import Process, Trace
from hpcprof.store.codec import Array, Columns
from hpcprof.store.schema import Role

_REPEATED = 1 << 62
_BATCH = 16384
_MOST_BYTES = 1 << 50


class _Range(NamedTuple):
    start: int
    end: int
    tid: int
    external: int
    seq: int
    args: OperationArgs


class _Kernel(NamedTuple):
    start: int
    correlation: int
    device: int
    stream: int
    collective: int
    external: int
    seq: int
    args: OperationArgs


class Collectives:
    def __init__(self, trace: Trace, process: Process) -> None:
        self._trace, self._process = trace, process
        self._kernels: list[_Kernel] = []
        self._launched: Counter[int] = Counter()
        self._launches: list[Array] = []
        self._steps: list[tuple[int, int, int]] = []
        self._ranges: dict[tuple[bool, int], list[_Range]] = defaultdict(list)  # by whether it is a record, and thread
        self._alike: dict[tuple[object, ...], OperationArgs] = {}

    def add_kernels(self, timed: Timed, rows: Columns) -> list[int]:
        """Returns their `collective`. The kernels of one graph share a correlation, and each needs its own."""
        columns = (rows[key].tolist() for key in ("start", "correlation", "device", "stream"))
        for said, start, correlation, device, stream in zip(self._args(timed), *columns, strict=True):
            repeat = self._launched[correlation]
            self._launched[correlation] += 1
            own = correlation if correlation and not repeat else _REPEATED | (correlation << 24 | repeat) % _REPEATED
            self._kernels.append(_Kernel(start, correlation, device, stream, own, *said))
        return [kernel.collective for kernel in self._kernels[-len(timed.events) :]]

    def add_descriptions(self, timed: Timed, tids: Array) -> None:
        columns = (timed.start.tolist(), timed.end.tolist(), tids.tolist())
        for said, start, end, tid in zip(self._args(timed), *columns, strict=True):
            if (one := _Range(start, end, tid, *said)).args.operation != "wait":
                self._ranges[one.args.name == "record_param_comms", tid].append(one)

    def add_launches(self, launches: Array) -> None:
        """Its rows are the correlations, starts, ends and threads."""
        self._launches.append(launches)

    def add_steps(self, timed: Timed, numbers: Array) -> None:
        self._steps += zip(timed.start.tolist(), timed.end.tolist(), numbers.tolist(), strict=True)

    def finish(self, distributed: Distributed) -> None:
        if not self._kernels:
            return
        calls = self._calls()
        number_calls(calls, distributed, self._process.part, self._trace)
        for first in range(0, len(calls), _BATCH):
            self._process.add("rccl_api", columns_of(calls[first : first + _BATCH]))

    def _args(self, timed: Timed) -> Iterator[tuple[int, int, OperationArgs]]:
        """Each one's external id and sequence number, and the rest, which is shared: it is kept to the file's end."""
        for event, args in zip(timed.events, decode_args(self._trace.source, timed.events, OperationArgs), strict=True):
            external, seq = args.external, _sequence_number(args) if event.name == "record_param_comms" else args.seq
            if event.name.startswith("nccl:") and args.input_shapes and args.input_types:
                shape = args.input_shapes[0]
                if isinstance(shape, list) and len(shape) < 64 and all(type(n) is int and n >= 0 for n in shape):
                    args.elements_in, args.dtype = math.prod(shape), str(args.input_types[0])
            args.name, args.members, args.external, args.seq = event.name, str(args.members or ""), 0, -1
            args.inputs = args.input_types = args.input_shapes = ()
            yield external, seq, self._alike.setdefault(astuple(args), args)

    def _find_launches(self) -> dict[int, list[int]]:
        """The start, end and thread of each kernel's launch, by correlation."""
        wanted = np.sort(np.array(list(self._launched)))
        launches = {}
        while self._launches:
            block = self._launches.pop()
            is_wanted = wanted[np.minimum(np.searchsorted(wanted, block[0]), len(wanted) - 1)] == block[0]
            launches.update({row[0]: row[1:] for row in block[:, is_wanted].T.tolist() if row[0]})
        # Where the profiler lost a launch, the kernel still names the operator that made it.
        lost = {kernel.external: kernel for kernel in self._kernels if kernel.correlation not in launches}
        for ranges in self._ranges.values():
            for one in ranges:
                if one.external and (orphan := lost.get(one.external)) and orphan.correlation:
                    launches[orphan.correlation] = [one.start, one.end, one.tid]
        return launches

    def _calls(self) -> list[Call]:
        launches = self._find_launches()
        self._steps.sort()
        for ranges in self._ranges.values():
            ranges.sort(key=lambda one: one.start)
        calls = []
        described = set()
        for kernel in sorted(self._kernels, key=lambda kernel: kernel.start):
            start, end, tid = launches.get(kernel.correlation, (kernel.start, kernel.start, 0))
            record, named = (self._around(is_record, tid, start) for is_record in (True, False))
            step = self._step_at(start) if kernel.correlation in launches else None if launches else -1
            if around := record or named:
                if (around.start, tid, kernel.device) in described:
                    continue  # a further kernel of one operation
                described.add((around.start, tid, kernel.device))
                start, end = around.start, around.end
            call = _describe(kernel, record, named)
            # The merge looks for a kernel's call before it, and a GPU's clock may be a little ahead of the host's.
            call.start, call.end, call.tid, call.step = min(start, kernel.start), end, tid, step
            calls.append(call)
        return calls

    def _around(self, is_record: bool, tid: int, time: int) -> _Range | None:
        ranges = self._ranges.get((is_record, tid), [])
        index = bisect_right(ranges, time, key=lambda one: one.start)
        return ranges[index - 1] if index and time <= ranges[index - 1].end else None

    def _step_at(self, time: int) -> int | None:
        """-1 in a trace that has no steps. What falls between two goes with the first."""
        if not self._steps:
            return -1
        index = bisect_right(self._steps, time, key=lambda step: step[0])
        return self._steps[index - 1][2] if index else None


def _sequence_number(args: OperationArgs) -> int:
    """Before it had a key of its own, it was the first input after the tensors, and shown only with the shapes."""
    inputs = args.inputs[1:] if args.input_types[:1] == ("TensorList",) else args.inputs
    return int(inputs[0]) if args.seq < 0 and inputs and re.fullmatch("[0-9]{1,15}", str(inputs[0])) else args.seq


def _describe(kernel: _Kernel, record: _Range | None, named: _Range | None) -> Call:
    args = record.args if record and record.args.operation else kernel.args
    # NCCL has one kernel for several operations, so the kernel's name comes last.
    meanings = map(operation, (args.operation, named.args.name if named else "", kernel.args.name))
    name, role = next((meaning for meaning in meanings if meaning != UNKNOWN), UNKNOWN)
    elements = args.elements_out if name in ("ncclReduceScatter", "ncclScatter") else args.elements_in
    if name == "ncclAlltoAll":
        elements //= max(1, args.size)
    dtype = args.dtype
    if not args.operation and named and name in ("ncclAllReduce", "ncclBroadcast", "ncclAllGather", "ncclReduce"):
        elements, dtype = named.args.elements_in, named.args.dtype
    datatype, size = data_type(dtype)
    given = max(kernel.seq, record.seq if record else -1)
    moved = elements * size if elements * size < _MOST_BYTES else 0
    call = Call(name, role, moved, datatype, kernel.collective, kernel.device, kernel.stream, given, args)
    if role in (Role.FROM_ROOT, Role.TO_ROOT):
        call.root = args.rank
    elif role in (Role.SEND, Role.RECEIVE):
        call.peer = args.rank
    return call
