"""Writes small jobs event by event, for tests whose answers are worked out by hand."""

from collections import Counter

import numpy as np

from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.store.info import RankInfo, Status
from hpcprof.store.schema import RequestState, Role
from hpcprof.store.writer import RankWriter

WORLD = 2**63 + 11
NODE_ZERO = 10**12  # what the node's clock reads at time 0 of the job
WALL_ZERO = 10**18


class HandmadeRank:
    def __init__(self, job, rank, **info):
        self.job, self.rank = job, rank
        self.status = {}
        self.end = job.end
        self._counts = Counter()
        known = {
            "start_ns": NODE_ZERO,
            "run": "run",
            "host": "node",
            "clock": "node",
            "start_wall_ns": WALL_ZERO,
            "mpi_size": job.size,
        }
        info = RankInfo(rank=rank, size=job.size, **{**known, **info})
        self.writer = RankWriter(job.directory / f"rank-{rank}.h5", info)
        self.writer.info.end_state, self.writer.info.exit_code = "exited", 0

    def add(self, table, name, start, end, **columns):
        if "posted" in columns:
            columns["posted"] = NODE_ZERO + np.asarray(columns["posted"])
        times = {"start": NODE_ZERO + np.asarray(start), "end": NODE_ZERO + np.asarray(end)}
        self.writer.append(table, {"name": self.writer.intern(name), **times, **columns})

    def next(self, *key):
        self._counts[key] += 1
        return self._counts[key] - 1

    def collective(self, start, end, name="MPI_Allreduce", role=Role.ALL_TO_ALL, comm=WORLD, **columns):
        columns.setdefault("seq", self.next(comm))
        self.add("mpi_api", name, start, end, role=role, comm=comm, **columns)

    def message(self, role, peer, tag=0, comm=WORLD, **columns):
        numbered = {"seq": self.next(role, peer, tag, comm), "bytes": 8}
        return {"role": role, "peer": peer, "tag": tag, "comm": comm, **numbered, **columns}

    def send(self, start, end, peer, name="MPI_Send", **columns):
        self.add("mpi_api", name, start, end, **self.message(Role.SEND, peer, **columns))

    def receive(self, start, end, peer, name="MPI_Recv", **columns):
        self.add("mpi_api", name, start, end, **self.message(Role.RECEIVE, peer, **columns))

    def request(self, start, end, role, peer, name, state=RequestState.COMPLETED, **columns):
        self.add("mpi_requests", name, start, end, state=state, **self.message(role, peer, **columns))

    def killed(self, signal=9):
        self.writer.info.end_state, self.writer.info.exit_code = "signaled", 128 + signal


class HandmadeJob:
    def __init__(self, directory, size, end=1000, absent=(), info=lambda rank: {}):
        directory.mkdir(exist_ok=True)
        self.directory, self.size, self.end = directory, size, end
        self.ranks = {rank: HandmadeRank(self, rank, **info(rank)) for rank in range(size) if rank not in absent}
        self.communicator(WORLD, range(size))

    def __getitem__(self, rank):
        return self.ranks[rank]

    def __iter__(self):
        return iter(self.ranks.values())

    def communicator(self, comm, members):
        for place, rank in enumerate(members):
            if rank in self.ranks:
                writer = self.ranks[rank].writer
                writer.append("communicators", {"comm": comm, "rank": place, "size": len(members)})
                writer.append("communicator_members", {"comm": comm, "first": list(members), "stride": 1, "count": 1})

    def close(self):
        for rank in self:
            rank.writer.close(Status(NODE_ZERO + rank.end, **rank.status))

    def report(self, partitions=2):
        self.close()
        return reduce_locally(self.directory, jobs=1, partitions=partitions)


def waited(report):
    return [rank["time"]["mpi_wait_ns"] for rank in report["ranks"]]


def caused(report):
    return [rank["caused_wait_ns"] for rank in report["ranks"]]


def totals(report, category):
    return {entry["name"]: entry for entry in report["totals"][category]["by_name"]}
