"""The part of a run that was kept as a summary: how its time divides, and where it stalled."""

from dataclasses import dataclass
from statistics import median_low

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Scan
from hpcprof.reduce.spread import Spread
from hpcprof.store.codec import Array

_PARTS = ("compute", "communication", "idle", "paused")
_SECOND = 10**9
_MOST_PERIODS = 120
_MOST_STALLS = 5
_TIMES_THE_USUAL = 3


@dataclass
class _Seconds:
    sums: Array  # each of _PARTS, for each second of the job

    def __add__(self, other: "_Seconds") -> "_Seconds":
        longer, shorter = sorted((self.sums, other.sums), key=lambda sums: -sums.shape[1])
        return _Seconds(longer + np.pad(shorter, ((0, 0), (0, longer.shape[1] - shorter.shape[1]))))


@dataclass
class _Stall:
    rank: int
    start: int
    end: int
    inside: str  # empty between events
    waits: bool
    alone: bool  # it is a stall even if no rank waits
    unusual: bool


@dataclass
class _Summarised:
    since_ns: int
    events: int
    parts: dict[str, int]
    stalls: list[_Stall]


class SummaryScan(Scan[int | None, _Summarised | _Seconds]):
    def summary(self) -> dict[int | None, _Summarised | _Seconds]:
        rank = self.rank
        rows = rank.reader.read("summary_seconds")
        if not len(rows["time"]):
            return {}
        time = np.clip(rank.clock.to_common(rows["time"]), rank.start_ns, rank.end_ns)
        second = np.maximum(time, 0) // _SECOND
        sums = np.zeros((len(_PARTS), int(second.max()) + 1), np.int64)
        for part, by_second in zip(_PARTS, sums, strict=True):
            np.add.at(by_second, second, rows[f"{part}_ns"])
        events = int(rank.reader.read("summary_totals", ["count"])["count"].sum())
        parts = dict(zip(_PARTS, sums.sum(axis=1).tolist(), strict=True))
        return {rank.number: _Summarised(int(time[0]), events, parts, self._stalls()), None: _Seconds(sums)}

    def _stalls(self) -> list[_Stall]:
        reader = self.rank.reader
        rows = reader.read("summary_stalls")
        tables, inside = reader.names[rows["category"]], reader.names[rows["name"]]
        starts = self.rank.clock.to_common(rows["time"]).tolist()
        # The innermost kind of work that the rank has says whether it made progress.
        work = next((table for table in ("kernel_dispatch", "mpi_api") if reader.row_count(table)), "marker_api")
        stalls = []
        for table, name, start, length in zip(tables, inside, starts, rows["length_ns"].tolist(), strict=True):
            if table == "marker_api":
                name = ""
            if not names.is_setup(name) and table in ("mpi_api", work):
                waits = bool(name) and (table == "mpi_api" or names.is_communication_kernel(name))
                lengths = rows["length_ns"][tables == table].tolist()
                unusual = len(lengths) < 3 or length >= _TIMES_THE_USUAL * median_low(lengths)
                stalls.append(_Stall(self.rank.number, start, start + length, name, waits, table == work, unusual))
        return stalls


def describe(results: Results, report: Report) -> None:
    found = results.summaries.of(SummaryScan)
    ranks = {rank: entry for rank, entry in found.items() if rank is not None and isinstance(entry, _Summarised)}
    report["summary"] = None
    if isinstance(seconds := found.get(None), _Seconds):
        since = min(entry.since_ns for entry in ranks.values())
        report["summary"] = {
            "ranks": sorted(ranks),
            "since_ns": since,
            "events": sum(entry.events for entry in ranks.values()),
            "time": [
                {"part": part, **Spread.over((rank, entry.parts[part]) for rank, entry in ranks.items()).describe()}
                for part in _PARTS
            ],
            "periods": _periods(seconds.sums, max(0, since) // _SECOND),
            "stalls": _longest([stall for rank in sorted(ranks) for stall in ranks[rank].stalls]),
        }


def _periods(sums: Array, first: int) -> list[Report]:
    starts = np.arange(first, sums.shape[1], -(-(sums.shape[1] - first) // _MOST_PERIODS))
    return [
        {"start_ns": start * _SECOND, **{f"{part}_ns": time for part, time in zip(_PARTS, times, strict=True)}}
        for start, times in zip(starts.tolist(), np.add.reduceat(sums, starts, axis=1).T.tolist(), strict=True)
    ]


def _longest(stalls: list[_Stall]) -> list[Report]:
    """Ranks that stalled at the same time did so together. Those that were not communicating held up the others."""
    stalls.sort(key=lambda stall: stall.start - stall.end)
    entries: list[Report] = []
    while len(entries) < _MOST_STALLS and (seed := next((s for s in stalls if s.alone or s.waits), None)):
        half = (seed.end - seed.start) // 2
        overlaps = [min(stall.end, seed.end) - max(stall.start, seed.start) for stall in stalls]
        pairs = list(zip(stalls, overlaps, strict=True))
        # A rank that polls has several shorter rows there, and one that seldom calls MPI a longer gap.
        together = [
            s for s, overlap in pairs if overlap >= half or (s.waits and 2 * overlap >= s.end - s.start > half // 2)
        ]
        stalls = [
            stall
            for stall, overlap in pairs
            if 2 * overlap < stall.end - stall.start or not (stall.alone or stall.waits)
        ]
        waiting = {stall.rank: stall for stall in reversed(together) if stall.waits}
        others = [stall for stall in together if stall.rank not in waiting]
        late = [stall for stall in others if stall.alone] or others
        entries.append(
            {
                "start_ns": seed.start,
                "length_ns": seed.end - seed.start,
                "unusual": seed.unusual,
                "late_ranks": sorted({stall.rank for stall in late}),
                "late_in": next((stall.inside for stall in late if stall.inside), None),
                "waiting_ranks": sorted(waiting),
                "waiting_in": waiting[min(waiting)].inside if waiting else None,
            }
        )
    return entries
