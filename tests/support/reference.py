"""Matching, waits and the critical path of a RandomJob, straight from their definitions in the manual.

It holds everything at once, searches by brute force, and pairs events by the simulation's `op`, not by their numbers.
"""

from collections import Counter, defaultdict
from itertools import pairwise
from types import SimpleNamespace

from hpcprof.store.schema import Role

NEAR = 10_000


class Matched:
    def __init__(self, job):
        self.job, self.counts, self.waits = job, Counter(), []
        by_operation = defaultdict(list)
        for side in self._sides():
            by_operation[side.op].append(side)
        for sides in by_operation.values():
            (self._message if sides[0].role in (Role.SEND, Role.RECEIVE, Role.PROBE) else self._collective)(sides)

    def longest_waits(self):
        """One for each call that waited."""
        return list({(w.rank, w.device, w.start): w for w in sorted(self.waits, key=lambda w: w.end)}.values())

    def _sides(self):
        """Each row about an operation. `begins` says that it began there, and `blocks` that it could wait there."""
        for event in self.job.events:
            row = {"posted": event.start, "begins": True, "blocks": True, "device": None, **vars(event)}
            if event.table == "rccl_api":
                for kernel in self.job.events:
                    if kernel.rank == event.rank and getattr(kernel, "collective", 0) == event.correlation:
                        yield SimpleNamespace(
                            **row | {"start": kernel.start, "posted": kernel.start, "end": kernel.end}
                        )
            elif event.table == "mpi_requests":
                yield SimpleNamespace(**row | {"begins": False})
            elif "op" in row:
                yield SimpleNamespace(**row | {"blocks": "request" not in row})

    def _wait(self, side, peer):
        if side.blocks and side.start < peer.posted <= side.end and peer.rank != side.rank:
            known = {key: getattr(side, key) for key in ("rank", "device", "start", "name")}
            self.waits.append(SimpleNamespace(end=peer.posted, late=peer.rank, **known))

    def _message(self, sides):
        send = next((side for side in sides if side.role == Role.SEND and side.begins), None)
        receive = next((side for side in sides if side.role == Role.RECEIVE and side.blocks), None)
        if send and receive:
            self.counts["messages"] += 1
            for side in sides:
                self._wait(side, receive if side.role == Role.SEND else send)
        elif alone := send or receive:
            absent = alone.device is None and alone.peer in self.job.absent
            self.counts["peer_not_recorded" if absent else "no_receive" if send else "no_send"] += 1

    def _collective(self, sides):
        members = self.job.comms.get(sides[0].comm, list(range(self.job.size)))
        self.counts["collectives" if {side.rank for side in sides} == set(members) else "incomplete"] += 1
        for side in sides:
            if side.role == Role.FROM_ROOT:
                needed = [side.root]
            elif side.role == Role.PREFIX:
                needed = members[: members.index(side.rank)]
            else:
                needed = members if side.role != Role.TO_ROOT or side.rank == side.root else []
            if peers := [other for other in sides if other.rank in needed]:
                self._wait(side, max(peers, key=lambda other: other.posted))


class CriticalPath:
    """Sums of the path's time: `parts` by rank and part, `names` by list and name, and `regions` by name."""

    def __init__(self, job, waits):
        self.job, self.waits = job, waits
        self.parts, self.names, self.regions, self.rank_changes = Counter(), Counter(), Counter(), 0
        rank = max(job.ranks, key=job.end.get)
        time, work = job.end[rank], None
        while work or time > job.start[rank]:
            before = rank
            rank, time, work = self._from_work(work, time) if work else self._from_host(rank, time)
            self.rank_changes += rank != before
        self._charge(rank, "not_started", time - min(job.start[rank] for rank in job.ranks))

    def _of(self, rank, *tables):
        return [event for event in self.job.events if event.rank == rank and event.table in tables]

    def _work(self, rank):
        return self._of(rank, "kernel_dispatch", "memory_copy")

    def _charge(self, rank, part, length, name=None, region=None):
        self.parts += {(rank, part): length}
        if name:
            self.names += {
                ("kernels" if "kernels" in part else "copies" if part == "copies" else "calls", name): length
            }
        if region:
            self.regions += {region: length}

    def _from_host(self, rank, time):
        ways = [
            (wait.end, wait.end, wait.late, None) for wait in self.waits if (wait.rank, wait.device) == (rank, None)
        ]
        blocking = [call for call in self._of(rank, "hip_api") if hasattr(call, "waits")]
        for work in self._work(rank):
            if work.end >= self.job.end[rank] - NEAR:
                ways.append((work.end, work.end, rank, work))
            for call in blocking:
                if call.end - call.start > NEAR and call.start < work.end <= call.end + NEAR and work.start < call.end:
                    ways.append((min(work.end, call.end), work.end, rank, work))
        ways = [way for way in ways if way[0] <= time]
        left, _, to_rank, work = max(ways, key=lambda way: way[:2], default=(self.job.start[rank], 0, rank, None))

        calls, ranges = self._of(rank, "mpi_api", "hip_api", "rccl_api"), self._of(rank, "marker_api")
        cuts = {moment for event in calls + ranges for moment in (event.start, event.end) if left < moment < time}
        for start, end in pairwise(sorted({left, time, *cuts})):
            call = min((c for c in calls if c.start <= start < c.end), key=lambda c: c.start, default=None)
            part = "outside" if not call else "mpi" if call.table == "mpi_api" else "device_calls"
            region = next((r.name for r in ranges if r.start <= start < r.end), None)
            self._charge(rank, part, end - start, call and call.name, region)
        return to_rank, left, work

    def _from_work(self, work, time):
        rank = work.rank
        part = "copies" if work.table == "memory_copy" else "comm_kernels" if "nccl" in work.name else "kernels"
        launch = next((c for c in self._of(rank, "hip_api") if getattr(c, "correlation", 0) == work.correlation), None)
        grouped = any(call.correlation == getattr(work, "collective", 0) for call in self._of(rank, "rccl_api"))
        region = work.region if launch or grouped else None
        for wait in self.waits:
            if (wait.rank, wait.device, wait.start) == (rank, work.device, work.start) and wait.end <= time:
                self._charge(rank, part, time - wait.end, work.name, region)
                return wait.late, wait.end, next(other for other in self._work(wait.late) if other.start == wait.end)
        self._charge(rank, part, time - work.start, work.name, region)

        earlier = [other for other in self._work(rank) if other.device == work.device and other.start < work.start]
        before = max((o for o in earlier if o.stream == work.stream), key=lambda o: o.start, default=None)
        if not before or work.start - before.end > NEAR:
            before = max((o for o in earlier if o.end <= work.start), key=lambda o: o.end, default=None)
        free = before.end if before else self.job.start[rank]
        if launch and launch.start >= free:
            returned = min(launch.end, work.start)
            self._charge(rank, "launch", work.start - returned, region=region)
            self._charge(rank, "device_calls", returned - launch.start, launch.name, region)
            return rank, launch.start, None
        self._charge(
            rank, "launch" if before and work.start - free <= NEAR else "device_idle", work.start - free, region=region
        )
        return rank, free, before
