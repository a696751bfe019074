"""The gaps in a rank's device work, and what went on in each. It takes the rank's time a stretch at a time."""

from collections import Counter
from enum import IntFlag

import numpy as np

from hpcprof.reduce.arrays import EARLIEST, combine
from hpcprof.reduce.coverage import Intervals, unite
from hpcprof.store.codec import Array, Columns

LONGEST_OVERHEAD_NS = 10**6  # a longer gap has another cause than the cost of one launch
MOST_HOST_WORK_NS = 100_000  # in a gap, outside the runtime's calls, for the gap to be the cost of launching


class Work(IntFlag):
    """A kernel has none of these."""

    COPY = 1
    SMALL = 2
    PAGEABLE = 4


class Call(IntFlag):
    BLOCKS = 1
    ALLOCATES = 2
    FREES = 4


def covered(intervals: Intervals, start: Array, end: Array) -> Array:
    """How much of each span from `start` to `end` lies in `intervals`, which are united."""
    starts, ends = intervals
    if not len(starts):
        return np.zeros(len(start), np.int64)
    before = np.cumsum(ends - starts) - (ends - starts)

    def until(time: Array) -> Array:
        last = np.maximum(np.searchsorted(starts, time, "right") - 1, 0)
        return np.asarray(before[last] + np.clip(time, starts[last], ends[last]) - starts[last])

    return np.asarray(until(end) - until(start))


def united(rows: Columns, chosen: Array | slice = slice(None)) -> Intervals:
    return unite([(rows["start"][chosen], rows["end"][chosen])])


class Gaps:
    """`sums` has times and counts by name, and `worst` the length and the start of the longest instance of each."""

    def __init__(self, pauses: Intervals) -> None:
        self.sums: Counter[str] = Counter()
        self.worst: dict[str, tuple[int, int]] = {}
        self._pauses = pauses
        self._last: Columns | None = None  # the piece of work that ends last, so far

    @property
    def busy_until(self) -> int:
        return int(self._last["end"][0]) if self._last else EARLIEST

    def take(self, work: Columns, calls: Columns, mpi: Intervals) -> None:
        """`work` is in order of start, and follows what was taken before. The others cover the time since then."""
        if self._last:
            work = {name: np.concatenate([self._last[name], values]) for name, values in work.items()}
        reach = np.maximum.accumulate(work["end"])
        latest = np.maximum.accumulate(np.where(work["end"] == reach, np.arange(len(reach)), 0))
        self._last = {name: values[latest[-1:]] for name, values in work.items()}
        after = np.flatnonzero(work["start"][1:] > reach[:-1]) + 1
        if not len(after):
            return
        before = latest[after - 1]
        start, end, kind = reach[after - 1], work["start"][after], work["kind"][after]
        launch = _launches(calls, work["pid"][after], work["correlation"][after])
        known = launch >= 0
        blocks = np.append(calls["kind"], 0)[launch] & Call.BLOCKS > 0
        # A call that blocks returns after its work, so the work was handed over when it began.
        handed_over = np.where(blocks, np.append(calls["start"], 0)[launch], np.append(calls["end"], 0)[launch])
        queued = np.where(known, np.clip(handed_over, start, end), end)

        paused = covered(self._pauses, start, end)
        length = end - start - paused
        until_queued = queued - start - covered(self._pauses, start, queued)
        mpi_or_paused = unite([mpi, self._pauses])
        in_mpi = covered(mpi_or_paused, start, queued) - covered(self._pauses, start, queued)
        depends = ((kind | work["kind"][before]) & Work.COPY > 0) | (work["stream"][after] != work["stream"][before])
        # What holds a queued kernel back for long on an idle device is not on record: another process, or a callback.
        in_queue = np.where((kind == 0) & (length - until_queued > LONGEST_OVERHEAD_NS), 0, length - until_queued)
        self._add("host", start, np.where(known, until_queued - in_mpi, 0))
        self._add("mpi", start, in_mpi)
        self._add("dependency", start, np.where(depends, in_queue, 0))
        self._add("queued", start, np.where(depends, 0, in_queue))
        self._add("unknown", start, np.where(known, 0, until_queued - in_mpi) + length - until_queued - in_queue)

        # No moment counts for two of the losses below, nor for one of them and for MPI.
        told, rest = mpi_or_paused, length - (covered(mpi_or_paused, start, end) - paused)
        for name, flag in (("allocation", Call.ALLOCATES), ("free", Call.FREES)):
            if (chosen := calls["kind"] & flag > 0).any():
                told = unite([told, united(calls, chosen)])
                own = rest - (end - start - covered(told, start, end))
                self._add(name, start, own)
                rest = rest - own
        host_work = queued - start - covered(unite([told, united(calls)]), start, queued)
        overhead = known & (rest <= LONGEST_OVERHEAD_NS) & (host_work <= MOST_HOST_WORK_NS) & (paused == 0)
        self._add("launch", start, np.where(overhead & (kind == 0), rest, 0))
        self._add("before_small_copy", start, np.where(overhead & (kind & Work.SMALL > 0), rest, 0))

    def _add(self, name: str, start: Array, length: Array) -> None:
        self.sums[f"{name}_ns"] += int(length.sum())
        self.sums[f"{name}_gaps"] += int(np.count_nonzero(length))
        self.note_worst(name, start, length)

    def note_worst(self, name: str, start: Array, length: Array) -> None:
        if len(length) and length.max() > self.worst.get(name, (0, 0))[0]:
            self.worst[name] = int(length.max()), int(start[length.argmax()])


def _launches(calls: Columns, pid: Array, correlation: Array) -> Array:
    """The row of the first call with each pid and correlation, or -1."""
    count = len(calls["pid"])
    if not count:
        return np.full(len(pid), -1)
    keys = combine(np.concatenate([calls["pid"], pid]), np.concatenate([calls["correlation"], correlation]))
    order = np.argsort(keys[:count], kind="stable")
    found = order[np.minimum(np.searchsorted(keys[order], keys[count:]), count - 1)]
    return np.where((keys[found] == keys[count:]) & (correlation != 0), found, -1)
