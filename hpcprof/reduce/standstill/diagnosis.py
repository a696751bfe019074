"""Decides whether the holds amount to a hang, and tells it from its cause outwards."""

import signal
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from hpcprof.reduce.results import Report
from hpcprof.reduce.standstill import graph
from hpcprof.reduce.standstill.device_holds import device_holds
from hpcprof.reduce.standstill.endings import ended_well
from hpcprof.reduce.standstill.graph import Graph, Node
from hpcprof.reduce.standstill.holds import Hold, Patience
from hpcprof.reduce.standstill.mpi_holds import mpi_holds
from hpcprof.reduce.standstill.position import Position
from hpcprof.reduce.standstill.telling import Cause, tell

_SECOND = 10**9
_LEAST_NS = {
    Patience.CERTAIN: 2 * _SECOND,
    Patience.USUAL: 2 * _SECOND,
    Patience.DEVICE: 10 * _SECOND,
    Patience.LONG: 60 * _SECOND,
}
_WORTH_SHOWING_NS = _SECOND
# A healthy job is always inside some wait. A hang lasts far longer than any that the job has come out of.
_TIMES_THE_LONGEST = 3
# A job that has run for hours may take its first checkpoint: a silent rank gets a tenth of that time, up to this.
_MOST_CREDIT_NS = 300 * _SECOND
# When a rank dies, the others wait for it until the launcher ends them. That is a crash, unless it goes on and on.
_LAUNCHER_GRACE_NS = 10 * _SECOND
_CRASHES = {128 + number for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)}
# The more a cause explains, the earlier it comes.
_KINDS = ("different_collectives", "silent", "cycle", "polling", "ended", "finalized", "unfinished")


class Diagnosis:
    """`ranks` has the report's entry for each of `positions`."""

    def __init__(self, positions: Mapping[int, Position], ranks: Mapping[int, Report], size: int) -> None:
        self._ranks = ranks
        self._until_ns = max(rank["end_ns"] for rank in ranks.values())
        # Where the others went on long after a rank's file fell silent, only its recorder had died.
        went_on_ns = max(position.progress_ns for position in positions.values()) - _LAUNCHER_GRACE_NS
        self._positions = {
            rank: position
            for rank, position in positions.items()
            if ranks[rank]["end_state"] != "lost" or ranks[rank]["end_ns"] > went_on_ns
        }
        holds = [*mpi_holds(self._positions, size), *device_holds(self._positions, size)]
        self._holds = [hold for hold in holds if not all(ended_well(ranks[rank]) for rank in hold.waiting)]
        self._blocked = {rank for hold in self._holds for rank in hold.blocked}
        self._awaited = {rank for hold in self._holds if hold.blocked and not hold.polling for rank in hold.needed}
        self._longest_call_ns = max(position.mpi_history.event_ns for position in positions.values())
        self._longest_kernel_ns = max(position.device_history.event_ns for position in positions.values())

    def hang(self) -> Report | None:
        overdue = [hold for hold in self._holds if hold.until_ns - hold.since_ns >= self._limit(hold)]
        return self._explain(overdue, set(filter(self._has_stopped, self._positions)))

    def longest_wait(self) -> Report | None:
        """The same account of ranks that wait, however well that may end."""
        lasting = [hold for hold in self._holds if hold.until_ns - hold.since_ns >= _WORTH_SHOWING_NS]
        return self._explain(lasting, self._positions.keys() - {rank for hold in lasting for rank in hold.blocked})

    def _limit(self, hold: Hold) -> int:
        usual = 0
        if hold.on_device:
            gaps = (self._positions[rank].device_history.gap_ns for rank in hold.waiting if not hold.needed)
            usual = max([self._longest_kernel_ns, *gaps])
        elif hold.patience is not Patience.CERTAIN:
            gaps = (self._positions[rank].mpi_history.gap_ns for rank in hold.waiting if hold.polling)
            usual = max([self._longest_call_ns, *gaps])
        # A rank that polls and keeps others waiting is no better than one that is silent.
        in_the_way = hold.polling and not self._awaited.isdisjoint(hold.waiting)
        return max(_LEAST_NS[Patience.USUAL if in_the_way else hold.patience], _TIMES_THE_LONGEST * usual)

    def _has_ended(self, rank: int) -> bool:
        entry = self._ranks[rank]
        died = entry["end_state"] != "running" and self._until_ns - entry["end_ns"] >= _LAUNCHER_GRACE_NS
        return (died or ended_well(entry)) and not self._positions[rank].went_on

    def _has_finalized(self, rank: int) -> bool:
        state = self._positions[rank].mpi
        return state is not None and state.finalized

    def _has_stopped(self, rank: int) -> bool:
        position, entry = self._positions[rank], self._ranks[rank]
        if self._has_ended(rank):
            return True
        if self._has_finalized(rank) and not position.handles:
            return True
        crashed = entry["exit_code"] in _CRASHES or any(call.name == "MPI_Abort" for call in position.open)
        if rank in self._blocked or position.paused or crashed:
            return False
        gap = position.device_history.gap_ns if position.handles else position.mpi_history.gap_ns
        usual = max(self._longest_call_ns, self._longest_kernel_ns, gap)
        credit = min((position.progress_ns - entry["start_ns"]) // 10, _MOST_CREDIT_NS)
        limit = max(_LEAST_NS[Patience.USUAL], _TIMES_THE_LONGEST * usual, credit)
        return bool(position.until_ns - position.progress_ns >= limit)

    def _explain(self, holds: list[Hold], stopped: Collection[int]) -> Report | None:
        stuck = graph.stuck_graph(holds, self._positions, stopped)
        leading_to = graph.reverse(stuck)
        cause = min(
            self._causes(stuck, leading_to),
            key=lambda cause: (_KINDS.index(cause.kind), -len(cause.nodes)),
            default=None,
        )
        return tell(cause, stuck, leading_to, self._positions, self._ranks) if cause else None

    def _causes(self, stuck: Graph, leading_to: Graph) -> Iterator[Cause]:
        """Ranks that stopped alike are one cause, and so are cycles, or holds that do not end, in the same calls."""
        alike: dict[tuple[str, str], list[Node]] = defaultdict(list)
        for first, *others in graph.causes(stuck):
            if others:
                holds = [node for node in (first, *others) if isinstance(node, Hold)]
                kind = "polling" if len({hold.polling for hold in holds}) > 1 else "cycle"
                alike[kind, str(sorted({hold.call for hold in holds}))] += [first, *others]
            elif isinstance(first, Hold) and first.different:
                alike["different_collectives", str(first.different)].append(first)
            elif isinstance(first, Hold):
                alike["unfinished", first.call].append(first)
            elif leading_to[first]:
                alike[self._kind_of(first), ""].append(first)
        yield from (Cause(kind, nodes) for (kind, _), nodes in alike.items())

    def _kind_of(self, rank: int) -> str:
        if self._has_ended(rank):
            return "ended"
        if self._has_finalized(rank):
            return "finalized"
        return "polling" if self._positions[rank].polling else "silent"
