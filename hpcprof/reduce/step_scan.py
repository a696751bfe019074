"""Finds what repeats on one rank, and the rank's useful time from each repetition to the next."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import EARLIEST, LATEST, combine, rows_by_value
from hpcprof.reduce.coverage import Intervals, unite
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.spool import Spool, Ticket
from hpcprof.store.codec import Array, Columns
from hpcprof.store.schema import MarkerKind, Role

MOST_INTERVALS = 1 << 13  # beyond this, every second repetition is forgotten
LEAST_STEPS = 5
_MOST_WATCHED = 256
_MOST_OFFERED = 8  # of each source
_PAGE = 4096  # ranks load a module at different addresses, but at the same place in a page
_NUMBER = re.compile(r"[\s#_:=-]*\d+$")
_STEP_NAME = re.compile(r"(profiler|time|train|training)?[ _-]?(step|iter|iteration|cycle)", re.IGNORECASE)


class Beat(NamedTuple):
    """Something that repeats. Ranks have it in common only if it occurs equally often on them."""

    source: str  # marker or collective
    name: str
    site: int = 0
    size: int = 0
    occurrences: int = 0
    stride: int = 1  # occurrences in one interval

    @property
    def is_called_step(self) -> bool:
        return self.source == "marker" and _STEP_NAME.fullmatch(self.name) is not None


@dataclass
class Greatest:
    """For each of some places, the greatest value over ranks. Ties go to the lower rank."""

    value: Array
    rank: Array

    def __add__(self, other: "Greatest") -> "Greatest":
        keep = (self.value > other.value) | ((self.value == other.value) & (self.rank < other.rank))
        return Greatest(np.where(keep, self.value, other.value), np.where(keep, self.rank, other.rank))


@dataclass
class Series:
    """The intervals of a beat, over any number of ranks."""

    ranks: int
    inside_ns: int  # in the ranges themselves
    edges: Array  # the earliest over ranks
    length: Array  # summed over ranks, without pauses
    paused: Array
    least_useful: Array
    most_useful: Greatest
    # From each interval's start until the last one's end:
    remaining: Array  # the longest
    remaining_useful: Array  # summed
    most_remaining_useful: Greatest

    def __add__(self, other: "Series") -> "Series":
        return Series(
            self.ranks + other.ranks,
            self.inside_ns + other.inside_ns,
            np.minimum(self.edges, other.edges),
            self.length + other.length,
            self.paused | other.paused,
            np.minimum(self.least_useful, other.least_useful),
            self.most_useful + other.most_useful,
            np.maximum(self.remaining, other.remaining),
            self.remaining_useful + other.remaining_useful,
            self.most_remaining_useful + other.most_remaining_useful,
        )


def covered_before(intervals: Intervals, times: Array) -> Array:
    """How much of some sorted, disjoint intervals lies before each time."""
    starts, ends = intervals
    if not len(starts):
        return np.zeros(len(times), np.int64)
    begun = np.searchsorted(starts, times)
    whole = np.append(0, np.cumsum(ends - starts))[begun]
    return np.where(begun > 0, whole - np.maximum(ends[begun - 1] - times, 0), 0)


class _Union:
    """Intervals that arrive in pieces, put aside until it is known at which times to measure them."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._pending: list[Intervals] = []
        self._tickets: list[Ticket] = []
        self._settled = EARLIEST

    def __bool__(self) -> bool:
        return bool(self._pending or self._tickets)

    def add(self, starts: Array, ends: Array) -> None:
        if len(starts):
            self._pending.append((starts, np.maximum(starts, ends)))

    def settle(self, watermark: int) -> None:
        if self._pending and self._settled < watermark < LATEST:
            self._settled = watermark
            starts, ends = unite(self._pending)
            done = np.searchsorted(ends, watermark)
            self._tickets.append(self._spool.put(np.stack([starts[:done], ends[:done]])))
            self._pending = [(starts[done:], ends[done:])]

    def before(self, times: Array) -> Array:
        covered = covered_before(unite(self._pending), times) if self._pending else np.zeros(len(times), np.int64)
        for starts, ends in map(self._spool.get, self._tickets):
            covered += covered_before((starts, ends), times)
        return covered


class _Repetitions:
    def __init__(self) -> None:
        self.count, self.stride, self.inside_ns, self.last_end = 0, 1, 0, EARLIEST
        self.times: Array = np.empty(0, np.int64)

    def add(self, times: Array, ends: Array) -> None:
        self.times = np.append(self.times, times[-self.count % self.stride :: self.stride])
        self.count += len(times)
        self.inside_ns += int((ends - times).sum())
        self.last_end = max(self.last_end, int(ends.max()))
        while len(self.times) > MOST_INTERVALS:
            self.times, self.stride = self.times[::2], 2 * self.stride

    @property
    def edges(self) -> Array:
        """The last range has an end, whereas nothing says when the time after a last moment is over."""
        closed = self.inside_ns > 0 and self.count % self.stride == 0
        return np.sort(np.append(self.times, self.last_end) if closed else self.times)


