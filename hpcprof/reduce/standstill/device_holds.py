"""Sets the members of each RCCL or NCCL communicator against each other."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.standstill.device_state import Collective, Handle
from hpcprof.reduce.standstill.holds import Hold, Patience
from hpcprof.reduce.standstill.position import Position
from hpcprof.reduce.wording import counted, rank_list
from hpcprof.store.schema import Role

Members = list[tuple[int, Handle]]  # a rank with several devices is there several times

_MOST_COMPARED = 1 << 16


def communicators(positions: Mapping[int, Position]) -> dict[int, Members]:
    found: dict[int, Members] = defaultdict(list)
    for rank in sorted(positions):
        for handle in positions[rank].handles:
            found[handle.comm].append((rank, handle))
    return found


def describe_communicators(positions: Mapping[int, Position]) -> list[dict[str, Any]]:
    """Each one's last collective enqueued and last known to have ended, with like ranks together."""
    entries = []
    for comm, members in communicators(positions).items():
        alike = defaultdict(set)
        for rank, handle in members:
            last = handle.collective(handle.enqueued)
            alike[handle.enqueued, last.name if last else None, handle.completed].add(rank)
        groups = [
            {"ranks": sorted(ranks), "call": call, "enqueued": enqueued + 1, "completed": completed + 1}
            for (enqueued, call, completed), ranks in alike.items()
        ]
        entries.append({"id": f"{comm:016x}", "size": members[0][1].size, "members": groups})
    return entries


def device_holds(positions: Mapping[int, Position], job_size: int) -> list[Hold]:
    holds: list[Hold] = []
    for members in communicators(positions).values():
        holds += _Communicator(members, positions, job_size).holds()
    # A rank's records may be held back by the kernel that waits for another rank, so that one comes first.
    in_mpi = {rank for rank, position in positions.items() if position.mpi and position.mpi.wait}
    explained = {rank for hold in holds if hold.needed or hold.different for rank in hold.waiting}
    for hold in holds:
        if hold.needed or hold.different:
            hold.blocked = [rank for rank in hold.waiting if rank not in in_mpi]
        else:
            hold.blocked = [rank for rank in hold.waiting if positions[rank].waits_for_device and rank not in explained]
    return [hold for hold in holds if hold.blocked or hold.needed or hold.different]


