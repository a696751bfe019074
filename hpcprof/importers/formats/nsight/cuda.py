"""CUPTI's tables, which become the rows that the CUDA probe writes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from hpcprof.importers.database import Batch, Default
from hpcprof.importers.formats.nsight.nccl import Calls
from hpcprof.importers.formats.nsight.session import COPIES, GRAPHS, KERNELS, NULL, Export, chosen
from hpcprof.importers.runtime_calls import waits
from hpcprof.importers.trace import Process
from hpcprof.record.kernel_names import readable
from hpcprof.store.codec import Array
from hpcprof.store.schema import Direction, HostMemory, MemoryAction

_BACKTRACE_CLASS = 67  # a second row for a call, around the first
# By `copyKind`.
_COPY_KINDS = (
    ("Memcpy", Direction.UNKNOWN),
    ("Memcpy HtoD", Direction.HOST_TO_DEVICE),
    ("Memcpy DtoH", Direction.DEVICE_TO_HOST),
    ("Memcpy HtoA", Direction.HOST_TO_DEVICE),
    ("Memcpy AtoH", Direction.DEVICE_TO_HOST),
    *((f"Memcpy {way}", Direction.DEVICE_TO_DEVICE) for way in ("AtoA", "AtoD", "DtoA", "DtoD")),
    ("Memcpy HtoH", Direction.HOST_TO_HOST),
    ("Memcpy PtoP", Direction.PEER_TO_PEER),
    ("Unified memory HtoD", Direction.HOST_TO_DEVICE),
    ("Unified memory DtoH", Direction.DEVICE_TO_HOST),
    ("Unified memory DtoD", Direction.PEER_TO_PEER),
)
# By `memKind`, `srcKind` and `dstKind`. The first two are the host's.
_MEMORIES = ("pageable host", "pinned host", "device", "array", "managed", "static device", "static managed")


def read(export: Export, collectives: Calls) -> dict[int, int]:
    """Returns the time of each process's first call."""
    first_calls = _read_calls(export, collectives)
    work = _Work(export)
    work.read_kernels(collectives)
    work.read_graphs()
    work.read_copies()
    work.read_memory()
    work.describe_devices()
    return first_calls


def _mapped(numbers: Array, function: Callable[[int], Any]) -> Array:
    distinct, index = np.unique(numbers, return_inverse=True)
    values: Array = np.array([function(number) for number in distinct.tolist()])
    return values[index]


def _texts(process: Process, numbers: Array, function: Callable[[int], str]) -> Array:
    return _mapped(numbers, lambda number: process.intern(function(number)))


def _call_name(name: str) -> str:
    """Without the endings for versions and per-thread streams."""
    name = name[2:] if name.startswith("__cudaLaunch") else name
    return name[:2] + name[2:].partition("_")[0]


def _read_calls(export: Export, collectives: Calls) -> dict[int, int]:
    first_calls: dict[int, int] = {}
    name = cache(lambda number: _call_name(export.text(number)))
    wanted = {"nameId": 0, "correlationId": 0, "eventClass": 0}
    for process, batch in export.events("CUPTI_ACTIVITY_KIND_RUNTIME", "globalTid", wanted, ("end", "nameId")):
        repeats = batch["eventClass"] == _BACKTRACE_CLASS
        export.trace.skip("backtraces of CUDA calls", int(repeats.sum()))
        if repeats.all():
            continue
        rows, pid = chosen(batch, ~repeats), process.part.pid
        first_calls[pid] = min(first_calls.get(pid, -NULL), int(rows["start"].min()))
        collectives.note_cuda_calls(pid, rows)
        process.add(
            "cuda_api",
            {
                **{column: rows[column] for column in ("start", "end", "tid", "unfinished")},
                "name": _texts(process, rows["nameId"], name),
                "correlation": rows["correlationId"],
                "waits": _mapped(rows["nameId"], lambda number: waits(name(number))),
            },
        )
    return first_calls


