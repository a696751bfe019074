"""Stage 1: one streaming pass over each rank file, shared by every analysis."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from hpcprof.clock.alignment import ClockMap
from hpcprof.errors import HpcprofError, RankFileError
from hpcprof.reduce.arrays import LATEST, map_names
from hpcprof.reduce.coverage import Intervals, unite
from hpcprof.reduce.exchange import Mail, Workers
from hpcprof.reduce.job import Job, common_time, on_common_timeline
from hpcprof.reduce.regions import Regions
from hpcprof.reduce.spool import Spool
from hpcprof.reduce.timeline.grid import Grid
from hpcprof.store.codec import Array, Columns
from hpcprof.store.launches import RankFile
from hpcprof.store.polls import without_time_between
from hpcprof.store.reader import RankReader
from hpcprof.store.schema import TABLES

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

SUMMARY_CAUSES = ("--max-size", "--summary")
BATCH_FILES = 32
_LEAST_BATCH_ROWS, _MOST_BATCH_ROWS = 1 << 13, 1 << 20
_LEAST_BATCHES = 16  # so that a small job has work for every process too


@dataclass
class Plan:
    """What every rank's scan knows of the job."""

    recorded: Array  # the ranks that have a file, in order
    partitions: int
    has_regions: bool = False
    channels: frozenset[str] | None = None  # those of which regions are made; None: all
    scratch: Path | None = None
    ended_well: bool = False  # every rank did
    for_clocks: bool = False  # the pass that aligns them, before the one for the report
    path_edges: Array | None = None  # of the critical path's slices of time; None: it is not traced
    grid: Grid = field(default_factory=Grid)

    def is_recorded(self, ranks: Array) -> Array:
        found: Array = self.recorded.take(self.recorded.searchsorted(ranks), mode="clip") == ranks
        return found


@dataclass
class Rank:
    """A rank whose file is being scanned."""

    file: RankFile
    reader: RankReader
    clock: ClockMap
    plan: Plan
    mail: Mail
    cleanup: ExitStack  # unwound when its scan is over
    _shared: dict[Any, Any] = field(default_factory=dict)

    @property
    def number(self) -> int:
        return self.file.info.rank

    @property
    def end_state(self) -> str:
        """Only watching the file tells a running rank from a lost one. The launch has, and this is one more look."""
        if self.reader.info.end_state != "running" or self.reader.status.time_ns != self.file.status.time_ns:
            return self.reader.info.end_state
        return self.file.info.end_state

    @cached_property
    def start_ns(self) -> int:
        return common_time(self.clock, self.reader.info.start_ns)

    @cached_property
    def end_ns(self) -> int:
        return max(self.start_ns, common_time(self.clock, self.reader.status.time_ns))

    @cached_property
    def pauses(self) -> Intervals:
        """The time whose events the file lacks, in order: it was not being recorded, or only as a summary."""
        return self._pauses_but_for(())

    @cached_property
    def true_pauses(self) -> Intervals:
        """The time in which it was not being recorded at all."""
        return self._pauses_but_for(SUMMARY_CAUSES)

    def _pauses_but_for(self, causes: Sequence[str]) -> Intervals:
        rows = self.reader.read("pauses", ["start", "end", "name", "pid", "unfinished"])
        # A worker that inherits a pause and never ends it does not speak for the process that does.
        resumed = np.unique(rows["pid"][(rows["unfinished"] == 0) & (rows["pid"] != 0)])
        counts = np.isin(rows["pid"], [0, *resumed]) | (len(resumed) == 0)
        counts &= ~self.by_name(rows["name"], causes.__contains__)
        start, end = (self.clock.to_common(rows[side][counts]) for side in ("start", "end"))
        return unite([(np.clip(start, self.start_ns, self.end_ns), np.clip(end, self.start_ns, self.end_ns))])

    @cached_property
    def regions(self) -> Regions:
        """Made at the first use. Ask only where `plan.has_regions`."""
        return Regions(self.reader, self.clock, self.pauses, self.plan.channels, self.new_spool)

    def shared(self, make: Callable[["Rank"], Value]) -> Value:
        """What `make` makes of this rank, made once for all the scans."""
        if make not in self._shared:
            self._shared[make] = make(self)
            self.cleanup.callback(self._shared.clear)
        made: Value = self._shared[make]
        return made

    def new_spool(self) -> Spool:
        return self.cleanup.enter_context(closing(Spool(self.plan.scratch)))

    def by_name(self, names: Array, function: Callable[[str], Any], dtype: Any = bool) -> Array:
        """`function` of each row's name, called once for each name that occurs."""
        return map_names(names, lambda name: function(self.reader.names[name]), dtype)


class Scan(ABC, Generic[Key, Value]):
    """Summarises one rank. Where several ranks' summaries share a key, the values are added with `+`.

    That sum must not depend on the order, so that the report does not depend on how the work was divided.
    """

    reads: ClassVar[Mapping[str, Sequence[str]]] = {}  # columns by table, besides `start` and `end`

    def __init__(self, rank: Rank) -> None:
        self.rank = rank

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        """Takes some rows, on the common timeline. No later row of its tables starts before `watermark`."""

    @abstractmethod
    def summary(self) -> dict[Key, Value]: ...