class StepScan(Scan[Beat, Series]):
    reads: ClassVar = {
        "mpi_api": ("name", "role", "comm", "site", "bytes", "unfinished"),
        "rccl_api": ("name", "role", "comm", "site", "bytes", "unfinished"),
        "kernel_dispatch": ("name",),
    }

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        spool = rank.new_spool()
        self._computing, self._in_mpi_or_paused = _Union(spool), _Union(spool)
        self._in_mpi_or_paused.add(*rank.pauses)
        self._watched: dict[str, dict[tuple[Beat, int], _Repetitions]] = {"marker": {}, "collective": {}}

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        if table == "kernel_dispatch":
            computes = ~self.rank.by_name(rows["name"], names.is_communication_kernel)
            self._computing.add(rows["start"][computes], rows["end"][computes])
            self._computing.settle(watermark)
            return
        if table == "mpi_api":
            self._in_mpi_or_paused.add(rows["start"], rows["end"])
            self._in_mpi_or_paused.settle(watermark)
        chosen = np.flatnonzero((rows["role"] == Role.ALL_TO_ALL) & (rows["unfinished"] == 0))
        name, site, size, comm, end = (rows[key][chosen] for key in ("name", "site", "bytes", "comm", "end"))
        for _, alike in rows_by_value(combine(name, site, size, comm)):
            first = alike[0]
            if not names.is_setup(call := self.rank.reader.names[name[first]]):
                beat = Beat("collective", call, int(site[first]) % _PAGE, int(size[first]))
                self._note(beat, int(comm[first]), end[alike], end[alike])

    def summary(self) -> dict[Beat, Series]:
        if self.rank.reader.status.dropped:  # two steps would pass for a slow one
            return {}
        self._add_markers()
        offered = dict(pair for source in self._watched for pair in self._offers(source))
        if not offered:
            return {}
        edges = [repetitions.edges for repetitions in offered.values()]
        times = np.concatenate(edges)
        useful = self._computing.before(times) if self._computing else times - self._in_mpi_or_paused.before(times)
        splits = np.cumsum([len(part) for part in edges])[:-1]
        return {
            beat: self._series(repetitions.inside_ns, own_edges, own_useful)
            for (beat, repetitions), own_edges, own_useful in zip(
                offered.items(), edges, np.split(useful, splits), strict=True
            )
        }

    def _add_markers(self) -> None:
        """Apart from the other tables, since a range around the whole run would hold their watermark back."""
        stems: dict[str, int] = {}
        for rows in self.rank.reader.chunks("marker_api", ["start", "end", "name", "kind", "unfinished"]):
            chosen = np.flatnonzero((rows["kind"] <= MarkerKind.MARK) & (rows["unfinished"] == 0))
            if not len(chosen):
                continue
            start, end = (self.rank.clock.to_common(rows[side][chosen]) for side in ("start", "end"))
            stems.clear()
            stem = self.rank.by_name(
                rows["name"][chosen], lambda name: stems.setdefault(_NUMBER.sub("", name), len(stems)), np.int32
            )
            texts = list(stems)
            for number, alike in rows_by_value(stem):
                self._note(Beat("marker", texts[number]), 0, start[alike], np.maximum(start[alike], end[alike]))

    def _note(self, beat: Beat, comm: int, times: Array, ends: Array) -> None:
        watched = self._watched[beat.source]
        if (beat, comm) in watched or len(watched) < _MOST_WATCHED or beat.is_called_step:
            watched.setdefault((beat, comm), _Repetitions()).add(times, ends)

    def _offers(self, source: str) -> Iterator[tuple[Beat, _Repetitions]]:
        """Those called a step, then those that last longest and are rarest. Ranks should agree on these."""
        found = []
        for (beat, _), repetitions in self._watched[source].items():
            edges = repetitions.edges
            overlaps = repetitions.inside_ns > repetitions.last_end - edges[0]
            if len(edges) > (2 if beat.is_called_step else LEAST_STEPS) and not overlaps:
                beat = beat._replace(occurrences=repetitions.count, stride=repetitions.stride)
                found.append((int(edges[-1] - edges[0]), beat, repetitions))
        longest = max((span for span, _, _ in found), default=0)
        found.sort(key=lambda entry: (not entry[1].is_called_step, 2 * entry[0] < longest, entry[1].occurrences))
        for _, beat, repetitions in found[:_MOST_OFFERED]:
            # Ranks on which a name is a range and ranks on which it is a mark must not be added up.
            yield (beat._replace(size=int(repetitions.inside_ns > 0)) if source == "marker" else beat), repetitions

    def _series(self, inside_ns: int, edges: Array, useful: Array) -> Series:
        paused = covered_before(self.rank.pauses, edges)
        recorded, rank = edges - paused, np.full(len(edges) - 1, self.rank.number, np.int32)
        each, remaining = np.diff(useful), useful[-1] - useful[:-1]
        return Series(
            1,
            inside_ns,
            edges,
            np.diff(recorded),
            np.diff(paused) > 0,
            each,
            Greatest(each, rank),
            recorded[-1] - recorded[:-1],
            remaining,
            Greatest(remaining, rank),
        )
