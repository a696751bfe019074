"""Simulates a job's communication in true time, and writes it as clocks with known faults would have seen it."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from hpcprof.reduce.event_clocks import align_by_events, needs_events
from hpcprof.reduce.job import open_job
from hpcprof.reduce.parallel.local import local_workers
from hpcprof.store.info import RankInfo, Status
from hpcprof.store.schema import Role
from hpcprof.store.writer import RankWriter

WALL = 1_700_000_000 * 10**9
WORLD = 2**63 + 5


@dataclass
class Clock:
    offset: int
    drift: float = 0.0
    swing: float = 0.0  # of the drift, which goes up and down once in ten minutes
    wall_error: int = 0

    def read(self, true):
        true, period = np.asarray(true, np.int64), 600e9 / (2 * np.pi)
        gained = self.drift * true + self.swing * period * (1 - np.cos(true / period))
        return true + self.offset + np.rint(gained).astype(np.int64)


def random_clocks(chance, count, drift=100e-6, swing=0.0):
    def one():
        rates = chance.uniform(-1, 1, 2) * (drift, swing)
        return Clock(int(chance.integers(10**9, 10**16)), *rates, int(chance.integers(-3 * 10**6, 3 * 10**6)))

    return [one() for _ in range(count)]


class ClockedJob:
    """`clock_of` gives each rank's place in `clocks`."""

    def __init__(self, chance, clocks, clock_of=None, latency=2000):
        self.chance, self.clocks, self.latency = chance, clocks, latency
        self.clock_of = list(range(len(clocks))) if clock_of is None else clock_of
        self.size = len(self.clock_of)
        self.now = np.zeros(self.size, np.int64)
        self.rows = [[] for _ in range(self.size)]
        self.samples = defaultdict(list)
        self._counts = Counter()

    def compute(self, ns, spread=0.2):
        self.now += (ns * self.chance.uniform(1 - spread, 1 + spread, self.size)).astype(np.int64)

    def delay(self):
        interrupted = self.chance.random() < 0.02
        return int(self.latency * (1 + self.chance.exponential(200 if interrupted else 0.5)))

    def collective(self, ranks=None, name="MPI_Allreduce", role=Role.ALL_TO_ALL, size=8, root=-1):
        ranks = list(range(self.size) if ranks is None else ranks)
        comm, last = WORLD + hash(tuple(ranks)) % 2**32, self.now[ranks].max()
        seq, of_root = self._next(comm), self.now[root]
        for rank in ranks:
            needed = {Role.ALL_TO_ALL: last, Role.FROM_ROOT: of_root, Role.TO_ROOT: last * (rank == root)}.get(role, 0)
            needed *= size > 0 or name == "MPI_Barrier"
            self._call(rank, name, needed, role=role, comm=comm, seq=seq, bytes=size, root=root)

    def messages(self, pairs):
        sent = []
        for sender, receiver in pairs:
            message = {"comm": WORLD, "seq": self._next((sender, receiver)), "bytes": 8}
            sent.append((self.now[sender], message))
            self._call(sender, "MPI_Send", 0, role=Role.SEND, peer=receiver, **message)
        for (sender, receiver), (at, message) in zip(pairs, sent, strict=True):
            self._call(receiver, "MPI_Recv", at, role=Role.RECEIVE, peer=sender, **message)

    def sample(self, child, parent):
        """Round trips between two clocks, over the whole job."""
        sent = (np.linspace(0, self.now.max(), 12).astype(np.int64)[:, None] + 50_000 * np.arange(4)).ravel()
        own, other = self.clocks[child].read, self.clocks[parent].read
        trip = {"sent": own(sent), "parent_received": other(sent + 3000), "parent_sent": other(sent + 4000)}
        self.samples[self.clock_of.index(child)].append((f"clock {parent}", {**trip, "received": own(sent + 7000)}))

    def write(self, folder, **facts):
        for rank, rows in enumerate(self.rows):
            clock, name = self.clocks[self.clock_of[rank]], f"clock {self.clock_of[rank]}"
            times = {"start_ns": int(clock.read(0)), "start_wall_ns": WALL + clock.wall_error}
            known = {"size": self.size, "mpi_size": self.size, "end_state": "exited", "exit_code": 0, **facts}
            writer = RankWriter(folder / f"rank-{rank}.h5", RankInfo(rank, "run", name, name, **times, **known))
            if rows:
                columns = {key: [row[key] for row in rows] for key in rows[0]}
                columns |= {side: clock.read(columns[side]) for side in ("start", "end")}
                columns |= {"name": list(map(writer.intern, columns["name"])), "comm": np.array(columns["comm"], "u8")}
                writer.append("mpi_api", columns)
            for parent, trips in self.samples[rank]:
                writer.append("clock_samples", {"parent": writer.intern(parent), **trips})
            writer.close(Status(int(clock.read(self.now.max()))))
        return folder

    def true_errors(self, maps):
        """For each clock, its greatest distance from the first on the timeline."""
        true = np.linspace(0, self.now.max(), 2000).astype(np.int64)
        placed = [found.to_common(clock.read(true)) for found, clock in zip(maps, self.clocks, strict=True)]
        return [int(np.abs(times - placed[0]).max()) for times in placed]

    def _next(self, key):
        self._counts[key] += 1
        return self._counts[key] - 1

    def _call(self, rank, name, needed, **columns):
        start = self.now[rank]
        self.now[rank] = max(start, needed) + self.delay()
        row = {"name": name, "start": start, "end": self.now[rank], "peer": -1, "root": -1, "tag": 0}
        self.rows[rank].append(row | columns)


def aligned(folder, partitions=1, jobs=1):
    """The map of each clock, in the order of their ranks."""
    job = open_job(folder)
    if needs_events(job):
        with local_workers(jobs) as workers:
            job = align_by_events(job, workers, partitions)
    return list(job.clocks.values())
