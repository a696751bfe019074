"""Runs tasks in this process, or on children of it."""

import select
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from hpcprof.errors import HpcprofError
from hpcprof.reduce.exchange import Item, Mail, Result, Workers
from hpcprof.reduce.parallel.bags import BagMail, Bags
from hpcprof.reduce.parallel.crew import KILLED, start_crew
from hpcprof.reduce.parallel.dispatch import Dispatcher
from hpcprof.reduce.parallel.wire import Child, Kind
from hpcprof.reduce.progress import Progress
from hpcprof.store.codec import Array


@contextmanager
def local_workers(jobs: int, scratch: Path | None = None, apart: bool = False) -> Iterator[Workers]:
    """With `apart`, no task runs in this process."""
    with closing(Bags(jobs, scratch)) as bags:
        if jobs == 1 and not apart:
            yield _Alone(BagMail(bags, 0))
        else:
            with closing(_Children(jobs, bags)) as children:
                yield Dispatcher(children)


class _Alone:
    def __init__(self, mail: BagMail) -> None:
        self._mail = mail
        self._progress = Progress()

    def map(self, activity: str, task: Callable[[Item, Mail], Result], items: Sequence[Item]) -> Iterator[Result]:
        return self._progress.over(activity, map(partial(self._run, task), items), len(items))

    def begin(self, task: Callable[[Item, Mail], Result], item: Item) -> Callable[[], Result]:
        return partial(self._run, task, item)

    def _run(self, task: Callable[[Item, Mail], Result], item: Item) -> Result:
        result = task(item, self._mail)
        self._mail.flush()
        return result


class _Children:
    """They are forked for the first task. No rank file is open between maps for them to inherit."""

    def __init__(self, count: int, bags: Bags) -> None:
        self.count = count
        self._bags = bags
        self._crew: list[Child] = []
        self._poll = select.poll()

    def close(self) -> None:
        for child in self._crew:
            child.end()

    def give(self, worker: int, order: bytes) -> None:
        if not self._crew:
            self._crew = start_crew(self.count, self._bags)
            for child in self._crew:
                self._poll.register(child.wire, select.POLLIN)
        with _noticing_deaths():
            self._crew[worker].wire.send(Kind.WORK, worker, order)

    def take(self) -> tuple[int, Array]:
        ready = self._poll.poll()[0][0]
        with _noticing_deaths():
            _, worker, answer = next(child.wire for child in self._crew if child.wire.fileno() == ready).receive()
        return worker, answer


@contextmanager
def _noticing_deaths() -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise HpcprofError(KILLED) from None
