"""Progress on standard error, for work that turns out to be long."""

import mmap
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Result = TypeVar("Result")

_QUIET_SECONDS = 1.0
_TERMINAL_PERIOD_SECONDS = 0.2
_LOG_PERIOD_SECONDS = 10.0
_DUE, _ON_SCREEN = range(2)


class Progress:
    """Rewrites one line on a terminal. Elsewhere it adds a line now and then, so that a job's log stays short.

    Processes that are forked later share the line.
    """

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._state = memoryview(mmap.mmap(-1, 16)).cast("d")
        self._state[_DUE] = time.monotonic() + _QUIET_SECONDS

    def over(self, activity: str, results: Iterable[Result], total: int) -> Iterator[Result]:
        try:
            for done, result in enumerate(results, 1):
                self.update(activity, done, total)
                yield result
        finally:
            self.clear()

    def update(self, activity: str, done: int, total: int) -> None:
        if activity and done < total:
            self.show(f"{activity}: {100 * done // total}%")

    def show(self, text: str) -> None:
        if time.monotonic() < self._state[_DUE]:
            return
        self._state[_DUE] = time.monotonic() + (_TERMINAL_PERIOD_SECONDS if self._terminal else _LOG_PERIOD_SECONDS)
        self.clear()
        print(f"hpcprof: {text}", end="" if self._terminal else "\n", file=sys.stderr, flush=True)
        self._state[_ON_SCREEN] = self._terminal

    def clear(self) -> None:
        if self._state[_ON_SCREEN]:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._state[_ON_SCREEN] = False