ScanType = type[Scan[Any, Any]]


@dataclass
class Summaries:
    """The scans of any number of ranks."""

    by_scan: dict[ScanType, dict[Any, Any]] = field(default_factory=dict)
    failed: dict[int, RankFileError] = field(default_factory=dict)  # by rank

    def of(self, scan: type[Scan[Key, Value]]) -> dict[Key, Value]:
        return self.by_scan.get(scan, {})

    def absorb(self, other: "Summaries") -> None:
        self.failed |= other.failed
        for scan, summary in other.by_scan.items():
            mine = self.by_scan.setdefault(scan, {})
            for key, value in summary.items():
                mine[key] = mine[key] + value if key in mine else value


def scan_job(job: Job, workers: Workers, plan: Plan, scans: Sequence[ScanType], activity: str) -> Summaries:
    summaries = Summaries()
    for batch in workers.map(activity, partial(scan_ranks, scans, plan), _batches(job)):
        summaries.absorb(batch)
    if len(summaries.failed) == len(job.launch.files):
        raise HpcprofError(str(summaries.failed[min(summaries.failed)]))
    return summaries


def _batches(job: Job) -> list[list[tuple[RankFile, ClockMap]]]:
    batches: list[list[tuple[RankFile, ClockMap]]] = [[]]
    rows, total = 0, sum(sum(counts.values()) for counts in job.row_counts.values())
    enough = min(max(total // _LEAST_BATCHES, _LEAST_BATCH_ROWS), _MOST_BATCH_ROWS)
    for file in job.launch.files:
        if len(batches[-1]) == BATCH_FILES or rows >= enough:
            batches.append([])
            rows = 0
        batches[-1].append((file, job.clocks[file.info.clock]))
        rows += sum(job.row_counts[file.info.rank].values())
    return batches


def scan_ranks(
    scans: Sequence[ScanType], plan: Plan, batch: Sequence[tuple[RankFile, ClockMap]], mail: Mail
) -> Summaries:
    """A file that fails adds nothing to the summaries. What it has mailed by then is for the receiver to discard."""
    summaries = Summaries()
    for file, clock in batch:
        try:
            with RankReader(file.path) as reader, ExitStack() as cleanup:
                summaries.absorb(_scan_rank(scans, Rank(file, reader, clock, plan, mail, cleanup)))
        except RankFileError as error:
            summaries.failed[file.info.rank] = error
    return summaries


def _scan_rank(kinds: Sequence[ScanType], rank: Rank) -> Summaries:
    scans = [kind(rank) for kind in kinds]
    columns: dict[str, dict[str, None]] = {}
    for scan in scans:
        for table, names in scan.reads.items():
            if rank.reader.row_count(table):
                columns.setdefault(table, dict.fromkeys(["start", "end"])).update(dict.fromkeys(names))
    streams = {table: _Stream(rank, table, list(names)) for table, names in columns.items()}
    while streams:
        # Taking the tables in step with each other keeps the watermarks close behind.
        table = min(streams, key=lambda table: streams[table].next_end)
        rows = streams[table].take()
        if streams[table].exhausted:
            del streams[table]
        for scan in scans:
            if rows and table in scan.reads:
                watermark = min((streams[name].watermark for name in scan.reads if name in streams), default=LATEST)
                scan.add(table, rows, watermark)
    summaries = Summaries({type(scan): scan.summary() for scan in scans})
    if rank.plan.for_clocks:
        rank.reader.take_losses()  # the pass for the report tells of them
    return summaries


class _Stream:
    """The chunks of one table, and the least start among those still to come."""

    def __init__(self, rank: Rank, table: str, columns: Sequence[str]) -> None:
        self._rank = rank
        self._table = table
        if rank.reader.status.folded_polls and TABLES[table].has("polls"):
            columns = list(dict.fromkeys([*columns, "tid", "polls", "between_ns"]))
        self._chunks: Iterator[Columns] = rank.reader.chunks(table, columns)
        extents = rank.reader.chunk_extents(table)
        self._ends = extents["greatest_end"].tolist()
        self._watermarks = rank.clock.to_common(np.minimum.accumulate(extents["least_start"][::-1])[::-1]).tolist()
        self._taken = 0

    @property
    def exhausted(self) -> bool:
        return self._taken == len(self._ends)

    @property
    def next_end(self) -> int:
        return int(self._ends[self._taken])

    @property
    def watermark(self) -> int:
        return int(self._watermarks[self._taken])

    def take(self) -> Columns:
        """Where the reader leaves a damaged chunk out, the watermark lags by one, and the last take is empty."""
        self._taken += 1
        rows = next(self._chunks, None)
        if rows is None:
            return {}
        return on_common_timeline(self._table, without_time_between(rows), self._rank.clock)
