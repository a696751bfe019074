"""The parent's end of one run of the taker. Nothing here waits for it."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence

from hpcprof import child
from hpcprof.memory_file import open_memory_file
from hpcprof.store.stacks import MOST_BYTES, Snapshot, unpack

LIMIT_SECONDS = 30
_GRACE_SECONDS = 5
_NOT_INHERITED = ("LD_PRELOAD", "DEBUGINFOD_URLS")


class Attempt:
    def __init__(self, pids: Sequence[int], time_ns: int, quiet_ns: int, limit_seconds: int = LIMIT_SECONDS) -> None:
        self.cpu_ns = 0
        self._empty = Snapshot(time_ns, quiet_ns)
        self._limit = limit_seconds
        self._deadline = time.monotonic() + limit_seconds + _GRACE_SECONDS
        self._process: subprocess.Popen[bytes] | None = None
        self._output = -1
        self._failure = ""
        command = child.command("hpcprof.record.stacks.taker", *map(str, (limit_seconds, time_ns, quiet_ns, *pids)))
        environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        try:
            self._output = open_memory_file("hpcprof-stacks")  # unlike a pipe it is never full
            # Without the job's stderr, for which a launcher would wait.
            nothing = subprocess.DEVNULL
            self._process = subprocess.Popen(
                command, stdin=nothing, stdout=self._output, stderr=nothing, env=environment
            )
        except OSError as error:
            self._failure = f"could not start ({error.strerror})"

    def poll(self) -> Snapshot | None:
        """The outcome, once; None while the taker is at work."""
        if self._process:
            pid, status, usage = os.wait4(self._process.pid, os.WNOHANG)
            if pid:
                self._process.returncode = os.waitstatus_to_exitcode(status)
                self.cpu_ns = int((usage.ru_utime + usage.ru_stime) * 1e9)
            elif time.monotonic() < self._deadline:
                return None
            if not pid or self._process.returncode == -signal.SIGALRM:
                self._failure = f"did not finish in {self._limit} s"
            elif self._process.returncode:
                self._failure = child.describe_ending(self._process.returncode)
        return self.end()

    def end(self) -> Snapshot:
        """What there is so far."""
        if self._process:
            self._process.kill()
        snapshot = self._empty
        if self._output >= 0:
            start = max(0, os.fstat(self._output).st_size - 2 * (MOST_BYTES + 1))
            lines = os.pread(self._output, 2 * (MOST_BYTES + 1), start).split(b"\n")[:-1]
            os.close(self._output)
            self._output = -1
            snapshot = unpack(lines[-1].decode()) if lines else snapshot
        if self._failure:
            snapshot = snapshot._replace(problems=(*snapshot.problems, f"the process that takes them {self._failure}"))
        return snapshot
