"""Why each rank's devices were idle, and the time in which only launches, copies or allocations went on."""

import re
from typing import ClassVar

import numpy as np

from hpcprof.reduce.analyses.lost_events import lacks_events
from hpcprof.reduce.arrays import LATEST
from hpcprof.reduce.coverage import Coverage, unite
from hpcprof.reduce.idle_gaps import Call, Gaps, Work
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.spread import Spread
from hpcprof.store.codec import Array, Columns
from hpcprof.store.schema import Direction, HostMemory

PARTS = {
    "host": "the host launched late",
    "mpi": "the host was in MPI",
    "dependency": "behind a copy or another stream",
    "queued": "gaps before queued kernels",
    "unknown": "unknown",
}
SMALL_COPY_BYTES = 16_384  # up to here, starting a copy takes longer than moving its bytes

_BATCH_ROWS = 1 << 17
_KEPT_CALLS = 1 << 16  # far more than a device's queues hold
_APIS = ("hip_api", "hsa_api", "cuda_api", "opencl_api")
_ALLOCATES = re.compile(
    r"(?!.*Async)((cuda|hip)(Ext|Host)?(Malloc|Alloc)|cuMem(Host)?Alloc|cl(CreateBuffer|CreateImage|SVMAlloc))"
)
_FREES = re.compile(r"(?!.*Async)((cuda|hip)(Host)?Free|cuMemFree|cl(ReleaseMemObject|SVMFree))")
_CALL = ("start", "end", "pid", "correlation", "kind")
_WORK = (*_CALL, "stream")
_ON_DEVICE = ("pid", "correlation", "stream", "device")


def _call_kind(name: str) -> int:
    return Call.ALLOCATES if _ALLOCATES.match(name) else Call.FREES if _FREES.match(name) else 0


def _in_order(parts: list[Columns], names: tuple[str, ...]) -> Columns:
    rows = {name: np.concatenate([np.empty(0, np.int64), *(part[name] for part in parts)]) for name in names}
    order = np.argsort(rows["start"], kind="stable")
    return {name: values[order] for name, values in rows.items()}


def _cut(rows: Columns, part: slice) -> Columns:
    return {name: values[part] for name, values in rows.items()}


