"""A collective that some ranks sat in for a long time, while others never came."""

from dataclasses import dataclass
from typing import ClassVar

from hpcprof.reduce import names
from hpcprof.reduce.analyses.ranks import ended_well
from hpcprof.reduce.analyses.totals import TotalsScan
from hpcprof.reduce.collectives import OpenCollective
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.store.codec import Columns

# A healthy job that is killed is always inside some collective. A hang lasts far longer than that call ever took.
_LEAST_NS = 2 * 10**9
_TIMES_THE_LONGEST = 3
# When a rank dies, the others wait for it until the launcher ends them. That is a crash, unless it goes on and on.
_LAUNCHER_GRACE_NS = 10 * 10**9


@dataclass
class Members:
    runs: set[range]

    def __add__(self, other: "Members") -> "Members":
        return Members(self.runs | other.runs)


class MembersScan(Scan[int, Members]):
    """The members of each communicator on which a call was left open."""

    reads: ClassVar = {"mpi_api": ("unfinished", "comm")}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._comms: set[int] = set()

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        self._comms.update(rows["comm"][rows["unfinished"] != 0].tolist())

    def summary(self) -> dict[int, Members]:
        found = {comm: Members(set()) for comm in self._comms}
        if found:
            runs = self.rank.reader.read("communicator_members", ["comm", "first", "stride", "count"])
            for comm, first, stride, count in zip(*(values.tolist() for values in runs.values()), strict=True):
                if comm in found:
                    step = stride or 1
                    found[comm].runs.add(range(first, first + step * (count if stride else 1), step))
        return found


def describe(results: Results, report: Report) -> None:
    ranks = {rank["rank"]: rank for rank in report["ranks"]}
    report["hang"] = None
    if all(map(ended_well, ranks.values())):
        return
    longest: dict[str, int] = {}
    for (category, name, _), total in results.summaries.of(TotalsScan).items():
        if category == "mpi_api":
            longest[names.operation(name)] = max(total.longest_ns, longest.get(names.operation(name), 0))

    hangs: list[Report] = []
    for collective in sorted(results.matching.open, key=lambda found: (found.comm, found.seq, found.operation)):
        call = results.mailed.operations[collective.operation]
        members = {rank for run in results.summaries.of(MembersScan)[collective.comm].runs for rank in run}
        # Of a rank that has no file, nothing says that it never came.
        missing = sorted((members & ranks.keys()) - collective.arrived)
        limit = max(_LEAST_NS, _TIMES_THE_LONGEST * longest.get(call, 0))
        if missing and _lasted(collective, [ranks[rank] for rank in missing], limit):
            hangs.append(
                {
                    "call": call,
                    "waiting_ranks": list(collective.waiting),
                    "missing_ranks": missing,
                    "since_ns": collective.since_ns,
                    "waited_ns": collective.until_ns - collective.since_ns,
                }
            )
    # One stuck collective holds up others. The first is the one whose missing ranks are not themselves held up.
    stuck = {rank for hang in hangs for rank in hang["waiting_ranks"]}
    report["hang"] = min(
        hangs,
        key=lambda hang: (not stuck.isdisjoint(hang["missing_ranks"]), -len(hang["waiting_ranks"]), hang["since_ns"]),
        default=None,
    )


def _lasted(collective: OpenCollective, missing: list[Report], limit: int) -> bool:
    could_come_until = max(
        collective.until_ns if ended_well(rank) else max(rank["end_ns"], collective.until_ns - _LAUNCHER_GRACE_NS)
        for rank in missing
    )
    return bool(min(collective.until_ns, could_come_until) - collective.since_ns >= limit)
