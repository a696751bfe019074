"""Turns batches of one process's records into rows, as the ROCm probe would have written them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hpcprof.importers.formats.rocprofv3.collectives import Collectives
from hpcprof.importers.runtime_calls import waits
from hpcprof.importers.trace import Trace
from hpcprof.record.kernel_names import readable
from hpcprof.reduce.names import is_communication_kernel
from hpcprof.store.codec import Array, Columns, take
from hpcprof.store.schema import Direction, MarkerKind, MarkerSource, MemoryAction, Scope

Key = TypeVar("Key", bound=Hashable)

SCRATCH = "scratch memory events"
COUNTERS = "hardware counter records"
PC_SAMPLES = "program counter samples"
DETACHED_RANGES = ("roctxRangeStartA", "roctxProcessRangeA")

_PID_LIMIT = 1 << 22  # Linux's
_TABLES = {"HIP": "hip_api", "HSA": "hsa_api", "RCCL": "rccl_api", "ROCDECODE": "rocdecode_api", "MARKER": "marker_api"}
_PAUSES = {"roctxProfilerPause": True, "roctxProfilerResume": False}


class Gpu(NamedTuple):
    number: int  # among the node's GPUs
    name: str
    bus_id: str = ""


@dataclass
class Node:
    host: str = ""
    machine_id: str = ""
    kernel: str = ""

    @property
    def clock(self) -> str:
        """No output has the boot id. Containers from one image share a machine id, so it takes a real name too."""
        named = self.host and not self.host.startswith("localhost")
        return f"the boot clock of {self.host} {self.machine_id} {self.kernel}" if named else ""


def bus_id(domain: int, location: int) -> str:
    return f"{domain:04x}:{location >> 8 & 0xFF:02x}:{location >> 3 & 0x1F:02x}.{location & 7}" if location else ""


def free_pid(pid: int, taken: set[int]) -> int:
    """Processes of different nodes in one file may have one id. The later one gets an id that Linux never gives."""
    while pid in taken:
        pid += _PID_LIMIT
    taken.add(pid)
    return pid


def distinct(keys: Sequence[Key]) -> tuple[list[Key], Array]:
    """Each key once, and the place among them of every one."""
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    return list(places), np.fromiter(map(places.__getitem__, keys), np.int64, len(keys))


@lru_cache(maxsize=4096)
def kernel_name(symbol: str) -> str:
    return readable(symbol.removesuffix(" [clone .kd]")) or "unknown kernel"


def table_of(domain: str, name: str) -> str:
    """Or else, for a call that has no table, the kind under which it is skipped."""
    domain = domain.upper().removeprefix("ROCM_")
    if domain.startswith("MARKER_CONTROL") and name in _PAUSES:
        return "pauses"
    if domain.startswith(("MARKER_CONTROL", "MARKER_NAME")) or name == "roctxGetThreadId":
        return "ROCTx calls that mark nothing"
    return _TABLES.get(domain.partition("_")[0]) or f"calls of the domain {domain[:40] or 'unknown'}"


def _direction(operation: str) -> Direction:
    return Direction.__members__.get(operation.upper().removeprefix("MEMORY_COPY_"), Direction.UNKNOWN)


class Events:
    """`rows` always has start, end, tid and correlation. `gpu_of` takes an agent, and gives None for a CPU."""

    def __init__(self, trace: Trace, pid: int, gpu_of: Callable[[Any], Gpu | None]) -> None:
        self.process = trace.process(pid)
        self.collectives = Collectives()
        self._trace = trace
        self._gpu_of = gpu_of
        self._described: set[int] = set()
        self._allocated: dict[int, tuple[int, int]] = {}
        self._switches: list[tuple[int, bool]] = []

    def calls(self, rows: Columns, domains: Sequence[str], names: Sequence[str], detached: Array | bool) -> None:
        """A marker's name is its text."""
        kinds, kind = distinct(list(zip(domains, names, strict=True)))
        rows = self._timed({**rows, "kind": kind, "detached": np.broadcast_to(detached, kind.shape)})
        tables, table = distinct([table_of(*pair) for pair in kinds])
        texts = [name for _, name in kinds]
        for place, name in enumerate(tables):
            chosen = take(rows, table[rows["kind"]] == place)
            self._calls_of(name, chosen, texts, chosen.pop("kind"), chosen.pop("detached"))

    def kernels(self, rows: Columns, symbols: Sequence[str], agents: Sequence[Hashable]) -> None:
        """`rows` also has the stream, the grid and the block."""
        unique, place = distinct(symbols)
        names = [kernel_name(symbol) for symbol in unique]
        rows = self._timed(
            {
                **rows,
                "name": self._interned(names)[place],
                "device": self._devices(agents),
                "is_rccl": np.array([is_communication_kernel(name) for name in names], bool)[place],
            }
        )
        is_rccl = rows.pop("is_rccl")
        self.process.add("kernel_dispatch", take(rows, ~is_rccl))
        self.collectives.hold_kernels(take(rows, is_rccl))

    def copies(
        self, rows: Columns, operations: Sequence[str], sources: Sequence[Hashable], targets: Sequence[Hashable]
    ) -> None:
        """`rows` may have bytes."""
        unique, place = distinct(operations)
        direction = np.array([_direction(operation) for operation in unique], np.uint8)[place]
        source, target = self._devices(sources), self._devices(targets)
        direction[(direction == Direction.DEVICE_TO_DEVICE) & (source != target)] = Direction.PEER_TO_PEER
        device = np.where(direction == Direction.HOST_TO_DEVICE, target, source)
        device[direction == Direction.HOST_TO_HOST] = -1
        name = self._interned([f"copy {member.name.lower().replace('_', ' ')}" for member in Direction])[direction]
        self.process.add("memory_copy", self._timed({**rows, "name": name, "device": device, "direction": direction}))

    def allocations(self, rows: Columns, operations: Sequence[str], agents: Sequence[Hashable]) -> None:
        """`rows` also has address and bytes. The SDK gives a free nothing but its address."""
        frees = np.array(["FREE" in operation.upper() for operation in operations], bool)
        rows = self._timed({**rows, "action": frees, "device": self._devices(agents)})
        rows = take(rows, np.argsort(np.where(rows["action"], rows["start"], rows["end"]), kind="stable"))
        known = rows["address"] != 0
        self._trace.skip("allocations and frees with no address", int((~known).sum()))
        rows = take(rows, known)
        known = np.ones(len(rows["start"]), bool)
        for at, (address, is_free) in enumerate(zip(rows["address"].tolist(), rows["action"].tolist(), strict=True)):
            if not is_free:
                self._allocated[address] = int(rows["bytes"][at]), int(rows["device"][at])
            elif address in self._allocated:
                rows["bytes"][at], rows["device"][at] = self._allocated.pop(address)
            else:
                known[at] = False
        self._trace.skip("frees of memory whose allocation is not in the trace", int((~known).sum()))
        rows["action"] = np.where(rows["action"], MemoryAction.FREE, MemoryAction.ALLOCATE)
        rows["name"] = self._interned([member.name.lower() for member in MemoryAction])[rows["action"]]
        self.process.add("memory_allocation", take(rows, known))

    def finish(self, write_calls: bool = True) -> None:
        calls, kernels, inner = self.collectives.tied()
        if calls and write_calls:
            self._trace.skip("RCCL calls that RCCL made itself", inner)
            self.process.add("rccl_api", {**calls, "name": self._interned(self.collectives.names)[calls["name"]]})
        if kernels:
            self.process.add("kernel_dispatch", kernels)
        since = 0
        for time, pauses in sorted(self._switches):
            if since and not pauses:
                self.process.row("pauses", start=since, end=time, name="roctxProfilerPause")
            since = (since or time) if pauses else 0

    def _calls_of(self, table: str, rows: Columns, texts: list[str], text: Array, detached: Array) -> None:
        self.collectives.note_calls(table, rows, texts, text)
        if table == "pauses":
            self._switches += zip(rows["end"].tolist(), (_PAUSES[texts[n]] for n in text), strict=True)
        elif table not in _TABLES.values():
            self._trace.skip(table, len(text))
        elif table != "rccl_api":
            used, text = np.unique(text, return_inverse=True)
            names = [texts[n] for n in used]
            if table == "marker_api":
                more = self._of_markers(rows, detached)
                del rows["correlation"]
            else:
                more = {"waits": np.array([waits(name) for name in names], np.uint8)[text]}
            self.process.add(table, {**rows, **more, "name": self._interned(names)[text]})

    @staticmethod
    def _of_markers(rows: Columns, detached: Array) -> Mapping[str, Any]:
        return {
            "kind": np.where(rows["start"] == rows["end"], MarkerKind.MARK, MarkerKind.RANGE),
            "scope": np.where(detached | (rows["tid"] == 0), Scope.DETACHED, Scope.THREAD),
            "source": MarkerSource.ROCTX,
        }

    def _timed(self, rows: Columns) -> Columns:
        """The SDK leaves a time at 0 where the GPU gave none."""
        timed = (rows["start"] > 0) & (rows["end"] > 0)
        if not timed.all():
            self._trace.skip("records without a time", int((~timed).sum()))
            self._trace.warn("records without a time were left out")
        return take(rows, timed)

    def _interned(self, texts: Sequence[str]) -> Array:
        return np.array([self.process.intern(text) for text in texts], np.uint32)

    def _devices(self, agents: Sequence[Hashable]) -> Array:
        unique, place = distinct(agents)
        gpus = [self._gpu_of(agent) for agent in unique]
        for gpu in filter(None, gpus):
            if gpu.number not in self._described:
                self._described.add(gpu.number)
                if not 0 <= gpu.number < 1 << 31:
                    raise self._trace.source.error("the list of agents", f"{gpu.number} is not a possible GPU")
                self.process.row("devices", device=gpu.number, name=gpu.name, api="rocm", bus_id=gpu.bus_id)
        devices: Array = np.array([gpu.number if gpu else -1 for gpu in gpus], np.int32)[place]
        return devices
