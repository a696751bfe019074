"""Progress on standard error, for work that turns out to be long."""

import sys
import time

_QUIET_SECONDS = 1.0
_TERMINAL_PERIOD_SECONDS = 0.2
_LOG_PERIOD_SECONDS = 10.0


class Progress:
    """Rewrites one line on a terminal. Elsewhere it adds a line now and then, so that a job's log stays short."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._due = time.monotonic() + _QUIET_SECONDS
        self._on_screen = False

    def update(self, activity: str, done: int, total: int) -> None:
        if time.monotonic() < self._due or done == total:
            return
        self._due = time.monotonic() + (_TERMINAL_PERIOD_SECONDS if self._terminal else _LOG_PERIOD_SECONDS)
        self.clear()
        line = f"hpcprof: {activity}: {100 * done // total}%"
        print(line, end="" if self._terminal else "\n", file=sys.stderr, flush=True)
        self._on_screen = self._terminal

    def clear(self) -> None:
        if self._on_screen:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._on_screen = False
