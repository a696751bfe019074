"""Mails what each rank's host and devices did to its slices of time, from which the walk reads it."""

import hashlib
from dataclasses import dataclass, field
from enum import IntEnum
from typing import ClassVar

import numpy as np

from hpcprof.errors import RankFileError
from hpcprof.reduce import names
from hpcprof.reduce.arrays import EARLIEST, LATEST, records, rows_by_value, scatter, sum_by
from hpcprof.reduce.exchange import Topic
from hpcprof.reduce.job import Job
from hpcprof.reduce.launch_sites import UNKNOWN, Launches
from hpcprof.reduce.region_labels import NO_REGION
from hpcprof.reduce.regions import lanes
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.store.codec import Array, Columns
from hpcprof.store.reader import RankReader
from hpcprof.store.schema import TABLES

NEAR_NS = 10_000  # covers the gap between queued kernels, and the usual error of a device's clock
SLICE_ROWS = 1 << 19
_SAMPLED_FILES = 8
_SAMPLES_PER_FILE = 1 << 13

_DEVICE_APIS = [name for name, table in TABLES.items() if table.has("waits")]
_CALL_TABLES = ("mpi_api", "rccl_api", *_DEVICE_APIS)
_WORK_TABLES = ("kernel_dispatch", "memory_copy")
_TABLES = (*_CALL_TABLES, *_WORK_TABLES, "marker_api")


class Part(IntEnum):
    OUTSIDE = 0
    KERNELS = 1
    COMM_KERNELS = 2
    COPIES = 3
    DEVICE_CALLS = 4
    LAUNCH = 5
    MPI = 6
    MPI_SETUP = 7
    DEVICE_IDLE = 8
    UNFINISHED = 9
    NOT_RECORDED = 10
    NOT_STARTED = 11


# `name` is a hash, and `launch` one of process and correlation, or 0. A pause counts as a call.
_ACTIVITY = [("start", "i8"), ("end", "i8"), ("name", "i8"), ("launch", "u8"), ("rank", "i4"), ("part", "u1")]
CALLS = Topic("path_calls", np.dtype([*_ACTIVITY, ("waits", "?")]))
WORK = Topic("path_work", np.dtype([*_ACTIVITY, ("pid", "i4"), ("device", "i4"), ("stream", "u8"), ("region", "i8")]))
# The host is in `region` from `start` until the rank's next row.
REGIONS = Topic("path_regions", np.dtype([("start", "i8"), ("region", "i8"), ("rank", "i4")]))


@dataclass(frozen=True)
class Lifetime:
    start: int
    end: int
    awaits_work_from: int  # device work that ends from then on is taken to have kept the rank alive


@dataclass
class Activities:
    lifetimes: dict[int, Lifetime] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)  # by hash

    def __add__(self, other: "Activities") -> "Activities":
        self.lifetimes |= other.lifetimes
        self.names |= other.names
        return self


