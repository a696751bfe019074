"""Simulates a seeded, random MPI and GPU program, and keeps its events as plain objects.

Besides the columns of its table, an event has what only the simulation knows: `op`, which the ends of one message or
the members of one collective share, and `region`, from which device work was launched.
"""

import random
from collections import Counter
from types import SimpleNamespace

from hpcprof.store.schema import TABLES, RequestState, Role
from support.handmade_job import NODE_ZERO, WORLD, HandmadeJob

_COLLECTIVES = {
    Role.ALL_TO_ALL: "Allreduce",
    Role.FROM_ROOT: "Bcast",
    Role.TO_ROOT: "Reduce",
    Role.PREFIX: "Scan",
    Role.LOOSE: "Alltoallv",
}
_DEVICE_COMM = 77


class RandomJob:
    def __init__(self, seed, devices=False, absent=0, dropped=0.0, steps=60):
        self.random = rng = random.Random(seed)
        self.size = rng.randint(3, 6)
        everyone = list(range(self.size))
        self.comms = {WORLD: everyone, **{n: rng.sample(everyone, rng.randint(2, self.size)) for n in (5, 6)}}
        self.start = {rank: rng.randint(0, 400_000) for rank in everyone}
        self.now, self.events, self._counts = dict(self.start), [], Counter()
        self._free, self._region = Counter(), dict.fromkeys(everyone)
        kinds = [self._blocking_message, self._exchange, self._collective, self._collective]
        kinds += [self._kernels, self._kernels, self._synchronise, self._device_collective] * devices
        for _ in range(steps):
            self._step(rng.choice(kinds))
        if devices:
            self._synchronise(everyone)
        self.end = {rank: self._pass(rank) for rank in everyone}

        self.absent = rng.sample(everyone, absent)
        self.ranks = [rank for rank in everyone if rank not in self.absent]
        events = [event for event in self.events if event.rank in self.ranks]
        self.events = [event for event in events if event.table == "marker_api" or rng.random() >= dropped]
        self.dropped = Counter(event.rank for event in events) - Counter(event.rank for event in self.events)

    def write(self, directory):
        job = HandmadeJob(directory, self.size, absent=self.absent, info=self._info)
        for comm in (5, 6):
            job.communicator(comm, self.comms[comm])
        for rank in job:
            rank.end, rank.status = self.end[rank.rank], {"dropped": self.dropped[rank.rank]}
        for event in sorted(self.events, key=lambda event: event.end):
            columns = {key: value for key, value in vars(event).items() if TABLES[event.table].has(key)}
            job[event.rank].add(event.table, **columns)
        job.close()

    def _info(self, rank):
        return {"start_ns": NODE_ZERO + self.start[rank]}

    def _next(self, *key):
        self._counts[key] += 1
        return self._counts[key] - 1

    def _span(self):
        return self.random.randint(200, self.random.choice([8_000, 60_000, 300_000]))

    def _pass(self, rank):
        self.now[rank] += self._span()
        return self.now[rank]

    def _add(self, table, rank, name, start, end, **more):
        self.events.append(SimpleNamespace(table=table, rank=rank, name=name, start=start, end=end, **more))

    def _call(self, rank, name, needs=0, table="mpi_api", **more):
        """Begins now, and returns some time after `needs`."""
        start = self.now[rank]
        self.now[rank] = max(start, needs) + self.random.randint(200, 20_000)
        self._add(table, rank, name, start, self.now[rank], **more)
        return start, self.now[rank]

    def _step(self, kind):
        opened = {rank: self._pass(rank) for rank in self.now}
        for rank in self.now:
            self._region[rank] = self.random.choice([None, "solve", "halo", "output"])
            self._pass(rank)
        kind()
        for rank, region in self._region.items():
            if region:
                self._add("marker_api", rank, region, opened[rank], self._pass(rank))

    def _message(self):
        comm = self.random.choice(list(self.comms))
        (sender, receiver), tag = self.random.sample(self.comms[comm], 2), self.random.randint(0, 1)
        shared = {"op": self._next("op"), "comm": comm, "tag": tag, "bytes": self.random.randint(0, 99)}
        shared["seq"] = self._next(comm, sender, receiver, tag)
        send, receive = {"role": Role.SEND, "peer": receiver}, {"role": Role.RECEIVE, "peer": sender}
        return sender, receiver, shared | send, shared | receive

    def _blocking_message(self):
        sender, receiver, send, receive = self._message()
        buffered, sent = self.random.random() < 0.5, self.now[sender]
        if self.random.random() < 0.3:
            self._call(receiver, "MPI_Probe", sent, **receive | {"role": Role.PROBE})
            self._pass(receiver)
        self._call(sender, "MPI_Send", 0 if buffered else self.now[receiver], **send)
        self._call(receiver, "MPI_Recv", sent, **receive)

    def _post(self, rank, name, columns):
        self._pass(rank)
        columns = columns | {"request": 1 + self._next("request", rank)}
        return {"name": name, "posted": self._call(rank, name, **columns)[0], **columns}

    def _complete(self, rank, requests, needs):
        self._pass(rank)
        start, end = self._call(rank, "MPI_Waitall", needs)
        for request in requests:
            self._add("mpi_requests", rank, start=start, end=end, state=RequestState.COMPLETED, **request)

    def _exchange(self):
        requests, needs = {}, Counter()
        for _ in range(self.random.randint(1, 5)):
            sender, receiver, send, receive = self._message()
            send, receive = self._post(sender, "MPI_Isend", send), self._post(receiver, "MPI_Irecv", receive)
            requests.setdefault(sender, []).append(send)
            requests.setdefault(receiver, []).append(receive)
            needs[receiver] = max(needs[receiver], send["posted"])
            needs[sender] = max(needs[sender], self.random.choice([0, receive["posted"]]))
        for rank, own in requests.items():
            self._complete(rank, own, needs[rank])

    def _collective(self):
        comm, role = self.random.choice(list(self.comms)), self.random.choice(list(_COLLECTIVES))
        members, name = self.comms[comm], _COLLECTIVES[role]
        root = self.random.choice(members) if role in (Role.FROM_ROOT, Role.TO_ROOT) else -1
        columns = {"op": self._next("op"), "role": role, "comm": comm, "seq": self._next(comm), "root": root}
        blocking = self.random.random() < 0.7
        posts = {} if blocking else {rank: self._post(rank, f"MPI_I{name.lower()}", columns) for rank in members}
        arrived = {rank: self.now[rank] if blocking else posts[rank]["posted"] for rank in members}
        for place, rank in enumerate(members):
            needed = {
                Role.ALL_TO_ALL: members,
                Role.FROM_ROOT: [root],
                Role.TO_ROOT: members if rank == root else [rank],
                Role.PREFIX: members[: place + 1],
                Role.LOOSE: self.random.choice([members, [rank]]),
            }[role]
            needs = max(arrived[other] for other in needed)
            if blocking:
                self._call(rank, f"MPI_{name}", needs, **columns)
            else:
                self._complete(rank, [posts[rank]], needs)

    def _launch(self, rank, call, stream, after=0):
        """The columns of work that starts once it is launched, its stream is free, and `after` has come."""
        correlation = 1 + self._next("correlation", rank)
        launched, _ = self._call(rank, call, table="hip_api", correlation=correlation)
        start = max(launched, self._free[rank, stream], after) + self.random.randint(500, 14_000)
        known = {"correlation": correlation, "stream": stream, "device": stream // 2}
        return {"start": start, "region": self._region[rank], **known}

    def _kernels(self):
        for rank in self.now:
            for _ in range(self.random.randint(0, 4)):
                stream, name = self.random.randint(0, 2), self.random.choice(["relax", "pack", "upload"])
                table, call = (
                    ("memory_copy", "hipMemcpyAsync") if name == "upload" else ("kernel_dispatch", "hipLaunch")
                )
                work = self._launch(rank, call, stream)
                self._free[rank, stream] = work["start"] + 3 * self._span()
                self._add(table, rank, name, end=self._free[rank, stream], **work)

    def _synchronise(self, ranks=None):
        for rank in ranks or self.random.sample(list(self.now), 2):
            done = max(self._free[rank, stream] for stream in range(3))
            self._call(rank, "hipDeviceSynchronize", done, "hip_api", waits=1)

    def _device_collective(self):
        role = self.random.choice([Role.ALL_TO_ALL, Role.FROM_ROOT, Role.SEND])
        shared = {"op": self._next("op"), "comm": _DEVICE_COMM, "comm_size": self.size, "device": 0}
        if role == Role.SEND:
            sender, receiver = self.random.sample(list(self.now), 2)
            shared["seq"] = self._next(_DEVICE_COMM, sender, receiver)
            calls = {
                sender: ("ncclSend", {"role": Role.SEND, "peer": receiver}),
                receiver: ("ncclRecv", {"role": Role.RECEIVE, "peer": sender}),
            }
        else:
            shared |= {"seq": self._next(_DEVICE_COMM), "role": role, "root": self.random.randrange(self.size)}
            calls = dict.fromkeys(self.now, ("ncclAllReduce" if role == Role.ALL_TO_ALL else "ncclBroadcast", {}))
        kernels = {}
        for rank, (name, own) in calls.items():
            began, group = self.now[rank], 1 + self._next("group", rank)
            self._pass(rank)
            kernels[rank] = self._launch(rank, "hipLaunch", 1, after=self._free[rank, 0]) | {"collective": group}
            self._add(
                "rccl_api", rank, name, began, self._pass(rank), correlation=group, comm_rank=rank, **shared, **own
            )
        for rank, work in kernels.items():
            self._free[rank, 1] = max(other["start"] for other in kernels.values()) + self._span()
            self._add("kernel_dispatch", rank, "ncclDevKernel", end=self._free[rank, 1], **work)
