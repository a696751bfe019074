"""Writes the rank files of a made-up MPI and GPU job with one slow rank, through the real writer.

    python analysis/benchmarks/generate_job.py DIR --ranks 256 --steps 500 --straggler 17

The job is a stencil code on a ring. In each step a rank uploads its boundary, runs two kernels, exchanges halos with
both neighbours and joins a sum over all ranks. Now and then it also allocates a buffer, and reduces and broadcasts on
its node's communicator. Every node has a clock of its own, with an offset and a drift. The job is simulated in true
time first, so the waits that a merge should find are known.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hpcprof.store.codec import Array
from hpcprof.store.info import RankInfo, Status
from hpcprof.store.schema import Direction, MemoryAction, RequestState, Role, Special
from hpcprof.store.writer import RankWriter

SLOW_KERNEL = "stencil_update"
HALO_BYTES = 65536
FIELD_BYTES = 256 << 20
SCRATCH_BYTES = 16 << 20
NODE_STEP_PERIOD = 4  # steps between the collectives on a node's communicator

_WORLD = 0x9E3779B97F4A7C15
_WALL_NS = 1_700_000_000 * 10**9
_CALL_NS, _GAP_NS, _TRANSFER_NS, _COPY_NS = 900, 300, 6_000, 12_000
_INIT_NS = 30_000_000
_LEFTWARD, _RIGHTWARD = 1, 2  # tags


@dataclass(frozen=True)
class Shape:
    ranks: int = 8
    steps: int = 100
    ranks_per_node: int = 4
    straggler: int | None = 5
    kernel_ns: int = 2_000_000
    delay_ns: int = 1_000_000  # added to the straggler's kernel in every step
    jitter: float = 0.005  # a kernel's standard deviation, as a fraction of its length
    drift_ppm: float = 30.0  # the most by which a node's clock runs fast or slow
    seed: int = 0


@dataclass(frozen=True)
class Truth:
    events: int
    messages: int
    collectives: int
    wait_ns: Array  # by rank, set-up apart
    elapsed_ns: int


class _Simulation:
    """True times. The arrays of the loop are indexed by rank and step."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self._random = np.random.default_rng(shape.seed)
        self.node = np.arange(shape.ranks) // shape.ranks_per_node
        self.leaders = np.arange(0, shape.ranks, shape.ranks_per_node)
        self.launched = self._random.integers(0, 5_000_000, shape.ranks)
        self.launched -= self.launched.min()
        self.initialised = int(self.launched.max()) + _INIT_NS
        self.wait_ns = np.zeros(shape.ranks, np.int64)
        self.times: dict[str, Array] = {}
        now = np.full(shape.ranks, self.initialised + 100_000)
        for step in range(shape.steps):
            moments = self._step(now, step)
            for name, moment in moments.items():
                if name not in self.times:
                    self.times[name] = np.empty((shape.ranks, shape.steps), np.int64)
                self.times[name][:, step] = moment
            now = moments["end"] + _GAP_NS
        self.finalizing = now + 10_000
        self.end = int(self.finalizing.max()) + 2_000_000

    def _step(self, now: Array, step: int) -> dict[str, Array]:
        shape = self.shape
        at = {"begin": now, "kernel": now + _COPY_NS + 5_000}
        at["boundary"] = at["kernel"] + self._vary(shape.kernel_ns)
        if shape.straggler is not None:
            at["boundary"][shape.straggler] += shape.delay_ns
        at["computed"] = at["boundary"] + self._vary(shape.kernel_ns // 10)
        at["halo"] = at["computed"] + 3_000
        slot = _CALL_NS + _GAP_NS
        at["waitall"] = at["halo"] + 4 * slot
        from_right, from_left = np.roll(at["halo"] + 2 * slot, -1), np.roll(at["halo"] + 3 * slot, 1)
        at["exchanged"] = self._wait(at["waitall"], np.maximum(from_left, from_right))
        at["sum"] = at["exchanged"] + _GAP_NS
        at["summed"] = self._wait(at["sum"], at["sum"].max())
        at["reduce"] = at["reduced"] = at["broadcast"] = at["end"] = at["summed"] + _GAP_NS
        if step % NODE_STEP_PERIOD == 0:
            needed = at["reduce"].copy()
            needed[self.leaders] = np.maximum.reduceat(at["reduce"], self.leaders)
            at["reduced"] = self._wait(at["reduce"], needed)
            at["broadcast"] = at["reduced"] + _GAP_NS
            at["end"] = self._wait(at["broadcast"], at["broadcast"][self.leaders][self.node])
        return at

    def _wait(self, arrival: Array, needed: Array) -> Array:
        """When a call returns that needs a peer."""
        ready: Array = np.maximum(arrival, needed)
        self.wait_ns += ready - arrival
        return ready + self._vary(_TRANSFER_NS, 0.05)

    def _vary(self, ns: int, jitter: float | None = None) -> Array:
        spread = self.shape.jitter if jitter is None else jitter
        return np.maximum(1, ns * self._random.normal(1, spread, self.shape.ranks)).astype(np.int64)


class _Clock:
    def __init__(self, shape: Shape, node: int) -> None:
        random = np.random.default_rng([shape.seed, node])
        self.name = f"node{node:04}"
        self._offset = int(random.integers(10**12, 10**15))
        self._drift = random.uniform(-1, 1) * shape.drift_ppm * 1e-6 if node else 0.0

    def read(self, true_ns: ArrayLike) -> Array:
        times = np.asarray(true_ns, np.int64)
        return np.asarray(times + self._offset + np.rint(times * self._drift).astype(np.int64))


class _RankFile:
    """Collects one rank's events, and writes each table in the order in which a probe would have sent it."""

    def __init__(self, directory: Path, job: _Simulation, rank: int) -> None:
        self.job, self.rank = job, rank
        self.node = int(job.node[rank])
        self.clock = _Clock(job.shape, self.node)
        self.at = {name: times[rank] for name, times in job.times.items()}
        self.step = np.arange(job.shape.steps)
        self.pid = 4000 + rank % job.shape.ranks_per_node
        self._tables: dict[str, list[dict[str, Array]]] = {}
        launched = int(job.launched[rank])
        info = RankInfo(
            rank=rank,
            run=f"generated-{job.shape.seed}",
            host=self.clock.name,
            clock=self.clock.name,
            start_ns=int(self.clock.read(launched)),
            start_wall_ns=_WALL_NS + launched,
            size=job.shape.ranks,
            mpi_size=job.shape.ranks,
            command=["./stencil", "--steps", str(job.shape.steps)],
        )
        self.writer = RankWriter(directory / f"rank-{rank}.h5", info)

    def add(self, table: str, name: str, start: ArrayLike, end: ArrayLike, **columns: Any) -> None:
        if "posted" in columns:
            columns["posted"] = self.clock.read(columns["posted"])
        columns |= {"start": self.clock.read(start), "end": self.clock.read(end), "name": self.writer.intern(name)}
        columns |= {"pid": self.pid, "tid": self.pid}
        count = np.size(start)
        self._tables.setdefault(table, []).append(
            {
                key: np.broadcast_to(np.asarray(value, "u8" if key == "comm" else "i8"), count)
                for key, value in columns.items()
            }
        )

    def close(self) -> int:
        """Returns the number of events."""
        events = 0
        for table, parts in self._tables.items():
            rows = {key: _column(parts, key) for key in {key for part in parts for key in part}}
            order = np.argsort(rows["end"], kind="stable")
            self.writer.append(table, {key: values[order] for key, values in rows.items()})
            events += len(order) if table != "mpi_requests" else 0
        self.writer.info.end_state, self.writer.info.exit_code = "exited", 0
        self.writer.close(Status(int(self.clock.read(self.job.end))))
        return events


def _column(parts: list[dict[str, Array]], key: str) -> Array:
    default = Special.NONE if key in ("seq", "peer", "root", "tag") else 0
    dtype = next(part[key].dtype for part in parts if key in part)
    return np.concatenate([part.get(key, np.full(len(part["end"]), default, dtype)) for part in parts])


def _add_device_work(file: _RankFile) -> None:
    at, launch = file.at, 3 * file.step + 1
    file.add("marker_api", "step", at["begin"], at["end"])
    file.add("marker_api", "compute", at["begin"] + 100, at["computed"] + 2_000, depth=1)
    file.add("marker_api", "halo exchange", at["halo"] - 100, at["exchanged"] + 100, depth=1)
    for number, call in enumerate(("hipMemcpyAsync", "hipLaunchKernel", "hipLaunchKernel")):
        start = at["begin"] + 200 + number * (_CALL_NS + _GAP_NS)
        file.add("hip_api", call, start, start + _CALL_NS, correlation=launch + number)
    file.add("hip_api", "hipStreamSynchronize", at["begin"] + 4_000, at["computed"] + 1_500, waits=1)
    upload = {"bytes": 2 * HALO_BYTES, "direction": Direction.HOST_TO_DEVICE, "correlation": launch}
    file.add("memory_copy", "hipMemcpyAsync", at["begin"] + 2_000, at["begin"] + 2_000 + _COPY_NS, device=0, **upload)
    file.add("kernel_dispatch", SLOW_KERNEL, at["kernel"], at["boundary"], device=0, correlation=launch + 1)
    file.add("kernel_dispatch", "pack_halo", at["boundary"], at["computed"], device=0, correlation=launch + 2)
    for size, address, made, freed in (
        (FIELD_BYTES, 1 << 40, np.int64(file.job.initialised + 1_000), file.job.finalizing[file.rank] - 1_000),
        (SCRATCH_BYTES, 1 << 41, at["begin"][::NODE_STEP_PERIOD], at["computed"][::NODE_STEP_PERIOD] + 1_600),
    ):
        block = {"device": 0, "bytes": size, "address": address}
        file.add("memory_allocation", "hipMalloc", made, made + 90, action=MemoryAction.ALLOCATE, **block)
        file.add("memory_allocation", "hipFree", freed, freed + 90, action=MemoryAction.FREE, **block)


def _add_halo_exchange(file: _RankFile) -> None:
    at, ranks = file.at, file.job.shape.ranks
    left, right = (file.rank - 1) % ranks, (file.rank + 1) % ranks
    for number, (call, role, peer, tag) in enumerate(
        (
            ("MPI_Irecv", Role.RECEIVE, left, _RIGHTWARD),
            ("MPI_Irecv", Role.RECEIVE, right, _LEFTWARD),
            ("MPI_Isend", Role.SEND, left, _LEFTWARD),
            ("MPI_Isend", Role.SEND, right, _RIGHTWARD),
        )
    ):
        posted = at["halo"] + number * (_CALL_NS + _GAP_NS)
        message = {"role": role, "comm": _WORLD, "peer": peer, "tag": tag, "seq": file.step, "bytes": HALO_BYTES}
        message["request"] = 4 * file.step + number + 1
        file.add("mpi_api", call, posted, posted + _CALL_NS, **message)
        message |= {"state": RequestState.COMPLETED, "posted": posted}
        file.add("mpi_requests", call, at["waitall"], at["exchanged"], **message)
    file.add("mpi_api", "MPI_Waitall", at["waitall"], at["exchanged"])


def _add_collectives(file: _RankFile) -> None:
    job, at, shape = file.job, file.at, file.job.shape
    leader, node_comm = int(job.leaders[file.node]), _WORLD + 1 + file.node
    for comm, first, size in ((_WORLD, 0, shape.ranks), (node_comm, leader, int((job.node == file.node).sum()))):
        known: dict[str, ArrayLike] = {"pid": file.pid, "comm": np.uint64(comm)}
        file.writer.append("communicators", {**known, "rank": file.rank - first, "size": size})
        file.writer.append("communicator_members", {**known, "first": first, "stride": 1, "count": size})
    world = {"role": Role.ALL_TO_ALL, "comm": _WORLD}
    file.add("mpi_api", "MPI_Init", job.launched[file.rank] + 1_000, job.initialised, seq=0, **world)
    file.add("mpi_api", "MPI_Comm_split", job.initialised + 10_000, job.initialised + 90_000, seq=1, **world)
    file.add("mpi_api", "MPI_Allreduce", at["sum"], at["summed"], seq=file.step + 2, bytes=8, **world)
    file.add("mpi_api", "MPI_Finalize", job.finalizing[file.rank], job.end - 1_000, seq=shape.steps + 2, **world)
    some = slice(None, None, NODE_STEP_PERIOD)
    seq, node = 2 * np.arange(len(file.step[some])), {"comm": node_comm, "root": leader, "bytes": 64}
    file.add("mpi_api", "MPI_Reduce", at["reduce"][some], at["reduced"][some], role=Role.TO_ROOT, seq=seq, **node)
    file.add("mpi_api", "MPI_Bcast", at["broadcast"][some], at["end"][some], role=Role.FROM_ROOT, seq=seq + 1, **node)


def _add_clock_samples(file: _RankFile) -> None:
    """Bursts of round trips to the parent node in a tree."""
    shape = file.job.shape
    parent = _Clock(shape, (file.node - 1) // 32)
    bursts = np.linspace(0, file.job.end, 3 + file.job.end // 10**9).astype(np.int64)
    sent = (bursts[:, None] + 50_000 * np.arange(16)).ravel()
    out, back = 500 + np.random.default_rng([shape.seed, file.rank]).exponential(500, (2, len(sent))).astype(np.int64)
    samples = {
        "sent": file.clock.read(sent),
        "parent_received": parent.read(sent + out),
        "parent_sent": parent.read(sent + out + 2_000),
        "received": file.clock.read(sent + out + 2_000 + back),
    }
    file.writer.append("clock_samples", {"parent": file.writer.intern(parent.name), **samples})


def generate(directory: Path, shape: Shape) -> Truth:
    if shape.ranks < 1 or shape.steps < 1 or shape.ranks_per_node < 1:
        raise ValueError("a job needs at least one rank, one step and one rank on a node")
    if shape.straggler is not None and not 0 <= shape.straggler < shape.ranks:
        raise ValueError(f"the straggler must be a rank from 0 to {shape.ranks - 1}")
    directory.mkdir(parents=True, exist_ok=True)
    job = _Simulation(shape)
    events = 0
    for rank in range(shape.ranks):
        file = _RankFile(directory, job, rank)
        _add_device_work(file)
        _add_halo_exchange(file)
        _add_collectives(file)
        if file.node and rank == job.leaders[file.node]:
            _add_clock_samples(file)
        events += file.close()
    node_collectives = 2 * len(job.leaders) * len(range(0, shape.steps, NODE_STEP_PERIOD))
    return Truth(events, 2 * shape.ranks * shape.steps, shape.steps + 3 + node_collectives, job.wait_ns, job.end)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", metavar="DIR", type=Path)
    parser.add_argument("--ranks", type=int, default=Shape.ranks)
    parser.add_argument("--steps", type=int, default=Shape.steps, help="a step is 17 events on each rank")
    parser.add_argument("--ranks-per-node", type=int, default=Shape.ranks_per_node)
    parser.add_argument("--straggler", type=int, help="the slow rank (default: one two thirds of the way up)")
    parser.add_argument("--balanced", action="store_true", help="plant no straggler")
    parser.add_argument("--seed", type=int, default=Shape.seed)
    args = parser.parse_args()
    straggler = None if args.balanced else 2 * args.ranks // 3 if args.straggler is None else args.straggler
    try:
        truth = generate(args.directory, Shape(args.ranks, args.steps, args.ranks_per_node, straggler, seed=args.seed))
    except (ValueError, OSError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    print(f"{truth.events:,} events; straggler: {straggler}; waiting, summed over ranks: {truth.wait_ns.sum():,} ns")


if __name__ == "__main__":
    main()
