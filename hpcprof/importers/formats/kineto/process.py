"""Turns one process's events into rows."""

import re
import zlib
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from hpcprof.importers.formats.kineto.collectives import Collectives
from hpcprof.importers.formats.kineto.events import (
    CallArgs,
    DeviceArgs,
    Distributed,
    Event,
    Lookup,
    MemoryArgs,
    Timed,
    decode_args,
    nanoseconds,
)
from hpcprof.importers.runtime_calls import waits
from hpcprof.importers.trace import Process, Trace
from hpcprof.record.kernel_names import readable
from hpcprof.reduce import wording
from hpcprof.reduce.names import is_communication_kernel
from hpcprof.store.codec import Array, Columns
from hpcprof.store.schema import Direction, HostMemory, MarkerKind, MemoryAction, Named, PayloadType, Scope

# By category. Those with capitals are from before PyTorch 1.12.
KINDS: dict[str | None, str] = {
    **dict.fromkeys(("cpu_op", "Operator"), "operator"),
    "user_annotation": "annotation",
    **dict.fromkeys(("cuda_runtime", "cuda_driver", "Runtime"), "call"),
    **dict.fromkeys(("kernel", "Kernel"), "kernel"),
    **dict.fromkeys(("gpu_memcpy", "gpu_memset", "Memcpy", "Memset"), "copy"),
    "cpu_instant_event": "instant",
}
HOST_KINDS = ("operator", "annotation", "call", "instant")

_DAY_NS = 86_400 * 10**9
_WALL_CLOCK_FROM_NS = 10**18  # the year 2001
_BACKWARD = "autograd::engine::evaluate_function: "  # a table would have room for nothing after it
_STEP = re.compile(r"ProfilerStep#([0-9]{1,9})")
_DIRECTIONS = {
    "HtoD": Direction.HOST_TO_DEVICE,
    "DtoH": Direction.DEVICE_TO_HOST,
    "DtoD": Direction.DEVICE_TO_DEVICE,
    "HtoH": Direction.HOST_TO_HOST,
    "PtoP": Direction.PEER_TO_PEER,
}


@dataclass
class Header:
    distributed: Distributed
    devices: dict[int, str]
    base_ns: int | None
    host: str
    versions: dict[str, str]


class _Metadata(msgspec.Struct):
    name: Any = ""


def _number(label: Any) -> int:
    """Of a process, a thread or a stream, which some versions write as "1234" or "stream 7"."""
    if found := re.fullmatch(r"(?:stream |thread )?(-?[0-9]{1,20})(?:\.0)?\s*", str(label)):
        return int(found[1]) % 2**31
    return zlib.crc32(str(label).encode()) % 2**31


def _direction(name: str) -> int:
    if name.startswith(("Memset", "Fill")):
        return Direction.FILL
    found = re.search("[HDAP]to[HDAP]", re.sub("(Host|Device)To(Host|Device)", lambda m: f"{m[1][0]}to{m[2][0]}", name))
    return _DIRECTIONS.get(found[0].replace("A", "D"), Direction.UNKNOWN) if found else Direction.UNKNOWN


def _host_memory(name: str) -> int:
    """As in "Memcpy HtoD (Pageable -> Device)". On ROCm it says only "Host"."""
    return HostMemory.PAGEABLE if "Pageable" in name else HostMemory.PINNED if "Pinned" in name else HostMemory.UNKNOWN


def _step(name: str) -> int:
    return int(found[1]) if (found := _STEP.fullmatch(name)) else -1


