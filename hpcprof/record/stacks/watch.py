"""Tells when a rank has made no progress for long, and has its stacks taken."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from hpcprof.store.codec import Columns
from hpcprof.store.info import OpenCall
from hpcprof.store.schema import CATEGORIES

if TYPE_CHECKING:
    from hpcprof.record.stacks.attempt import Attempt
    from hpcprof.store.stacks import Snapshot

_MOST_PATIENCE = 8  # times the option, after false alarms
_MOST_PROCESSES = 8
# While such a call is open, nobody knows yet whether it will find something.
_MAY_POLL = re.compile(r"MPI_(Test|Im?probe|Request_get_status|Win_test|Parrived)|.*(Event|Stream)Query")


class Progress:
    """One rank's. Progress is the start or the end of any recorded event but a poll that found nothing."""

    def __init__(self, start_ns: int, after_ns: int) -> None:
        self.time_ns = start_ns
        self.stacks = ""  # the newest, packed
        self._after_ns = after_ns
        self._patience = 1
        self._tried_after_ns = 0  # how long this stall had lasted at the last attempt
        self._stored_since_ns: int | None = None  # the start of the stall that `stacks` has some of

    def note_rows(self, table: str, rows: Columns) -> None:
        if table in CATEGORIES:
            ends = rows["end"][rows["polls"] == 0] if "polls" in rows and rows["polls"].max(initial=0) else rows["end"]
            if len(ends):
                self.note(int(ends.max()))

    def note_open_calls(self, calls: Iterable[OpenCall]) -> None:
        self.note(max((call.start_ns for call in calls if not _MAY_POLL.match(call.name)), default=0))

    def note(self, time_ns: int) -> None:
        if time_ns > self.time_ns:
            self.time_ns = time_ns
            if self._tried_after_ns:  # a program with long steps need not be looked at in each
                self._patience, self._tried_after_ns = min(2 * self._patience, _MOST_PATIENCE), 0

    def is_due(self, now_ns: int) -> bool:
        wait_ns = max(self._after_ns * self._patience, 2 * self._tried_after_ns)
        return bool(self._after_ns) and now_ns - self.time_ns >= wait_ns

    def begin_attempt(self, now_ns: int) -> int:
        """Returns how long the stall has lasted."""
        self._tried_after_ns = now_ns - self.time_ns
        return self._tried_after_ns

    def store(self, snapshot: "Snapshot") -> None:
        """An attempt that got nothing does not replace one that got something in the same stall."""
        from hpcprof.store.stacks import pack

        since_ns = snapshot.time_ns - snapshot.quiet_ns
        if snapshot.stacks or (snapshot.problems and since_ns != self._stored_since_ns):
            self.stacks = pack(snapshot)
            self._stored_since_ns = since_ns if snapshot.stacks else None


class StackWatch:
    """One recorder's. It makes one attempt at a time."""

    def __init__(self) -> None:
        self.cpu_ns = 0
        self._supervisor = os.getppid()
        self._current: tuple[Progress, Attempt] | None = None

    def collect(self) -> None:
        if self._current:
            progress, attempt = self._current
            if snapshot := attempt.poll():
                progress.store(snapshot)
                self.cpu_ns += attempt.cpu_ns
                self._current = None

    def start_if_due(self, now_ns: int, ranks: Iterable[tuple[Progress, list[int]]]) -> None:
        """Each rank comes with its processes. With none, they are those of the application, which has no ring yet."""
        if self._current:
            return
        for progress, pids in ranks:
            if progress.is_due(now_ns):
                from hpcprof.record.stacks.attempt import Attempt

                quiet_ns = progress.begin_attempt(now_ns)
                if chosen := (pids or _application(self._supervisor))[:_MOST_PROCESSES]:
                    self._current = progress, Attempt(chosen, now_ns, quiet_ns)
                    return

    def stop(self) -> None:
        if self._current:
            progress, attempt = self._current
            self._current = None
            if (snapshot := attempt.end()).stacks:
                progress.store(snapshot)


def _application(supervisor: int) -> list[int]:
    """The supervisor's first child, with its descendants."""
    found = _children(supervisor)[:1]
    if os.getppid() != supervisor or found == [os.getpid()]:
        return []
    for pid in found:
        if len(found) < _MOST_PROCESSES:
            found += _children(pid)
    return found


def _children(pid: int) -> list[int]:
    with contextlib.suppress(OSError):
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return []