def plan_slices(job: Job) -> Array | None:
    """Times that divide the job into slices of about SLICE_ROWS events. None where there is no path to trace."""
    if not job.rows(*_WORK_TABLES) and not (len(job.launch.files) > 1 and job.rows("mpi_api")):
        return None
    counts = [sum(job.row_counts[file.info.rank].get(table, 0) for table in _TABLES) for file in job.launch.files]
    slices = -(-sum(counts) // SLICE_ROWS)
    samples = [np.empty(0, np.int64)]
    if slices > 1:  # a file is as likely to be sampled as it is large
        chosen = np.searchsorted(np.cumsum(counts), (np.arange(_SAMPLED_FILES) + 0.5) * sum(counts) / _SAMPLED_FILES)
        for index, weight in zip(*np.unique(chosen, return_counts=True), strict=True):
            samples.append(_sample_starts(job, index, max(1, counts[index] // _SAMPLES_PER_FILE)).repeat(weight))
    times = np.sort(np.concatenate(samples))
    inner = times[np.arange(1, slices) * len(times) // slices] if len(times) else times
    return np.unique(np.concatenate([[EARLIEST], inner, [LATEST]]))


def _sample_starts(job: Job, index: int, stride: int) -> Array:
    file = job.launch.files[index]
    try:
        with RankReader(file.path) as reader:
            starts = [rows["start"][::stride].copy() for table in _TABLES for rows in reader.chunks(table, ["start"])]
            reader.take_losses()  # the scan tells of them
    except RankFileError:  # the scan reports it
        starts = []
    return job.clocks[file.info.clock].to_common(np.concatenate([np.empty(0, np.int64), *starts]))


class ActivityScan(Scan[None, Activities]):
    reads: ClassVar = {
        "mpi_api": ("name", "unfinished"),
        "rccl_api": ("name", "unfinished"),
        **dict.fromkeys(_DEVICE_APIS, ("name", "unfinished", "pid", "correlation", "waits")),
        "kernel_dispatch": ("name", "pid", "correlation", "device", "stream", "collective"),
        "memory_copy": ("name", "pid", "correlation", "device", "stream"),
        "marker_api": ("pid", "tid"),
    }

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        assert rank.plan.path_edges is not None
        self._edges = rank.plan.path_edges
        self._found = Activities()
        self._hashes: dict[str, int] = {}
        self._main_thread: tuple[int, int] | None = None  # pid and tid: the one longest in the first ranges
        self._last_change: dict[int, tuple[int, int]] = {}  # by slice: when, and to which region

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        if table == "marker_api":
            self._add_markers(rows)
            return
        fields = {**rows, "name": self.rank.by_name(rows["name"], self._hash, np.int64)}
        if "correlation" in self.reads[table]:
            fields["launch"] = np.where(rows["correlation"] != 0, scatter(rows["pid"], rows["correlation"]), 0)
        if table in _WORK_TABLES:
            self._mail(WORK, {**fields, "part": self._work_part(table, rows), "region": self._launched_from(rows)})
        else:
            part = self.rank.by_name(rows["name"], _mpi_part, np.uint8) if table == "mpi_api" else Part.DEVICE_CALLS
            self._mail(CALLS, {**fields, "part": np.where(rows["unfinished"], Part.UNFINISHED, part)})

    def summary(self) -> dict[None, Activities]:
        rank = self.rank
        start, end = rank.pauses
        self._mail(CALLS, {"start": start, "end": end, "part": np.full(len(start), Part.NOT_RECORDED)})
        if self._last_change:
            self._carry_regions_over()
        has_calls = any(rank.reader.row_count(table) for table in _CALL_TABLES)
        lifetime = Lifetime(rank.start_ns, rank.end_ns, rank.end_ns - NEAR_NS if has_calls else rank.start_ns)
        self._found.lifetimes[rank.number] = lifetime
        return {None: self._found}

    def _hash(self, name: str) -> int:
        if name not in self._hashes:
            digest = hashlib.blake2b(name.encode(errors="backslashreplace"), digest_size=7).digest()
            self._hashes[name] = int.from_bytes(digest, "little") + 1
            self._found.names[self._hashes[name]] = name
        return self._hashes[name]

    def _work_part(self, table: str, rows: Columns) -> Array:
        if table == "memory_copy":
            return np.full(len(rows["name"]), Part.COPIES)
        return np.where(self.rank.by_name(rows["name"], names.is_communication_kernel), Part.COMM_KERNELS, Part.KERNELS)

    def _mail(self, topic: Topic, fields: Columns) -> None:
        """A row goes to every slice that it touches or comes near."""
        rank = self.rank
        start = np.clip(fields["start"], rank.start_ns, rank.end_ns)
        end = np.clip(fields["end"], start, rank.end_ns)
        defaults = {"name": 0, "launch": 0, "waits": 0, "rank": rank.number}
        rows = records(topic.dtype, len(start), {**defaults, **fields, "start": start, "end": end})
        slices, last = self._slice_of(start - NEAR_NS), self._slice_of(end + NEAR_NS)
        rank.mail.send(topic, slices, rows)
        if len(long := np.flatnonzero(last > slices)):
            copies = (last[long] - slices[long]).astype(np.int64)
            further = np.repeat(last[long] + 1 - np.cumsum(copies), copies) + np.arange(copies.sum())
            rank.mail.send(topic, further.astype(slices.dtype), rows.take(np.repeat(long, copies)))

    def _slice_of(self, times: Array) -> Array:
        return np.searchsorted(self._edges[1:-1], times, "right").astype(np.min_scalar_type(len(self._edges)))

    def _add_markers(self, rows: Columns) -> None:
        """The host's region is that of the thread which last opened or closed a range, or else the main thread's."""
        if self._main_thread is None:
            _, firsts, thread = np.unique(lanes(rows["pid"], rows["tid"]), return_index=True, return_inverse=True)
            row = firsts[sum_by(thread, rows["end"] - rows["start"], len(firsts)).argmax()]
            self._main_thread = int(rows["pid"][row]), int(rows["tid"][row])
        times, regions = np.concatenate([rows["start"], rows["end"]]), self.rank.regions
        ids = regions.id_at(np.tile(rows["pid"], 2), np.tile(rows["tid"], 2), times)
        outside = np.flatnonzero(ids == NO_REGION)
        pid, tid = (np.full(len(outside), number) for number in self._main_thread)
        ids[outside] = regions.id_at(pid, tid, times[outside])
        slices = self._slice_of(times)
        self._mail_regions(slices, times, ids)
        for number, chosen in rows_by_value(slices):
            latest = times[chosen].max()
            change = int(latest), int(ids[chosen][times[chosen] == latest].max())
            self._last_change[number] = max(change, self._last_change.get(number, change))

    def _carry_regions_over(self) -> None:
        """Repeats in each slice the last change before it."""
        slices = np.arange(min(self._last_change) + 1, len(self._edges) - 1)
        known = sorted(self._last_change)
        changes = np.array([self._last_change[number] for number in known])[np.searchsorted(known, slices) - 1]
        self._mail_regions(slices.astype(np.min_scalar_type(len(self._edges))), *changes.T)

    def _mail_regions(self, slices: Array, times: Array, ids: Array) -> None:
        rows = records(REGIONS.dtype, len(times), {"start": times, "region": ids, "rank": self.rank.number})
        self.rank.mail.send(REGIONS, slices, rows)

    def _launched_from(self, rows: Columns) -> Array:
        if not self.rank.reader.row_count("marker_api"):
            return np.full(len(rows["pid"]), NO_REGION)
        nodes = self.rank.shared(Launches).nodes(rows)
        return np.where(nodes == UNKNOWN, NO_REGION, self.rank.regions.ids[nodes])


def _mpi_part(call: str) -> Part:
    return Part.MPI_SETUP if names.is_setup(call) else Part.MPI
