"""The program's steps: where start-up ends, how efficient the steady state is, and which steps were slow."""

from dataclasses import dataclass

import numpy as np

from hpcprof.reduce.analyses.damage import DamageScan
from hpcprof.reduce.pop import efficiencies
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.step_scan import LEAST_STEPS, Beat, Series, StepScan
from hpcprof.store.codec import Array

MOST_LISTED = 20
SLOW = 2  # times the median step
_ALIKE = 1.5  # a step within this factor of the median is a usual one
_LEAST_USUAL = 0.7  # of the steps, for something to count as the program's beat
_MOST_BEATS_IN_A_STEP = 16
_NEARLY = 0.8  # as regular as the best grouping of them
_ENOUGH_STEPS = 10


@dataclass
class _Steps:
    """Every `period` intervals of a series, up to its end."""

    beat: Beat
    series: Series
    period: int

    def __post_init__(self) -> None:
        count = len(self.series.length)
        self.firsts = np.arange(count % self.period, count, self.period)
        self.length = self.sums(self.series.length) // self.series.ranks
        self.whole = self.sums(self.series.paused.astype(np.int64)) == 0
        self.median = _median(self.length[self.whole])
        self.span = int(self.length.sum())

    def sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.firsts)

    @property
    def usual_share(self) -> float:
        length = self.length[self.whole]
        usual = (length <= _ALIKE * self.median) & (_ALIKE * length >= self.median)
        return float(usual.mean()) if len(length) >= LEAST_STEPS else 0

    @property
    def is_regular(self) -> bool:
        return self.usual_share >= _LEAST_USUAL

    @property
    def are_comparable(self) -> bool:
        """The turns of an irregular loop may not be the same work."""
        return self.is_regular or self.beat.is_called_step

    @property
    def warm_up(self) -> int:
        """How many steps at the beginning were longer than usual."""
        longer = int(np.argmax(self.length <= _ALIKE * self.median))
        return min(longer, (len(self.length) - 1) // 2) if self.are_comparable else 0


def describe(results: Results, report: Report) -> None:
    # The steps in a lost chunk would pass for one slow step.
    steps = None if results.summaries.of(DamageScan) else _choose(results.summaries.of(StepScan), report)
    report["steps"] = steps and _describe(steps, report)


def _median(values: Array) -> int:
    return int(np.sort(values)[(len(values) - 1) // 2]) if len(values) else 0


def _choose(offered: dict[Beat, Series], report: Report) -> _Steps | None:
    found = [
        steps
        for beat, series in sorted(offered.items())
        if 2 * series.ranks > len(report["ranks"]) and (steps := _as_steps(beat, series)) and steps.median
    ]
    if named := [steps for steps in found if steps.beat.is_called_step]:
        return max(named, key=lambda steps: steps.span)
    # A short loop in a long run says nothing about the run. A GPU job is as long as its device work.
    spans = [rank["gpu"]["span_ns"] for rank in report["ranks"] if rank["gpu"]]
    working = max(spans or [rank["elapsed_ns"] - _not_working(rank) for rank in report["ranks"]])
    least = max([working // 4, *(steps.span * 4 // 5 for steps in found)])

    def merit(steps: _Steps) -> tuple[int, ...]:
        """The outermost loop that has enough turns to compare."""
        count = len(steps.length)
        turns = (1, -count * steps.period * steps.beat.stride) if count >= _ENOUGH_STEPS else (0, count)
        return steps.series.ranks, steps.is_regular, steps.beat.source == "marker", *turns, steps.series.inside_ns

    return max((steps for steps in found if steps.span >= least), key=merit, default=None)


def _not_working(rank: Report) -> int:
    return sum(rank["time"][f"{part}_ns"] for part in ("mpi_setup", "paused", "summarised"))


def _as_steps(beat: Beat, series: Series) -> _Steps | None:
    if beat.is_called_step:
        return _Steps(beat, series, 1)
    if beat.source == "marker" and 2 * series.inside_ns < series.length.sum():  # only a detail of a step
        return None
    if (single := _Steps(beat, series, 1)).is_regular:
        return single
    # One call may be made several times in a step, at uneven distances.
    periods = range(2, min(_MOST_BEATS_IN_A_STEP, len(series.length) // LEAST_STEPS) + 1)
    regular = [steps for period in periods if (steps := _Steps(beat, series, period)).is_regular]
    best = max((steps.usual_share for steps in regular), default=0)
    return next((steps for steps in regular if steps.usual_share >= _NEARLY * best), single)


def _describe(steps: _Steps, report: Report) -> Report:
    series, warm_up = steps.series, steps.warm_up
    first = steps.firsts[warm_up]
    steady = np.flatnonzero(steps.whole & (np.arange(len(steps.length)) >= warm_up))
    median = _median(steps.length[steady])
    judged = steps.are_comparable and len(steady) >= LEAST_STEPS
    slow = steady[(steps.length[steady] > SLOW * median) & judged]
    entries = _slow_steps(steps, steady, slow, median)
    gaps = np.unique(np.diff(slow))
    most = series.most_remaining_useful
    useful = int(series.remaining_useful[first]), int(most.value[first]), int(most.rank[first])
    start, end = int(series.edges[first]), int(series.edges[-1])
    return {
        "source": steps.beat.source,
        "name": steps.beat.name,
        "occurrences_per_step": steps.period * steps.beat.stride,
        "ranks": series.ranks,
        "count": len(steps.length),
        "comparable": steps.are_comparable,
        "warm_up_steps": warm_up,
        "steady_start_ns": start,
        "steady_end_ns": end,
        "after_ns": max(0, max(rank["end_ns"] for rank in report["ranks"]) - end),
        "median_ns": median,
        "min_ns": int(steps.length[steady].min(initial=median)),
        "max_ns": int(steps.length[steady].max(initial=median)),
        "efficiency": efficiencies(series.ranks, *useful, int(series.remaining[first]))
        if report["efficiency"] and useful[1]
        else None,
        "slow_steps": len(slow),
        "slow_every": int(gaps[0]) if len(gaps) == 1 and len(slow) > 2 else None,
        "slow_by_cause": {
            cause: {"steps": len(alike), "excess_ns": sum(entry["excess_ns"] for entry in alike)}
            for cause in ("all_ranks", "some_ranks", "not_work")
            if (alike := [entry for entry in entries if entry["cause"] == cause])
        },
        "slow": sorted(entries, key=lambda entry: -entry["excess_ns"])[:MOST_LISTED],
    }


def _slow_steps(steps: _Steps, steady: Array, slow: Array, median: int) -> list[Report]:
    series = steps.series
    least, most = steps.sums(series.least_useful), steps.sums(series.most_useful.value)
    least, most = least - _median(least[steady]), most - _median(most[steady])
    lead = series.most_useful.value - series.least_useful
    entries = []
    for step in slow.tolist():
        first, excess = steps.firsts[step], int(steps.length[step]) - median
        cause = "all_ranks" if 2 * least[step] >= excess else "some_ranks" if 2 * most[step] >= excess else "not_work"
        busiest = series.most_useful.rank[first + np.argmax(lead[first : first + steps.period])]
        entries.append(
            {
                "step": step,
                "start_ns": int(series.edges[first]),
                "length_ns": int(steps.length[step]),
                "excess_ns": excess,
                "cause": cause,
                "rank": int(busiest) if cause == "some_ranks" else None,
            }
        )
    return entries
