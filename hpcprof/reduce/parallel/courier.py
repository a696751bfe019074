"""The one process of each task that uses MPI. It passes on work, results and mail, and notices who has gone.

It computes nothing, so it always answers soon, and a task that is silent for long is lost.
"""

import contextlib
import pickle
import select
import signal
import time
from collections import deque
from dataclasses import dataclass

from hpcprof.reduce.parallel.bags import Bags
from hpcprof.reduce.parallel.crew import KILLED
from hpcprof.reduce.parallel.link import Link
from hpcprof.reduce.parallel.wire import Child, Kind, Message, Wire
from hpcprof.store.codec import Array

FIRST = 0
SILENCE_SECONDS = 60.0
CLOSING_SECONDS = 20
_PULSES = 12  # in that time of silence
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.00005, 0.005
_MOST_UNSENT_BYTES = 256 << 20


@dataclass(frozen=True)
class Member:
    """What a task tells the others of itself."""

    host: str
    workers: int
    fault: str  # why it cannot work
    sees_files: bool


class _Over(Exception):
    def __init__(self, orderly: bool) -> None:
        self.orderly = orderly  # every task is still there to end MPI


class Courier:
    """`parent` leads to the process that the launcher started. That of the first task gives out all the work."""

    def __init__(self, link: Link, parent: Wire, crew: list[Child], bags: Bags | None, members: list[Member]) -> None:
        self._link, self._parent, self._crew, self._bags, self._members = link, parent, crew, bags, members
        self._others = [task for task in range(link.size) if task != link.rank]
        # By turns, so that a few items are spread over the tasks.
        places = sorted((worker, task) for task, member in enumerate(members) for worker in range(member.workers))
        self._places = [(task, worker) for worker, task in places]
        self._numbers = {place: number for number, place in enumerate(self._places)}
        self._for_parent: deque[tuple[Kind, int, Array | str]] = deque()
        self._parent_waits = False  # it is sent nothing unasked, or each could block on writing to the other
        self._pieces_due: dict[int, int] = {}  # by worker
        self._fetches: deque[tuple[int, Message]] = deque()
        self._silent = dict.fromkeys(self._others if link.rank == FIRST else [FIRST], 0.0)  # seconds, by task
        self._since_pulse = 0.0
        self._poll = select.poll()
        self._sources = {parent.fileno(): -1, **{child.wire.fileno(): worker for worker, child in enumerate(crew)}}
        for descriptor in self._sources:
            self._poll.register(descriptor, select.POLLIN)

    def run(self) -> None:
        before = active = time.monotonic()
        try:
            while True:
                moved = self._step(0 if self._link.busy else (before - active) / 10)
                now = time.monotonic()
                self._keep_watch(min(now - before, 1))  # a job that was suspended has not been silent
                before, active = now, now if moved else active
        except _Over as over:
            for child in self._crew:
                child.end()
            signal.alarm(CLOSING_SECONDS)
            if over.orderly:
                self._link.close()

    def _step(self, pause: float) -> bool:
        pause = min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        ready = self._poll.poll(int(pause * 1000))  # which counts in whole milliseconds
        for descriptor, _ in ready:
            if (worker := self._sources[descriptor]) < 0:
                self._hear_parent()
            else:
                self._hear_worker(worker)
        arrived = list(self._link.arrived())
        for task, message in arrived:
            self._hear_task(task, message)
        while self._fetches and self._link.unsent_bytes < _MOST_UNSENT_BYTES:
            self._serve(*self._fetches.popleft())
        if self._parent_waits and self._for_parent:
            self._parent_waits = False
            self._tell_parent(*self._for_parent.popleft())
        if not ready and not arrived and pause < 0.001:
            time.sleep(pause)
        return bool(ready or arrived)

    def _hear_parent(self) -> None:
        try:
            kind, number, data = self._parent.receive()
        except EOFError:
            self._poll.unregister(self._parent)
            if self._link.rank == FIRST:
                self._stop(f"{self._name(FIRST)} was killed")
            self._fail("was ended")
            return
        if kind == Kind.STOP:
            self._stop("")
        elif kind == Kind.TAKE:
            self._parent_waits = True
        elif (place := self._places[number])[0] == FIRST:
            self._tell_worker(Kind.WORK, place[1], data)
        else:
            self._link.send(place[0], Kind.WORK, place[1], data)

    def _hear_worker(self, worker: int) -> None:
        try:
            kind, _, data = self._crew[worker].wire.receive()
        except EOFError:
            self._poll.unregister(self._crew[worker].wire)
            self._fail(f"failed: {KILLED}")
            return
        if kind == Kind.FETCH:
            self._pieces_due[worker] = len(self._others)
            for task in self._others:
                self._link.send(task, Kind.FETCH, worker, data)
        elif self._link.rank == FIRST:
            self._for_parent.append((Kind.RESULT, self._numbers[FIRST, worker], data))
        else:
            self._link.send(FIRST, Kind.RESULT, worker, data)

    def _hear_task(self, task: int, message: Message) -> None:
        kind, worker, data = message
        if task in self._silent:
            self._silent[task] = 0
        if kind == Kind.WORK:
            self._tell_worker(kind, worker, data)
        elif kind == Kind.RESULT:
            self._for_parent.append((kind, self._numbers[task, worker], data))
        elif kind == Kind.FETCH:
            self._fetches.append((task, message))
        elif kind == Kind.PIECE:
            self._tell_worker(kind, worker, data)
            self._pieces_due[worker] -= 1
            if not self._pieces_due[worker]:
                self._tell_worker(Kind.FETCHED, worker, b"")
        elif kind == Kind.FAULT:
            self._for_parent.appendleft((kind, 0, data))
        elif kind == Kind.STOP:
            self._tell_parent(kind, 0, data)
            raise _Over(orderly=not worker)

    def _serve(self, task: int, request: Message) -> None:
        assert self._bags
        try:
            self._link.send(task, Kind.PIECE, request.number, self._bags.read(*pickle.loads(request.data.data)))
        except (OSError, MemoryError) as error:
            self._fail(f"cannot read its temporary files ({error})")

    def _keep_watch(self, seconds: float) -> None:
        self._since_pulse += seconds
        if self._since_pulse < SILENCE_SECONDS / _PULSES:
            return
        for task in self._silent:
            self._silent[task] += self._since_pulse
            if self._silent[task] <= SILENCE_SECONDS:
                self._link.send(task, Kind.PULSE)
        self._since_pulse = 0
        for task in self._lost[:1]:
            why = f"{self._name(task)} has not answered for {SILENCE_SECONDS:.0f} s"
            if self._link.rank != FIRST:
                self._tell_parent(Kind.STOP, 0, why)
                raise _Over(orderly=False)
            self._for_parent.appendleft((Kind.FAULT, 0, why))

    @property
    def _lost(self) -> list[int]:
        return [task for task, seconds in self._silent.items() if seconds > SILENCE_SECONDS]

    def _stop(self, why: str) -> None:
        """The first task ends them all. `why` is empty unless it cannot tell the user itself."""
        lost = set(self._lost)
        for task in set(self._others) - lost:
            self._link.send(task, Kind.STOP, bool(lost), why)
        until = time.monotonic() + 1
        while lost and time.monotonic() < until:  # for those messages to leave
            list(self._link.arrived())
        raise _Over(orderly=not lost)

    def _fail(self, what: str) -> None:
        why = f"{self._name(self._link.rank)} {what}"
        if self._link.rank == FIRST:
            self._for_parent.appendleft((Kind.FAULT, 0, why))
        else:
            self._link.send(FIRST, Kind.FAULT, 0, why)

    def _name(self, task: int) -> str:
        return f"task {task} of the merge, on {self._members[task].host},"

    def _tell_worker(self, kind: Kind, worker: int, data: Array | bytes) -> None:
        _tell(self._crew[worker].wire, kind, worker, data)

    def _tell_parent(self, kind: Kind, number: int, data: Array | str) -> None:
        _tell(self._parent, kind, number, data)


def _tell(wire: Wire, kind: Kind, number: int, data: Array | bytes | str) -> None:
    with contextlib.suppress(EOFError):  # the next poll finds that end gone
        wire.send(kind, number, data)
