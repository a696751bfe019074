"""Walks the path from the job's end to its start, with one slice of time in memory.

The walk changes place but never skips a moment, so the path is exactly as long as the job.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from hpcprof._loops import order_by_owner
from hpcprof.reduce.arrays import EARLIEST
from hpcprof.reduce.critical_path.activities import CALLS, REGIONS, WORK, ActivityScan, Lifetime, Part
from hpcprof.reduce.critical_path.links import NONE, Causes, Exits, host_exits, work_causes
from hpcprof.reduce.critical_path.shares import Shares
from hpcprof.reduce.exchange import Mail, Topic, Workers
from hpcprof.reduce.matching import WAITS
from hpcprof.reduce.scan import Summaries
from hpcprof.store.codec import Array

_FEW_RANKS = 32


class _ByRank:
    """The path seldom visits many ranks in one slice, so their rows are fetched singly until it has."""

    def __init__(self, mail: Mail, topic: Topic, partitions: range, few: int) -> None:
        self._receive = partial(mail.receive, topic, partitions)
        self._few = few

    def of(self, rank: int) -> Array:
        if self._few:
            self._few -= 1
            return self._receive(rank)
        rows, order, firsts = self._all
        return rows.take(order[firsts[rank] : firsts[rank + 1]] if rank + 1 < len(firsts) else order[:0])

    @cached_property
    def _all(self) -> tuple[Array, Array, Array]:
        rows = self._receive()
        return rows, *order_by_owner(rows["rank"])


class _Visit:
    """One rank in one slice, and the stretches of the path that lie there."""

    def __init__(self, calls: Array, work: Array, waits: Array, life: Lifetime) -> None:
        self.calls = calls.take(np.lexsort((-calls["end"], calls["start"])))
        self.work = work.take(np.lexsort((work["end"], work["start"])))
        self.life = life
        self._waits = waits
        self.stretches: list[int] = []  # as Shares takes them
        self.steps: list[int] = []

    @cached_property
    def exits(self) -> Exits:
        return host_exits(self.calls, self.work, self._waits, self.life)

    @cached_property
    def causes(self) -> Causes:
        return work_causes(self.calls, self.work, self.life)

    @cached_property
    def chain(self) -> tuple[list[int], list[int]]:
        return self.causes.time.tolist(), self.causes.work.tolist()

    @cached_property
    def _communication(self) -> Array:
        return np.flatnonzero(self.work["part"] == Part.COMM_KERNELS)

    @cached_property
    def peers(self) -> dict[int, list[tuple[int, int, int]]]:
        """The waits of rows of work, in order: when each ended, when the late rank arrived, and minus that rank."""
        kernels = self.work[["start", "device"]][self._communication].tolist()
        rows = {
            (start, -1 - max(device, 0)): row
            for (start, device), row in zip(kernels, self._communication.tolist(), strict=True)
        }
        found: dict[int, list[tuple[int, int, int]]] = {}
        waits = self._waits[["start", "tid", "end", "arrival", "late"]][self._waits["tid"] < 0]
        for start, tid, end, arrival, late in waits.tolist():
            if (start, tid) in rows:
                found.setdefault(rows[start, tid], []).append((end, arrival, -late))
        return found

    @cached_property
    def arrivals(self) -> dict[int, int]:
        """The rows of communication kernels, by start."""
        return dict(zip(self.work["start"][self._communication].tolist(), self._communication.tolist(), strict=True))


@dataclass
class _Place:
    rank: int
    time: int  # the path is known from here on
    work: Array | None = None  # the one row in or before which it is; None: on the host


class _Slice:
    def __init__(self, tracer: "Tracer", number: int, mail: Mail, shares: Shares) -> None:
        self._start, self._end = tracer.edges[number : number + 2].tolist()
        self._lifetimes, self._shares = tracer.lifetimes, shares
        self._calls, self._work, self._regions = (
            _ByRank(mail, topic, range(number, number + 1), _FEW_RANKS) for topic in (CALLS, WORK, REGIONS)
        )
        first, last = (np.searchsorted(tracer.wait_edges, [self._start, self._end - 1], "right") - 1).tolist()
        self._waits = _ByRank(mail, tracer.waits, range(first, last + 1), 0)  # not mailed rank by rank
        self._visits: dict[int, _Visit] = {}
        # When the path last left each rank's host and devices. Wrong clocks can make ranks wait in a circle.
        self._left_host: dict[int, int] = {}
        self._left_device: dict[int, int] = {}

    def cross(self, place: _Place) -> _Place:
        """Goes back to the slice's start, or to the start of the rank on which the path then is."""
        rank, time = place.rank, place.time
        row = NONE if place.work is None else self._resume(rank, place.work)
        moved = True
        while moved:
            visit, previous = self._visits.get(rank) or self._visit(rank, self._work.of(rank)), rank
            if row == NONE:
                moved, rank, time, row = self._along_host(visit, rank, time)
            else:
                moved, rank, time, row = self._along_device(visit, rank, time, row)
            self._shares.rank_changes += rank != previous
        self._add_up()
        return _Place(rank, time, None if row == NONE else visit.work[row : row + 1].copy())

    def _visit(self, rank: int, work: Array) -> _Visit:
        waits = self._waits.of(rank)
        waits = waits.take(np.flatnonzero((waits["end"] >= self._start) & (waits["end"] < self._end)))
        self._visits[rank] = _Visit(self._calls.of(rank), work, waits, self._lifetimes[rank])
        return self._visits[rank]

    def _resume(self, rank: int, carried: Array) -> int:
        work = self._work.of(rank)
        visit = self._visit(rank, work if (work == carried).any() else np.concatenate([work, carried]))
        return int(np.flatnonzero(visit.work == carried)[0])

    def _along_host(self, visit: _Visit, rank: int, time: int) -> tuple[bool, int, int, int]:
        exits, floor = visit.exits, max(self._start, visit.life.start)
        index = (bisect_left if self._left_host.get(rank) == time else bisect_right)(exits.time, time) - 1
        if index < 0 or exits.time[index] < floor:
            visit.stretches += time, min(time, floor)
            return False, rank, min(time, floor), NONE
        self._left_host[rank] = left = exits.time[index]
        visit.stretches += time, left
        late = exits.late[index]
        return True, rank if late == NONE else late, left, exits.work[index]

    def _along_device(self, visit: _Visit, rank: int, time: int, row: int) -> tuple[bool, int, int, int]:
        (times, before), peers, steps = visit.chain, visit.peers, visit.steps
        while row != NONE:
            if row in peers:
                latest = time - (self._left_device.get(rank) == time)
                end, arrival, late = max((wait for wait in peers[row] if wait[0] <= latest), default=(EARLIEST, 0, 0))
                if end != EARLIEST:
                    self._left_device[rank] = end
                    steps += row, time, end
                    peer = self._visits.get(-late) or self._visit(-late, self._work.of(-late))
                    return True, -late, end, peer.arrivals.get(arrival, NONE)
            if times[row] < self._start:  # an earlier slice has the cause
                return False, rank, time, row
            caused = min(time, times[row])
            steps += row, time, caused
            time, row = caused, before[row]
        return True, rank, time, NONE

    def _add_up(self) -> None:
        for rank, visit in self._visits.items():
            if visit.stretches:
                regions = self._regions.of(rank)
                regions = regions.take(np.lexsort((regions["region"], regions["start"])))
                self._shares.add_host(rank, visit.stretches, visit.calls, regions)
            if visit.steps:
                self._shares.add_work(rank, visit.steps, visit.work, visit.calls, visit.causes)


@dataclass
class Tracer:
    lifetimes: dict[int, Lifetime]
    edges: Array
    waits: Topic
    wait_edges: Array

    def __call__(self, size: int, mail: Mail) -> Shares:
        shares = Shares(size)
        last = max(self.lifetimes, key=lambda rank: (self.lifetimes[rank].end, -rank))
        place = _Place(last, self.lifetimes[last].end)
        for number in reversed(range(int(np.searchsorted(self.edges, place.time, "right")))):
            place = _Slice(self, number, mail, shares).cross(place)
            if place.work is None and place.time <= self.lifetimes[place.rank].start:
                break
        shares.add_not_started(place.rank, place.time - min(life.start for life in self.lifetimes.values()))
        return shares


def begin_path(
    workers: Workers, summaries: Summaries, edges: Array, wait_edges: Array, has_regions: bool, size: int
) -> Callable[[], Shares]:
    """One walk cannot be divided, so it goes on beside the later stages."""
    tracer = Tracer(summaries.of(ActivityScan)[None].lifetimes, edges, WAITS.with_region(has_regions), wait_edges)
    return workers.begin(tracer, size)