class _Communicator:
    def __init__(self, members: Members, positions: Mapping[int, Position], job: int) -> None:
        self._members, self._positions = members, positions
        self._size = members[0][1].size
        self._unnamed = max(0, self._size - len(members))
        # A member that has not used it of late is known only where it spans the job.
        others = frozenset(range(job)) - {rank for rank, _ in members} if self._unnamed else frozenset()
        others = others if len(others) == self._unnamed else frozenset()
        self._idle, self._unrecorded = others.intersection(positions), others.difference(positions)

    def holds(self) -> Iterator[Hold]:
        if any(self._positions[rank].paused for rank, _ in self._members):
            return
        if different := self._different():
            yield different
            return
        reached = -1 if self._idle else min(handle.enqueued for _, handle in self._members)
        if ahead := [(rank, h) for rank, h in self._members if h.enqueued > max(reached, h.completed)]:
            behind = self._idle.union(rank for rank, handle in self._members if handle.enqueued == reached)
            seq = max(reached, min(handle.completed for _, handle in ahead)) + 1
            hold = self._hold(ahead, seq, Patience.USUAL)
            hold.needed = hold.missing = behind
            yield hold
        if pending := [(rank, handle) for rank, handle in self._members if handle.completed < reached]:
            yield self._unfinished(pending, reached)
        yield from self._messages()

    def _unfinished(self, pending: Members, reached: int) -> Hold:
        first = min(max(handle.completed, handle.enqueued - len(handle.latest)) for _, handle in pending) + 1
        seq = max(first, min(reached, *(handle.waited_for + 1 for _, handle in pending)))
        waiting = [(rank, handle) for rank, handle in pending if handle.completed < seq]
        hold = self._hold(waiting, seq, Patience.LONG if self._unnamed else Patience.DEVICE)
        notes = ["A kernel that is queued ahead of it may be the one that is stuck."]
        if first < reached:
            notes.append(f"None of collectives {first + 1:,} to {reached + 1:,} has a record of its end.")
        if seq > first:
            notes.append("CUDA holds such records back, so this is the first since the hosts last waited for a device.")
        if done := {rank for rank, _ in self._members}.difference(hold.waiting):
            notes.insert(0, f"It ended on {rank_list(done)}.")
        if self._unnamed and not self._unrecorded:
            notes.append(f"Nothing is known of {counted(self._unnamed, 'member')}.")
        hold.note = " ".join(notes)
        return hold

    def _different(self) -> Hold | None:
        """At the first collective in which members differ, unless it is known to have ended."""
        if (seq := _first_difference([handle for _, handle in self._members])) is None:
            return None
        entered: dict[Collective, Members] = defaultdict(list)
        for rank, handle in self._members:
            if found := handle.collective(seq):
                entered[_comparable(found)].append((rank, handle))
        most = max(entered.values(), key=len)
        hold = self._hold(most, seq, Patience.USUAL)
        hold.missing = self._idle.union(rank for rank, _ in self._members).difference(hold.waiting)
        hold.different = {
            _spelled(members[0][1].collective(seq) or kind): sorted({rank for rank, _ in members})
            for kind, members in entered.items()
        }
        return hold

    def _messages(self) -> Iterator[Hold]:
        by_place = {handle.place: (rank, handle) for rank, handle in self._members}
        for rank, handle in self._members:
            for message in handle.pending_messages:
                peer, other = by_place.get(message.peer, (None, None))
                role = Role.RECEIVE if message.role == Role.SEND else Role.SEND
                hold = self._new(message.name, message.name, [rank], Patience.DEVICE if other else Patience.LONG)
                if peer is not None and other and other.last_messages.get((role, handle.place), -1) < message.seq:
                    hold.needed = hold.missing = frozenset([peer])
                    hold.patience = Patience.USUAL
                yield hold

    def _hold(self, waiting: Members, seq: int, patience: Patience) -> Hold:
        call = next((found.name for _, handle in waiting if (found := handle.collective(seq))), "a collective")
        what = f"{call} (collective {seq + 1:,} of {self._label()})"
        hold = self._new(call, what, sorted({rank for rank, _ in waiting}), patience)
        hold.is_collective, hold.unrecorded = True, self._unrecorded
        return hold

    def _label(self) -> str:
        return "communicator " + f"{self._members[0][1].comm:016x}"[:6]

    def _new(self, call: str, what: str, ranks: list[int], patience: Patience) -> Hold:
        since = max(self._positions[rank].progress_ns for rank in ranks)
        return Hold(
            call, what, ranks, since, max(self._positions[rank].until_ns for rank in ranks), patience, on_device=True
        )


def _first_difference(handles: list[Handle]) -> int | None:
    stop = max(handle.enqueued for handle in handles) + 1
    first = max(min(handle.completed for handle in handles) + 1, stop - _MOST_COMPARED)
    numbers: dict[Collective, int] = {}
    seen, differs = np.full(max(0, stop - first), -1), np.zeros(max(0, stop - first), bool)
    for handle in handles:
        if (count := min(len(handle.latest), handle.enqueued + 1 - first)) > 0:
            kinds = np.array([numbers.setdefault(_comparable(kind), len(numbers)) for kind in handle.kinds])
            own, span = (
                kinds[handle.latest[-count:]],
                slice(handle.enqueued + 1 - first - count, handle.enqueued + 1 - first),
            )
            differs[span] |= (seen[span] >= 0) & (seen[span] != own)
            seen[span] = own
    return first + int(np.argmax(differs)) if differs.any() else None


def _comparable(collective: Collective) -> Collective:
    return collective._replace(name=names.device_operation(collective.name))


def _spelled(collective: Collective) -> str:
    amount = f" of {counted(collective.bytes, 'byte')}" if collective.bytes >= 0 else ""
    root = f" with root {collective.root}" if collective.root >= 0 else ""
    return f"{collective.name}{amount}{root}"
