"""Runs tasks on all the tasks of a launch. The first gives out the work, and only it learns the results.

MPI is in a child, the courier, so that a library which aborts or waits for ever as it starts costs only the
division of the work. The workers are the courier's children, forked before it starts MPI.
"""

import contextlib
import ctypes
import os
import pickle
import select
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from hpcprof.child import describe_ending
from hpcprof.errors import HpcprofError
from hpcprof.record.launchers import Placement
from hpcprof.reduce.exchange import Workers
from hpcprof.reduce.parallel.bags import Bags
from hpcprof.reduce.parallel.courier import CLOSING_SECONDS, FIRST, Courier, Member
from hpcprof.reduce.parallel.crew import start_crew
from hpcprof.reduce.parallel.dispatch import Dispatcher
from hpcprof.reduce.parallel.link import Link, Unusable
from hpcprof.reduce.parallel.wire import Child, Kind, Message, Wire
from hpcprof.store.codec import Array

START_SECONDS = 120
_QUIET_SECONDS = 20
_QUOTED_CHARACTERS = 200


@contextmanager
def launched_workers(
    placement: Placement, directory: Path, jobs: int, scratch: Path | None
) -> Iterator[Workers | None]:
    """For the first task. It gets None, and the user is told why, where it must do without the others."""
    with _Team(placement, directory, jobs, scratch) as team:
        if not team.refusal:
            yield Dispatcher(team)
            return
    tasks = f"the {placement.size} tasks" if placement.size else "the tasks"
    _say(f"the first of {tasks} merges alone: {team.refusal}")
    yield None


def assist(placement: Placement, directory: Path, jobs: int, scratch: Path | None) -> int:
    """For every other task. Its status is 0 after an error that the first tells of, or a launcher would kill that."""
    with _Team(placement, directory, jobs, scratch) as team:
        why = "" if team.refusal else team.next().text
    if why and placement.rank == FIRST + 1:
        raise HpcprofError(why)
    return 0


def _say(text: str) -> None:
    print(f"hpcprof: {text}", file=sys.stderr, flush=True)


class _Team:
    """One task's end of its courier."""

    def __init__(self, placement: Placement, directory: Path, jobs: int, scratch: Path | None) -> None:
        self.count = 0
        self.refusal = ""
        self._rank = placement.rank
        self._noise, noisy_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._courier = Child(partial(_carry, placement, directory, jobs, scratch, noisy_end), outlives=True)
        os.close(noisy_end)
        self._patience = 0

    def __enter__(self) -> "_Team":
        try:
            self._join()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        if self._rank == FIRST:
            with contextlib.suppress(EOFError, OSError):
                self._courier.wire.send(Kind.STOP)
        self._courier.end(self._patience)
        os.close(self._noise)

    def give(self, worker: int, order: bytes) -> None:
        with self._watching():
            self._courier.wire.send(Kind.WORK, worker, order)

    def take(self) -> tuple[int, Array]:
        with self._watching():
            self._courier.wire.send(Kind.TAKE)
        message = self.next()
        if message.kind == Kind.FAULT:
            raise HpcprofError(message.text)
        return message.number, message.data

    def next(self) -> Message:
        with self._watching():
            return self._courier.wire.receive()

    def _join(self) -> None:
        poll = select.poll()
        poll.register(self._courier.wire, select.POLLIN)
        if self._rank == FIRST and not poll.poll(_QUIET_SECONDS * 1000):
            _say(f"waiting up to {START_SECONDS} s for the other tasks to start MPI")
        try:
            message = self._courier.wire.receive()
        except EOFError:
            self.refusal = self._why_it_ended()
            return
        self._patience = CLOSING_SECONDS
        if message.kind == Kind.REFUSED:
            self.refusal = message.text
            return
        members: list[Member] = pickle.loads(message.data.data)
        self.count = sum(member.workers for member in members)
        for member in members if self._rank == FIRST else ():
            if member.fault:
                raise HpcprofError(f"on {member.host}, {member.fault}")
            if not member.sees_files:
                self.refusal = f"{member.host} does not see the same rank files"

    def _why_it_ended(self) -> str:
        status = self._courier.end(CLOSING_SECONDS)
        if status == -signal.SIGALRM:
            return f"the others did not join it in MPI within {START_SECONDS} s"
        words = []
        with contextlib.suppress(BlockingIOError):
            words = os.read(self._noise, 4096).decode(errors="replace").split()
        said = " ".join(word for word in words if word.strip("-*"))[:_QUOTED_CHARACTERS]
        return f"MPI {describe_ending(status)} as it started" + (f" ({said})" if said else "")

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except EOFError:
            ending = describe_ending(self._courier.end(CLOSING_SECONDS))
            raise HpcprofError(f"the MPI process of task {self._rank} of the merge {ending}") from None


def _carry(placement: Placement, directory: Path, jobs: int, scratch: Path | None, noise: int, parent: Wire) -> None:
    """The courier's life. What MPI prints as it starts goes to `noise`, or every task would repeat it."""
    bags, crew, fault = None, [], ""
    try:
        bags = Bags(jobs, scratch)
        crew = start_crew(jobs, bags, has_peers=True)
    except (HpcprofError, OSError) as error:
        fault = str(error)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(START_SECONDS)
    try:
        with _printing_to(noise):
            link = Link(placement)
    except Unusable as error:
        with contextlib.suppress(EOFError):
            parent.send(Kind.REFUSED, data=str(error))
    else:
        sample = link.share(next(directory.rglob("rank-*.h5"), None) if link.rank == FIRST else None)[FIRST]
        members = link.share(Member(os.uname().nodename, jobs, fault, sample is None or os.path.lexists(sample)))
        signal.alarm(0)
        with contextlib.suppress(EOFError):
            parent.send(Kind.JOINED, data=pickle.dumps(members))
        Courier(link, parent, crew, bags, members).run()
    # MPICH takes leave of its launcher in an exit handler, which a forked Python would skip.
    ctypes.PyDLL(None).exit(0)


@contextmanager
def _printing_to(descriptor: int) -> Iterator[None]:
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    for stream in saved:
        os.dup2(descriptor, stream)
    try:
        yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)