class IdleScan(Scan[int, tuple[Report, Report]]):
    reads: ClassVar = {
        "kernel_dispatch": _ON_DEVICE,
        "memory_copy": (*_ON_DEVICE, "bytes", "direction", "host_memory"),
        "mpi_api": (),
        **dict.fromkeys(_APIS, ("name", "pid", "correlation", "waits")),
    }

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._has_work = bool(rank.reader.row_count("kernel_dispatch") or rank.reader.row_count("memory_copy"))
        self._gaps = Gaps(rank.pauses)
        self._copies = Coverage([["other"], ["other", "pageable"], ["other", "pageable", "small"]])
        self._work: list[Columns] = []
        self._calls: list[Columns] = []
        self._mpi = [(np.empty(0, np.int64), np.empty(0, np.int64))]
        self._new_rows = 0

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        if not self._has_work:
            return
        rows = {**rows, "end": np.maximum(rows["start"], rows["end"])}
        if table == "mpi_api":
            self._mpi.append((rows["start"], rows["end"]))
        elif table in _APIS:
            kind = self.rank.by_name(rows["name"], _call_kind, np.int64) | np.where(rows["waits"], Call.BLOCKS, 0)
            self._calls.append({**rows, "kind": kind})
        else:
            self._add_work(rows if table == "memory_copy" else {**rows, "kind": np.zeros(len(rows["start"]), np.int64)})
        self._new_rows += len(rows["start"])
        if self._new_rows >= _BATCH_ROWS:
            self._settle(watermark)

    def _add_work(self, rows: Columns) -> None:
        kind = rows["kind"] if "kind" in rows else self._count_copies(rows)
        stream = rows["stream"].astype(np.int64) ^ rows["device"].astype(np.int64) << 48
        self._work.append({**rows, "kind": kind, "stream": stream})
        small, pageable = kind & Work.SMALL > 0, kind & Work.PAGEABLE > 0
        for layer, chosen in (("small", small), ("pageable", pageable), ("other", ~small & ~pageable)):
            self._copies.add(layer, rows["start"][chosen], rows["end"][chosen])

    def _count_copies(self, rows: Columns) -> Array:
        """Returns the kind of each. One of unknown size is neither small nor large."""
        crosses = np.isin(rows["direction"], (Direction.HOST_TO_DEVICE, Direction.DEVICE_TO_HOST))
        large = crosses & (rows["bytes"] > SMALL_COPY_BYTES)
        small = crosses & (rows["bytes"] > 0) & ~large & (rows["correlation"] != 0)  # a page fault has no call
        pageable, pinned = (large & (rows["host_memory"] == kind) for kind in (HostMemory.PAGEABLE, HostMemory.PINNED))
        length = rows["end"] - rows["start"]
        for name, chosen in (("small", small), ("pageable", pageable), ("pinned", pinned)):
            moved, time = int(rows["bytes"][chosen].sum()), int(length[chosen].sum())
            self._gaps.sums.update({f"{name}_count": int(chosen.sum()), f"{name}_bytes": moved, f"{name}_ns": time})
            self._gaps.note_worst(name, rows["start"][chosen], length[chosen])
        return np.asarray(int(Work.COPY) + small * int(Work.SMALL) + pageable * int(Work.PAGEABLE))

    def _settle(self, watermark: int) -> None:
        self._new_rows = 0
        self._copies.settle(watermark)
        work, calls, mpi = _in_order(self._work, _WORK), _in_order(self._calls, _CALL), unite(self._mpi)
        if ready := int(np.searchsorted(work["start"], watermark)):
            self._gaps.take(_cut(work, slice(ready)), calls, mpi)
        self._work = [_cut(work, slice(ready, None))]
        passed = int(np.searchsorted(calls["start"], watermark))
        self._calls = [_cut(calls, slice(max(0, passed - _KEPT_CALLS), None))]
        needed = mpi[1] > self._gaps.busy_until
        starts, ends = mpi[0][needed], mpi[1][needed]
        # In one gap of very many calls only their sum matters, so the oldest become one.
        if (old := int(np.searchsorted(starts, watermark)) - _KEPT_CALLS) > 1:
            ends[1] = starts[1] + (ends[1 : old + 1] - starts[1 : old + 1]).sum()
            starts, ends = (np.delete(side, slice(2, old + 1)) for side in (starts, ends))
        self._mpi = [(starts, ends)]

    def summary(self) -> dict[int, tuple[Report, Report]]:
        if not self._has_work:
            return {}
        self._settle(LATEST)
        sums = self._gaps.sums
        other, with_pageable, with_small = self._copies.lengths()

        def at(name: str) -> int | None:
            return self._gaps.worst[name][1] if name in self._gaps.worst else None

        def copies(name: str) -> Report:
            return {"count": sums[f"{name}_count"], "bytes": sums[f"{name}_bytes"], "total_ns": sums[f"{name}_ns"]}

        def gaps(name: str) -> Report:
            return {"count": sums[f"{name}_gaps"], "exposed_ns": sums[f"{name}_ns"], "at_ns": at(name)}

        small_ns = with_small - with_pageable + sums["before_small_copy_ns"]
        overheads = {
            "launches": gaps("launch"),
            "allocations": gaps("allocation"),
            "frees": gaps("free"),
            "small_copies": {**copies("small"), "exposed_ns": small_ns, "at_ns": at("small")},
            "pageable_copies": {**copies("pageable"), "exposed_ns": with_pageable - other, "at_ns": at("pageable")},
            "pinned_copies": copies("pinned"),
        }
        return {self.rank.number: ({f"{part}_ns": sums[f"{part}_ns"] for part in PARTS}, overheads)}


def describe(results: Results, report: Report) -> None:
    by_rank = results.summaries.of(IdleScan)
    for rank in report["ranks"]:
        rank["gpu_idle"], rank["gpu_overheads"] = (
            by_rank.get(rank["rank"], (None, None)) if rank["gpu"] else (None, None)
        )
        if rank["gpu_idle"] and lacks_events(results, rank):
            rank["gpu_idle"] = {**dict.fromkeys(rank["gpu_idle"], 0), "unknown_ns": rank["gpu"]["idle_ns"]}
            rank["gpu_overheads"] = None
    sharing = {rank for device in report["shared_devices"] for rank in device["ranks"]}
    alone = [rank for rank in report["ranks"] if rank["gpu_idle"] and rank["rank"] not in sharing]
    report["gpu_idle"] = [
        {
            "part": part,
            "label": label,
            **Spread.over((rank["rank"], rank["gpu_idle"][f"{part}_ns"]) for rank in alone).describe(),
        }
        for part, label in PARTS.items()
        if alone
    ]
