"""Adds up the stretches of the path by rank, part, name and region."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hpcprof.reduce.arrays import EARLIEST, LATEST, sum_by
from hpcprof.reduce.critical_path.activities import NEAR_NS, Part
from hpcprof.reduce.critical_path.links import NONE, Causes
from hpcprof.reduce.region_labels import NO_REGION
from hpcprof.store.codec import Array

_PART_BITS = 4


class Shares:
    def __init__(self, size: int) -> None:
        self.by_rank = np.zeros((size, len(Part)), np.int64)
        self.by_name: Counter[tuple[Part, int]] = Counter()  # by part and the name's hash
        self.by_region: Counter[int] = Counter()  # by the id of the innermost
        self.rank_changes = 0

    def add_not_started(self, rank: int, length: int) -> None:
        self.by_rank[rank, Part.NOT_STARTED] += length
        self.by_region[NO_REGION] += length

    def add_host(self, rank: int, stretches: Sequence[int], calls: Array, regions: Array) -> None:
        """`stretches` has the end and the start of each, going back. A moment belongs to the call that began first."""
        bounds = np.array([EARLIEST, *reversed(stretches)], np.int64)
        inside = np.arange(len(bounds)) % 2
        before = np.append(0, np.cumsum(np.diff(bounds) * inside[:-1]))

        def on_path_until(times: Array) -> Array:
            place = np.searchsorted(bounds, times, "right") - 1
            length: Array = before[place] + (times - bounds[place]) * inside[place]
            return length

        covered = on_path_until(np.maximum.accumulate(np.append(EARLIEST, calls["end"])))
        lengths = covered[1:] - np.maximum(covered[:-1], on_path_until(calls["start"]))
        self._add_named(rank, calls, lengths)
        self.by_rank[rank, Part.OUTSIDE] += before[-1] - lengths.sum()
        changes = on_path_until(np.concatenate([[EARLIEST], regions["start"], [LATEST]]))
        self._add_regions(np.append(NO_REGION, regions["region"]), np.diff(changes))

    def add_work(self, rank: int, steps: Sequence[int], work: Array, calls: Array, causes: Causes) -> None:
        """`steps` has three numbers each: a row of `work`, and the end and the start of the path in and before it."""
        rows, end, start = np.array(steps, np.int64).reshape(-1, 3).T
        work, call = work.take(rows), causes.call[rows]
        began = np.clip(work["start"], start, end)
        self._add_named(rank, work, end - began)
        self._add_regions(work["region"], end - start)

        launched = call != NONE
        calls = calls.take(call[launched])
        returned = np.clip(calls["end"], start[launched], began[launched])
        self._add_named(rank, calls, returned - start[launched])
        gap = began - start
        queued = (causes.work[rows] != NONE) & (gap <= NEAR_NS)
        self.by_rank[rank, Part.LAUNCH] += (began[launched] - returned).sum() + gap[queued].sum()
        self.by_rank[rank, Part.DEVICE_IDLE] += gap[~launched & ~queued].sum()

    def _add_named(self, rank: int, rows: Array, lengths: Array) -> None:
        for key, length in _sums(rows["name"] << _PART_BITS | rows["part"], lengths).items():
            name, part = divmod(key, 1 << _PART_BITS)
            self.by_rank[rank, part] += length
            if name:
                self.by_name[Part(part), name] += length

    def _add_regions(self, regions: Array, lengths: Array) -> None:
        self.by_region.update(_sums(regions, lengths))


def _sums(keys: Array, lengths: Array) -> dict[int, int]:
    rows = np.flatnonzero(lengths)
    distinct, index = np.unique(keys[rows], return_inverse=True)
    return dict(zip(distinct.tolist(), sum_by(index, lengths[rows], len(distinct)).tolist(), strict=True))
