"""Stage 3: adds up the waits and finds their causes, one period of the job at a time.

The periods follow from the events alone, so the result does not depend on how the work is divided.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hpcprof.reduce.arrays import EARLIEST, LATEST, Groups, changes, combine, sort_rows, sum_by
from hpcprof.reduce.causes import trace_causes
from hpcprof.reduce.clock_errors import ClockErrors
from hpcprof.reduce.endpoints import SAMPLE_STRIDE
from hpcprof.reduce.exchange import Mail
from hpcprof.reduce.matching import WAITS, WaitKind
from hpcprof.reduce.replay import STEPS, releases, steps_of
from hpcprof.reduce.timeline.grid import Grid
from hpcprof.reduce.wait_places import Place, Waited, add_places, by_place, kinds
from hpcprof.store.codec import Array

SLICE_CALLS = 1 << 16  # calls that may have waited, in one slice of time
PERIOD_WAITS = 1 << 19
LOOKBACK_WAITS = 1 << 16


@dataclass(frozen=True)
class Period:
    own: range  # slices
    loaded: range  # those, and before them the ones in which causes are sought too


@dataclass
class Lateness:
    """Waits for each rank, before any charge is passed on. The arrays are indexed by the late rank."""

    count: Array
    wait_ns: Array
    clock_error_ns: Array  # summed over the waits

    def __add__(self, other: "Lateness") -> "Lateness":
        return Lateness(
            self.count + other.count, self.wait_ns + other.wait_ns, self.clock_error_ns + other.clock_error_ns
        )

    @property
    def beyond_clock_error(self) -> Array:
        return self.wait_ns > self.clock_error_ns


@dataclass
class Waits:
    waited_ns: Array  # by rank: the time in which any of its threads waited, set-up apart
    device_waited_ns: Array  # the same for its communication kernels
    caused_ns: Array  # by rank
    lateness: dict[tuple[WaitKind, int], Lateness]  # by kind and operation
    cut_short_ns: int  # charge that might have been passed further back, had the earlier waits been in memory
    # By the id of the innermost region, summed over threads and ranks; set-up apart.
    waited_by_region: Counter[int] = field(default_factory=Counter)
    device_waited_by_region: Counter[int] = field(default_factory=Counter)
    places: dict[Place, Waited] = field(default_factory=dict)
    # Summed over the collectives that all leave together: the shortest wait in each, and the mean one.
    last_alone_ns: int = 0
    joint_ns: int = 0
    in_cells: dict[str, Array] = field(default_factory=dict)  # the first two, for the timeline

    def steady(self) -> Lateness:
        nobody = Lateness(*np.zeros((3, len(self.caused_ns)), np.int64))
        return sum((lateness for (kind, _), lateness in self.lateness.items() if kind != WaitKind.SETUP), nobody)

    @staticmethod
    def none(size: int) -> "Waits":
        return Waits(np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size, np.int64), {}, 0)

    def absorb(self, other: "Waits") -> None:
        self.waited_ns += other.waited_ns
        self.device_waited_ns += other.device_waited_ns
        self.caused_ns += other.caused_ns
        self.cut_short_ns += other.cut_short_ns
        self.last_alone_ns += other.last_alone_ns
        self.joint_ns += other.joint_ns
        self.in_cells |= {name: self.in_cells.get(name, 0) + cells for name, cells in other.in_cells.items()}
        add_places(self.places, other.places)
        self.waited_by_region.update(other.waited_by_region)
        self.device_waited_by_region.update(other.device_waited_by_region)
        for key, lateness in other.lateness.items():
            self.lateness[key] = self.lateness[key] + lateness if key in self.lateness else lateness


def slice_edges(samples: Sequence[Array]) -> Array:
    """Times that divide the job into slices with about SLICE_CALLS calls each."""
    step = max(1, SLICE_CALLS // SAMPLE_STRIDE)
    times = np.sort(np.concatenate([np.empty(0, np.int64), *samples]))
    return np.unique(np.concatenate([[EARLIEST], times[step::step], [LATEST]]))


def plan_periods(waits_per_slice: Mapping[int, int]) -> list[Period]:
    slices = range(max(waits_per_slice, default=-1) + 1)
    before = np.cumsum([0, *(waits_per_slice.get(number, 0) for number in slices)])
    periods, first = [], 0
    while first < len(slices):
        stop = max(first + 1, int(np.searchsorted(before, before[first] + PERIOD_WAITS, "right")) - 1)
        earliest = max(0, int(np.searchsorted(before, before[first] - LOOKBACK_WAITS, "right")) - 1)
        periods.append(Period(range(first, stop), range(earliest, stop)))
        first = stop
    return periods


def analyse_period(
    errors: ClockErrors, edges: Array, has_regions: bool, grid: Grid, period: Period, mail: Mail
) -> Waits:
    start, end = int(edges[period.own.start]), int(edges[period.own.stop])
    waits = longest_per_call(mail.receive(WAITS.with_region(has_regions), period.loaded))
    steady, on_device = waits["kind"] != WaitKind.SETUP, waits["tid"] < 0
    starts, ends = (np.clip(waits[side], start, end) for side in ("start", "end"))
    pieces = {
        name: _united_by_rank(waits["rank"][rows], starts[rows], ends[rows])
        for name, rows in (("mpi_wait", steady & ~on_device), ("comm_wait", on_device))
    }
    waited, device_waited = (sum_by(rank, until - since, errors.size) for rank, since, until in pieces.values())
    in_cells = {name: grid.spread(*united) for name, united in pieces.items()}
    by_region, device_by_region = (
        _sum_by_region(waits["region"][rows], (ends - starts)[rows]) if has_regions else Counter()
        for rows in (steady & ~on_device, on_device)
    )

    waits = waits.take(np.flatnonzero(waits["end"] < end))
    waits = waits.take(np.argsort(waits["end"], kind="stable"))
    own = waits["end"] >= start
    caused, cut_short, kept = trace_causes(waits, own, int(edges[period.loaded.start]), errors.size)
    first = len(waits) - int(own.sum())
    waits, kept = waits[first:], kept[first:]
    steps = steps_of(waits, kept)
    mail.send(STEPS, np.full(len(steps), period.own.start), steps)
    sums = (_lateness(waits, errors), cut_short, by_region, device_by_region, by_place(waits, kept))
    return Waits(waited, device_waited, caused, *sums, *_shortest_and_mean(steps[steps["joint"]]), in_cells)


def _shortest_and_mean(steps: Array) -> tuple[int, int]:
    if not len(firsts := releases(steps)):
        return 0, 0
    means = np.add.reduceat(steps["own"], firsts) // np.diff(firsts, append=len(steps))
    return int(np.minimum.reduceat(steps["own"], firsts).sum()), int(means.sum())


def longest_per_call(waits: Array) -> Array:
    """A call that completes several requests waits for them all at once. This also drops the slices' copies."""
    call = ("start", "rank", "tid")
    waits = sort_rows(waits, *(waits[name] for name in call))
    groups = Groups(*(waits[name] for name in call))
    region = [waits["region"]] if "region" in (waits.dtype.names or ()) else []
    return waits.take(
        groups.greatest(
            waits["end"], waits["arrival"], -waits["late"], waits["operation"], *region, waits["kind"], waits["members"]
        )
    )


