"""The probes in this process, and the native collector that drains their rings. Both stay once they are loaded."""

import ctypes
import os
import signal
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from hpcprof import _collector
from hpcprof.clock.node import now_ns
from hpcprof.collection import environment
from hpcprof.collection.feed import History
from hpcprof.errors import HpcprofError
from hpcprof.record import options

_LIBRARY = Path(_collector.__file__).parent / "native/libhpcprof.so"
_SOCKET_VARIABLE = "HPCPROF_SOCKET"
_WINDOW_VARIABLE = "HPCPROF_WINDOW"
# While the program holds the GIL nothing is written, and its events wait in memory.
_MAX_BACKLOG_BYTES = 256 << 20
_FIXED = (options.TIMER, options.RING_SIZE, options.CHANNELS)  # rings and channels outlast a collection


def are_preloaded() -> bool:
    """Whether this process runs under the hpcprof command."""
    return bool(os.environ.get(_SOCKET_VARIABLE)) and hasattr(ctypes.CDLL(None), "hpcprof_collection_start")


@contextmanager
def signals_blocked() -> Iterator[None]:
    """Threads that start meanwhile will take none of the program's signals."""
    faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - faults)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Probes:
    def __init__(self) -> None:
        try:
            # Into the global scope, where vendors' runtimes look for a tool.
            self._library = ctypes.CDLL(str(_LIBRARY), os.RTLD_GLOBAL)
        except OSError as error:
            raise HpcprofError(f"cannot load the probes: {error}") from None
        self._socket_name = f"hpcprof-{os.getpid()}-{now_ns():x}"
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind("\0" + self._socket_name)
            listener.listen(4096)
            self.listener = listener.detach()
        with signals_blocked():
            self.collector = _collector.Collector(self.listener, _MAX_BACKLOG_BYTES)
        # Never destroyed: threads may record until the very end, and a forked child has no thread for it to join.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.collector))
        self.history = History()
        self._fixed: dict[options.Option, str] = {}
        self._changes = environment.Changes(environment.read())

    def check(self, chosen: Mapping[options.Option, str]) -> None:
        for option, value in self._fixed.items():
            if chosen.get(option, value) != value:
                raise HpcprofError(f"{option.name} stays as the first Collector of this process had it")

    def start(self, chosen: Mapping[options.Option, str]) -> None:
        """An option that is not chosen has its default, whatever its variable says."""
        self._fixed = self._fixed or {option: chosen.get(option, option.default) for option in _FIXED}
        values = {option.variable: {**chosen, **self._fixed}.get(option, "") for option in options.OPTIONS}
        values |= {_SOCKET_VARIABLE: self._socket_name, _WINDOW_VARIABLE: "", options.START_PAUSED.variable: ""}
        # A subprocess must not find the socket. The vendors' variables have to stay, since they are read on first use.
        before = environment.read()
        for name, value in values.items():
            os.putenv(name, value)
        _collector.name_as_tool(os.fsencode(_LIBRARY))
        self._changes = environment.Changes(before)
        try:
            started = self._library.hpcprof_collection_start(chosen.get(options.START_PAUSED) == "1")
        finally:
            self._changes.undo(values)
        if not started:
            self.restore_environment()
            raise HpcprofError("cannot make the shared memory that events go through")

    def stop(self, patience_seconds: float) -> None:
        try:
            self._library.hpcprof_collection_stop(ctypes.c_int64(int(patience_seconds * 1e9)))
        finally:
            self.restore_environment()

    def restore_environment(self) -> None:
        self._changes.undo()
