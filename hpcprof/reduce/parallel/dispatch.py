"""Hands tasks to whichever worker is free, and gives their results back in order."""

import itertools
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol

from hpcprof.reduce.exchange import Item, Mail, Result
from hpcprof.reduce.parallel.crew import outcome, work_order
from hpcprof.reduce.progress import Progress
from hpcprof.store.codec import Array

_AHEAD = 3  # results for each worker that may wait in memory for an earlier one


class Hands(Protocol):
    """Some workers, numbered from 0."""

    count: int

    def give(self, worker: int, order: bytes) -> None:
        """To one that is free."""

    def take(self) -> tuple[int, Array]:
        """Waits for any of them to finish: its number and its answer."""


class Dispatcher:
    def __init__(self, hands: Hands) -> None:
        self._hands = hands
        self._progress = Progress()
        self._free = deque(range(hands.count))
        self._tickets = itertools.count()
        self._waiting: deque[tuple[int, bytes, Any]] = deque()  # ticket, task and item
        self._running: dict[int, int] = {}  # tickets, by worker
        self._last_task: dict[int, bytes] = {}  # by worker
        self._results: dict[int, Any] = {}  # by ticket

    def map(self, activity: str, task: Callable[[Item, Mail], Result], items: Sequence[Item]) -> Iterator[Result]:
        return self._progress.over(activity, self._map(pickle.dumps(task), items), len(items))

    def begin(self, task: Callable[[Item, Mail], Result], item: Item) -> Callable[[], Result]:
        return partial(self._result, self._submit(pickle.dumps(task), item))

    def _map(self, task: bytes, items: Sequence[Any]) -> Iterator[Any]:
        tickets: deque[int] = deque()
        for item in items:
            tickets.append(self._submit(task, item))
            if len(tickets) > _AHEAD * self._hands.count:
                yield self._result(tickets.popleft())
        yield from map(self._result, tickets)

    def _submit(self, task: bytes, item: Any) -> int:
        ticket = next(self._tickets)
        self._waiting.append((ticket, task, item))
        self._hand_out()
        return ticket

    def _hand_out(self) -> None:
        while self._waiting and self._free:
            worker, (ticket, task, item) = self._free.popleft(), self._waiting.popleft()
            self._hands.give(worker, work_order(None if self._last_task.get(worker) is task else task, item))
            self._running[worker], self._last_task[worker] = ticket, task

    def _result(self, ticket: int) -> Any:
        while ticket not in self._results:
            worker, answer = self._hands.take()
            finished = self._running.pop(worker)
            self._free.append(worker)
            self._hand_out()
            self._results[finished] = outcome(answer)
        return self._results.pop(ticket)