def _sum_by_region(region: Array, length: Array) -> Counter[int]:
    ids, index = np.unique(region, return_inverse=True)
    return Counter(dict(zip(ids.tolist(), sum_by(index, length, len(ids)).tolist(), strict=True)))


def _united_by_rank(rank: Array, start: Array, end: Array) -> tuple[Array, Array, Array]:
    """The same time, in pieces that do not overlap within a rank."""
    by_start, by_end = np.argsort(combine(rank, start)), np.argsort(combine(rank, end))
    rank, start, end = rank[by_start], start[by_start], end[by_end]
    uncovered_from = np.where(changes(rank), start, np.maximum(start, np.roll(end, 1)))
    return rank, uncovered_from, end


def _lateness(waits: Array, errors: ClockErrors) -> dict[tuple[WaitKind, int], Lateness]:
    length, error = waits["end"] - waits["start"], errors.between(waits["rank"], waits["late"])
    key = waits["operation"].astype(np.int64) * len(WaitKind) + kinds(waits)
    found = {}
    for value in np.unique(key).tolist():
        rows = np.flatnonzero(key == value)
        late = waits["late"][rows]
        operation, kind = divmod(value, len(WaitKind))
        found[WaitKind(kind), operation] = Lateness(
            np.bincount(late, minlength=errors.size),
            sum_by(late, length[rows], errors.size),
            sum_by(late, error[rows], errors.size),
        )
    return found