class _Work:
    def __init__(self, export: Export) -> None:
        self._export = export
        self._devices: dict[Process, set[int]] = defaultdict(set)

    def _on_streams(self, table: str, wanted: Mapping[str, Default]) -> Iterator[tuple[Process, Batch, Batch]]:
        """With the columns that all work has."""
        common = {"deviceId": -1, "streamId": 0, "correlationId": 0}
        for process, batch in self._export.events(table, "globalPid", {**common, **wanted}, ("end",)):
            self._devices[process].update(np.unique(batch["deviceId"]).tolist())
            columns = {name.removesuffix("Id"): batch[name] for name in ("start", "end", "unfinished", *common)}
            yield process, batch, columns

    def read_kernels(self, collectives: Calls) -> None:
        name = cache(lambda number: readable(self._export.text(number)))
        shape = {f"{part}{axis}": 0 for part in ("grid", "block") for axis in "XYZ"}
        wanted = {"mangledName": NULL, "demangledName": NULL, "shortName": NULL, "graphId": 0, **shape}
        for process, batch, columns in self._on_streams(KERNELS, wanted):
            # Demangled here, a kernel has the name that it has in a recording.
            numbers = batch["mangledName"]
            for other in ("demangledName", "shortName"):
                numbers = np.where(_mapped(numbers, self._export.strings.__contains__), numbers, batch[other])
            for axis in "XYZ":
                columns[f"block_{axis.lower()}"] = batch[f"block{axis}"]
                columns[f"grid_{axis.lower()}"] = batch[f"grid{axis}"] * batch[f"block{axis}"]
            columns["collective"] = collectives.launched_by(process.part.pid, batch["correlationId"])
            process.add(
                "kernel_dispatch", {**columns, "name": _texts(process, numbers, name), "graph": batch["graphId"]}
            )

    def read_graphs(self) -> None:
        for process, batch, columns in self._on_streams(GRAPHS, {"graphId": 0}):
            self._export.trace.warn(
                "each launch of a CUDA graph counts as one compute kernel, with its copies, collectives and gaps; "
                "record with --cuda-graph-trace=node to tell them apart"
            )
            names = _texts(process, batch["graphId"], "CUDA graph {}".format)
            process.add("kernel_dispatch", {**columns, "name": names, "graph": batch["graphId"]})

    def read_copies(self) -> None:
        wanted = {"bytes": 0, "copyKind": 0, "srcKind": -1, "dstKind": -1}
        for process, batch, columns in self._on_streams(COPIES, wanted):
            pageable, pinned = ((batch["srcKind"] == kind) | (batch["dstKind"] == kind) for kind in (0, 1))
            columns["host_memory"] = np.select([pageable, pinned], [HostMemory.PAGEABLE, HostMemory.PINNED])
            kinds = np.where((batch["copyKind"] >= 0) & (batch["copyKind"] < len(_COPY_KINDS)), batch["copyKind"], 0)
            columns["name"] = _texts(process, kinds, lambda kind: _COPY_KINDS[kind][0])
            columns["direction"] = _mapped(kinds, lambda kind: _COPY_KINDS[kind][1])
            process.add("memory_copy", {**columns, "bytes": batch["bytes"]})
        for process, batch, columns in self._on_streams("CUPTI_ACTIVITY_KIND_MEMSET", {"bytes": 0}):
            process.add(
                "memory_copy", {**columns, "bytes": batch["bytes"], "name": "Memset", "direction": Direction.FILL}
            )

    def read_memory(self) -> None:
        def name(kind: int) -> str:
            return f"{_MEMORIES[kind]} memory" if 0 <= kind < len(_MEMORIES) else "memory"

        wanted = {"deviceId": -1, "address": 0, "bytes": 0, "memKind": -1, "memoryOperationType": 0, "correlationId": 0}
        for process, batch in self._export.events("CUDA_GPU_MEMORY_USAGE_EVENTS", "globalPid", wanted):
            devices = np.where(np.isin(batch["memKind"], (0, 1)), -1, batch["deviceId"])
            self._devices[process].update(np.unique(devices).tolist())
            process.add(
                "memory_allocation",
                {
                    "start": batch["start"],
                    "end": batch["start"],
                    "name": _texts(process, batch["memKind"], name),
                    "device": devices,
                    "correlation": batch["correlationId"],
                    "bytes": batch["bytes"],
                    "action": np.where(batch["memoryOperationType"], MemoryAction.FREE, MemoryAction.ALLOCATE),
                    "address": batch["address"].view(np.uint64),
                },
            )

    def describe_devices(self) -> None:
        rows = self._export.database.rows
        gpus = list(rows("TARGET_INFO_GPU", {"id": -1, "cuDevice": -1, "name": "", "busLocation": ""}))
        by_id = {gpu: (name, bus) for gpu, _, name, bus in gpus}
        by_ordinal = {ordinal: gpu for gpu, ordinal, _, _ in gpus}
        # CUDA_VISIBLE_DEVICES gives each process its own numbers.
        visible = {row[:2]: row[2] for row in rows("TARGET_INFO_CUDA_DEVICE", {"pid": 0, "cudaId": -1, "gpuId": -1})}
        for process, devices in self._devices.items():
            for device in sorted(devices - {-1}):
                gpu = visible.get((process.part.pid, device)) if visible else by_ordinal.get(device)
                name, bus = by_id.get(gpu, ("", ""))
                process.row("devices", device=device, name=name, api="cuda", bus_id=bus.lower()[-12:])
