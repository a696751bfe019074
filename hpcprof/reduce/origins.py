"""Stage 4: picks the ranks where delays began, and finds what mending them would save and what they were doing."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import numpy as np

from hpcprof.clock.alignment import ClockMap
from hpcprof.reduce import names
from hpcprof.reduce.arrays import kept, records
from hpcprof.reduce.coverage import Intervals, covered_before, unite
from hpcprof.reduce.exchange import Mail, Workers
from hpcprof.reduce.job import Job
from hpcprof.reduce.meanwhile import Activity, MeanwhileScan
from hpcprof.reduce.replay import STEPS, saving
from hpcprof.reduce.scan import Plan, ScanType, scan_ranks
from hpcprof.reduce.spool import Spool
from hpcprof.reduce.spooled_sort import SpooledSort
from hpcprof.reduce.spread import Spread
from hpcprof.reduce.waits import Waits
from hpcprof.store.codec import Array
from hpcprof.store.launches import RankFile

_MOST_SUSPECTS = 3
_TIMES_THE_TYPICAL_RANK = 3
_LEAST_CAUSED_SHARE = 0.02  # of all caused wait
_LITTLE_WAITING = 0.6  # of the typical rank's: a rank that waits less is nearly as late as the last
_LEAST_HOST_SHARE = 0.8  # of the caused wait
_MOST_NAMES = 24  # of each category, that are looked for in a suspect's windows
_PARTS = 10
MOST_WINDOWS = 1 << 20
_WINDOW = np.dtype([("start", "i8"), ("end", "i8")])


@dataclass
class Suspect:
    saving_ns: int
    held_ns: int  # the time in which any rank waited through its own doing
    worst: tuple[int, int]  # the longest stretch of that, and its start
    span: tuple[int, int]  # from the first stretch to the last
    tenths: int  # of the time from the job's first wait to its last: those that have some of it
    meanwhile: dict[Activity, int]


@dataclass
class Origins:
    suspects: dict[int, Suspect] = field(default_factory=dict)  # by rank
    groups: dict[str, tuple[list[int], int]] = field(default_factory=dict)  # slow, host or all: ranks, and saving


@dataclass
class Facts:
    """The arrays are by rank."""

    periods: Sequence[int]
    has_gaps: Array
    slack: Array  # from its end to the job's
    plan: Plan


def find_origins(job: Job, workers: Workers, waits: Waits, facts: Facts, totals: Mapping[Activity, Spread]) -> Origins:
    present = np.flatnonzero(waits.caused_ns + waits.waited_ns + waits.device_waited_ns)
    caused = np.where(waits.steady().beyond_clock_error, waits.caused_ns, 0)
    if not caused.any():
        return Origins()
    typical = np.sort(waits.caused_ns[present])[(len(present) - 1) // 2]
    least = max(1, _TIMES_THE_TYPICAL_RANK * typical, _LEAST_CAUSED_SHARE * caused.sum())
    ranks = [rank for rank in np.argsort(-caused, kind="stable")[:_MOST_SUSPECTS].tolist() if caused[rank] >= least]
    files = {file.info.rank: file for file in job.launch.files}
    items = [(files[rank], job.clocks[files[rank].info.clock], _longest_names(totals, rank)) for rank in ranks]
    examined = list(workers.map("examining late ranks", partial(_examine, facts), items))
    suspects = {rank: suspect for rank, suspect in zip(ranks, examined, strict=True) if suspect}

    groups = dict(_groups(waits, caused, present, {rank: file.info.host for rank, file in files.items()}))
    # Where one rank is nearly all of it, nothing is left for the others to explain.
    if not ranks or caused[ranks[0]] < _LEAST_HOST_SHARE * caused.sum():
        groups["all"] = present.tolist()
    savings = list(workers.map("replaying waits", partial(_replay, facts), list(groups.values())))
    return Origins(suspects, dict(zip(groups, zip(groups.values(), savings, strict=True), strict=True)))


def _groups(waits: Waits, caused: Array, present: Array, hosts: Mapping[int, str]) -> Iterator[tuple[str, list[int]]]:
    waited = (waits.waited_ns + waits.device_waited_ns)[present]
    slow = present[waited < _LITTLE_WAITING * np.sort(waited)[len(waited) // 2]]
    if len(slow) > 1 and caused[slow].sum() >= _LEAST_HOST_SHARE * caused.sum():
        yield "slow", slow.tolist()
    by_host: Counter[str] = Counter()
    for rank in present.tolist():
        by_host[hosts[rank]] += int(caused[rank])
    host, on_host = by_host.most_common(1)[0]
    residents = [rank for rank in present.tolist() if hosts[rank] == host]
    if host and on_host >= _LEAST_HOST_SHARE * caused.sum() and 1 < len(residents) <= len(present) / 2:
        yield "host", residents


def _longest_names(totals: Mapping[Activity, Spread], rank: int) -> dict[str, list[str]]:
    def order(activity: Activity) -> tuple[int, Activity]:
        spread = totals[activity]
        return -next((time for time, who in spread.highest if who == rank), spread.total // spread.ranks), activity

    ordered = [activity for activity in sorted(totals, key=order) if not names.is_communication_kernel(activity[1])]
    return {table: [name for kind, name in ordered if kind == table][:_MOST_NAMES] for table in MeanwhileScan.reads}


def _steps(facts: Facts, mail: Mail) -> Iterator[Array]:
    for period in facts.periods:
        steps = mail.receive(STEPS, range(period, period + 1))
        if len(steps):
            yield steps.take(np.argsort(steps["place"], kind="stable"))


def _replay(facts: Facts, ranks: list[int], mail: Mail) -> int:
    return saving(_steps(facts, mail), np.isin(np.arange(len(facts.slack)), ranks), facts.has_gaps, facts.slack)


def _examine(facts: Facts, item: tuple[RankFile, ClockMap, dict[str, list[str]]], mail: Mail) -> Suspect | None:
    file, clock, wanted = item
    moments: list[int] = []
    with closing(Spool(facts.plan.scratch)) as spool:
        delays = SpooledSort(["start"], lambda: spool)
        for steps in _steps(facts, mail):
            own = kept(steps, steps["own"] > 0)
            moments += [*(own["arrival"] - own["own"])[:1].tolist(), *own["arrival"][-1:].tolist()]
            own = kept(own, own["late"] == file.info.rank)
            starts, ends = unite([(own["arrival"] - own["own"], own["arrival"])])
            delays.add(records(_WINDOW, len(starts), {"start": starts, "end": ends}))

        stretches, bounds, in_parts = [], [], np.zeros(_PARTS, np.int64)
        meanwhile: Counter[Activity] = Counter()
        for windows in _united(delays.pieces()):
            scan = cast(ScanType, partial(MeanwhileScan, windows, wanted))
            meanwhile.update(scan_ranks([scan], facts.plan, [(file, clock)], mail).of(MeanwhileScan))
            starts, lengths = windows[0], windows[1] - windows[0]
            stretches.append((int(lengths.max()), int(starts[lengths.argmax()]), int(lengths.sum())))
            bounds += [int(starts[0]), int(windows[1][-1])]
            edges = min(moments) + (max(moments) - min(moments)) * np.arange(_PARTS + 1) // _PARTS
            in_parts += np.diff(covered_before(windows, edges))
    if not stretches:  # all its charge came through windows that were cut short
        return None
    held = sum(length for _, _, length in stretches)
    return Suspect(
        _replay(facts, [file.info.rank], mail),
        held,
        max(stretches, key=lambda stretch: stretch[0])[:2],
        (bounds[0], bounds[-1]),
        int((in_parts * _PARTS * 10 >= held).sum()),  # a tenth of an even share is more than noise
        dict(meanwhile),
    )


def _united(pieces: Iterator[Array]) -> Iterator[Intervals]:
    """Of windows that come in order of start. The rank's file is read once for each batch, so those are large."""
    starts = ends = np.empty(0, np.int64)
    for rows in pieces:
        starts, ends = unite([(starts, ends), (rows["start"], rows["end"])])
        if len(starts) > MOST_WINDOWS:
            yield starts[:-1], ends[:-1]
            starts, ends = starts[-1:], ends[-1:]
    if len(starts):
        yield starts, ends