class ProcessReader:
    def __init__(self, trace: Trace, process: Process) -> None:
        self.process = process
        self.uses_device = False
        self._trace = trace
        self._collectives = Collectives(trace, process)
        self._usual_ns: int | None = None
        self._pid: Any = None
        self._api = ""
        self._devices: set[int] = set()
        self._thread_names: dict[tuple[int, int], str] = {}
        self._held_before: dict[
            int, tuple[int, int]
        ] = {}  # by device: its first event's time, and the bytes until then
        self._sizes: list[Array] = []  # correlations and sizes
        self._copies_without_size: list[Columns] = []
        self._numbers = Lookup(_number)
        self._names = Lookup(lambda name: process.intern(name.replace(_BACKWARD, "grad of ", 1)))
        self._kernel_names = Lookup(lambda name: process.intern(readable(name)))
        self._is_collective = Lookup(is_communication_kernel)
        self._directions = Lookup(_direction)
        self._host_memories = Lookup(_host_memory)
        self._steps = Lookup(_step)
        self._describes_collective = Lookup(lambda name: name == "record_param_comms" or name.startswith("nccl:"))
        self._waits = Lookup(waits)
        self._launches = Lookup(lambda name: "Launch" in name)
        self._is_hip = Lookup(lambda name: name.startswith(("hip", "__hip")))

    def add(self, kinds: dict[str, list[Event]]) -> None:
        self._note_thread_names(kinds.pop("metadata", []))
        starts = {kind: nanoseconds([event.ts for event in events]) for kind, events in kinds.items()}
        if self._usual_ns is None and starts and (given := np.concatenate(list(starts.values()))).max() > 0:
            given = np.sort(given[given > 0])
            self._usual_ns = int(given[len(given) // 2])
        for kind, events in kinds.items():
            timed = self._possible(events, starts[kind])
            if not timed.events:
                continue
            if self._pid is None and kind in HOST_KINDS:
                self._pid = timed.events[0].pid
            if kind in ("operator", "annotation"):
                self._add_ranges(timed, kind)
            elif kind == "instant":
                self._add_instants(timed)
            else:
                self.uses_device = True
                {"call": self._add_calls, "kernel": self._add_kernels, "copy": self._add_copies}[kind](timed)

    def finish(self, header: Header, alone: bool) -> None:
        part, distributed = self.process.part, header.distributed
        part.pid = self._numbers[self._pid or 0]
        part.size = max(0, distributed.world_size)
        if alone and part.rank is None and distributed.rank >= 0:
            part.rank = distributed.rank
        part.wall_offset_ns = 0 if (self._usual_ns or 0) > _WALL_CLOCK_FROM_NS else header.base_ns
        if not alone:  # merged, perhaps from many nodes, and the header is that of one of them
            part.clock = f"that of process {part.spool.name} in {part.path}"
        elif header.host:
            part.host, part.clock = header.host, f"the wall clock of {header.host} from {part.wall_offset_ns}"
        part.libraries = dict(header.versions)
        if distributed.nccl_version:
            part.libraries["rccl" if self._api == "hip" else "nccl"] = distributed.nccl_version
        for device in sorted(self._devices):
            self.process.row("devices", device=device, name=header.devices.get(device, ""), api=self._api)
        for (pid, tid), name in self._thread_names.items():
            if pid == part.pid:
                self.process.row("given_names", named=Named.THREAD, id=tid, name=name)
        self._add_copies_without_size()
        self._collectives.finish(distributed)
        if held := max((size for _, size in self._held_before.values()), default=0):
            self._trace.warn(f"memory figures leave out the {wording.size(held)} allocated before the trace began")

    def _possible(self, events: list[Event], start: Array) -> Timed:
        """Kineto gives a time of 0, or one that has wrapped round, to an event whose record was not complete."""
        length = nanoseconds([event.dur for event in events])
        usual = self._usual_ns or 0
        possible = (start > usual - _DAY_NS) & (start < usual + _DAY_NS) & (length >= 0) & (length < _DAY_NS)
        if usual > _DAY_NS // 24:
            possible &= start > 0
        timed = Timed(events, start, start + length)
        if possible.all():
            return timed
        self._trace.skip("events with impossible times", int((~possible).sum()))
        self._trace.warn("events with impossible times were left out")
        return timed.where(possible)

    def _on_host(self, timed: Timed) -> tuple[list[str], Columns]:
        names = [event.name for event in timed.events]
        tid = self._numbers.of([event.tid for event in timed.events])
        return names, {"start": timed.start, "end": timed.end, "name": self._names.of(names), "tid": tid}

    def _add_ranges(self, timed: Timed, kind: str) -> None:
        names, rows = self._on_host(timed)
        if (chosen := self._describes_collective.of(names) > 0).any():
            self._collectives.add_descriptions(timed.where(chosen), rows["tid"][chosen])
        step = self._steps.of(names)
        if (is_step := step >= 0).any():
            self._collectives.add_steps(timed.where(is_step), step[is_step])
            # Under one name the steps add up, and they enclose the backward pass, which has a thread of its own.
            rows["name"][is_step] = self._names["ProfilerStep"]
            rows["scope"] = np.where(is_step, Scope.PROCESS, Scope.THREAD)
            rows["payload_type"] = np.where(is_step, PayloadType.SIGNED, PayloadType.NONE)
            rows["payload"] = np.maximum(step, 0)
        self.process.add("marker_api", {**rows, "domain": "op" if kind == "operator" else ""})

    def _add_instants(self, timed: Timed) -> None:
        is_memory = np.array([event.name == "[memory]" for event in timed.events])
        if not is_memory.all():
            self.process.add("marker_api", {**self._on_host(timed.where(~is_memory))[1], "kind": MarkerKind.MARK})
        if is_memory.any():
            self._add_memory(timed.where(is_memory))

    def _add_memory(self, timed: Timed) -> None:
        args = decode_args(self._trace.source, timed.events, MemoryArgs)
        size = np.array([one.bytes for one in args])
        device = np.array([one.device if one.device_type else -1 for one in args])
        for number in set(device[device >= 0].tolist()):
            first = int(np.flatnonzero(device == number)[timed.start[device == number].argmin()])
            if (total := args[first].total) is not None:
                seen = int(timed.start[first]), max(0, total - args[first].bytes)
                self._held_before[number] = min(seen, self._held_before.get(number, seen))
        rows = self._on_host(timed)[1] | {
            "name": np.full(len(size), self._names["PyTorch's allocator"]),
            "device": device,
            "bytes": np.abs(size),
            "action": np.where(size < 0, MemoryAction.FREE, MemoryAction.ALLOCATE),
            "address": np.array([one.address % 2**64 for one in args], np.uint64),
            "space": np.where(device < 0, self._names["Host"], 0),
        }
        self.process.add("memory_allocation", rows)

    def _add_calls(self, timed: Timed) -> None:
        names, rows = self._on_host(timed)
        args = decode_args(self._trace.source, timed.events, CallArgs)
        rows |= {"correlation": np.array([one.correlation for one in args]), "waits": self._waits.of(names)}
        if sizes := [(one.correlation, one.size) for one in args if one.size]:
            self._sizes.append(np.array(sizes))
        launches, is_hip = self._launches.of(names) > 0, self._is_hip.of(names) > 0
        self._collectives.add_launches(
            np.stack([rows[key][launches] for key in ("correlation", "start", "end", "tid")])
        )
        for api, chosen in (("cuda", ~is_hip), ("hip", is_hip)):
            if chosen.any():
                self._api = max(self._api, api)
                self.process.add(f"{api}_api", {key: values[chosen] for key, values in rows.items()})

    def _on_device(self, timed: Timed) -> tuple[list[str], list[DeviceArgs], Columns]:
        args = decode_args(self._trace.source, timed.events, DeviceArgs)
        pairs = list(zip(timed.events, args, strict=True))
        rows = {
            "start": timed.start,
            "end": timed.end,
            "device": self._numbers.of([event.pid if one.device is None else one.device for event, one in pairs]),
            "stream": self._numbers.of([event.tid if one.stream is None else one.stream for event, one in pairs]),
            "correlation": np.array([one.correlation for one in args]),
        }
        self._devices.update(rows["device"].tolist())
        return [event.name for event in timed.events], args, rows

    def _add_kernels(self, timed: Timed) -> None:
        names, args, rows = self._on_device(timed)
        rows |= {"name": self._kernel_names.of(names), "graph": np.array([one.graph for one in args])}
        shapes = Lookup(lambda _: len(shapes))
        which = shapes.of([(one.grid, one.block) for one in args])
        grid, block = np.array(list(shapes), np.uint64)[which].transpose(1, 2, 0)
        for index, axis in enumerate("xyz"):
            rows |= {f"grid_{axis}": grid[index] * block[index], f"block_{axis}": block[index]}
        if (chosen := self._is_collective.of(names) > 0).any():
            rows["collective"] = np.zeros(len(names), np.int64)
            own = {key: values[chosen] for key, values in rows.items()}
            rows["collective"][chosen] = self._collectives.add_kernels(timed.where(chosen), own)
        self.process.add("kernel_dispatch", rows)

    def _add_copies(self, timed: Timed) -> None:
        names, args, rows = self._on_device(timed)
        rows |= {"name": self._names.of(names), "direction": self._directions.of(names)}
        rows["host_memory"] = self._host_memories.of(names)
        rows["bytes"] = np.array([one.bytes or 0 for one in args])
        if any(one.bytes is None for one in args):
            self._copies_without_size.append(rows)
        else:
            self.process.add("memory_copy", rows)

    def _add_copies_without_size(self) -> None:
        """On ROCm only the call has the size, and it may be anywhere in the file."""
        sizes = np.concatenate([np.zeros((1, 2), np.int64), *self._sizes])
        correlation, size = sizes[np.argsort(sizes[:, 0])].T.copy()
        for rows in self._copies_without_size:
            call = np.minimum(np.searchsorted(correlation, rows["correlation"]), len(size) - 1)
            found = (correlation[call] == rows["correlation"]) & (correlation[call] != 0) & (rows["bytes"] == 0)
            self.process.add("memory_copy", rows | {"bytes": np.where(found, size[call], rows["bytes"])})

    def _note_thread_names(self, events: list[Event]) -> None:
        events = [event for event in events if event.name == "thread_name"]
        for event, args in zip(events, decode_args(self._trace.source, events, _Metadata), strict=True):
            if found := re.fullmatch(r"thread -?[0-9]+ \((.*)\)|(?!stream )(.+)", str(args.name)):
                self._thread_names[self._numbers[event.pid], self._numbers[event.tid]] = found[1] or found[2] or ""
