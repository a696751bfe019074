"""Messages between a process and a child that it forks."""

import multiprocessing
import os
import signal
import socket
import struct
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from hpcprof.child import end_with_parent
from hpcprof.store.codec import Array

_HEADER = struct.Struct("3q")


class Kind(IntEnum):
    WORK = 0  # for a worker
    RESULT = 1  # from one
    FETCH = 2  # a worker wants mail
    PIECE = 3  # one other task's part of that
    FETCHED = 4  # there are no more pieces
    TAKE = 5  # the first task is ready for a result
    FAULT = 6  # why the merge cannot go on
    STOP = 7
    PULSE = 8
    JOINED = 9  # MPI is up
    REFUSED = 10  # why it is not


class Message(NamedTuple):
    kind: Kind
    number: int  # of the worker that it concerns
    data: Array  # of bytes

    @property
    def text(self) -> str:
        return self.data.tobytes().decode(errors="replace")


def as_bytes(data: bytes | str | Array) -> Array:
    data = data.encode(errors="backslashreplace") if isinstance(data, str) else data
    return np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data.view(np.uint8)


class Wire:
    """Both methods block, and raise EOFError once the other end is gone."""

    def __init__(self, end: socket.socket) -> None:
        self._socket = end

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def send(self, kind: Kind, number: int = 0, data: bytes | str | Array = b"") -> None:
        body = as_bytes(data)
        try:
            self._socket.sendall(_HEADER.pack(kind, number, len(body)), socket.MSG_NOSIGNAL)
            if len(body):
                self._socket.sendall(body.data, socket.MSG_NOSIGNAL)
        except ConnectionError as error:
            raise EOFError from error

    def receive(self) -> Message:
        kind, number, length = _HEADER.unpack(self._read(_HEADER.size).data)
        return Message(Kind(kind), number, self._read(length))

    def _read(self, length: int) -> Array:
        data = np.empty(length, np.uint8)
        left = data.data
        try:
            while left:
                if not (count := self._socket.recv_into(left)):
                    raise EOFError
                left = left[count:]
        except ConnectionError as error:
            raise EOFError from error
        return data


class Child:
    """Runs `main` in a forked process. Unless it `outlives` its parent, the kernel ends it with that one."""

    def __init__(self, main: Callable[[Wire], None], outlives: bool = False) -> None:
        ours, theirs = socket.socketpair()
        parent = os.getpid()

        def start() -> None:
            ours.close()
            # A signal to the whole job ends a child silently, or else leaves it to learn of its parent's end.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN if outlives else signal.SIG_DFL)
            if not outlives:
                end_with_parent()
            if os.getppid() == parent:
                main(Wire(theirs))

        self._process = multiprocessing.get_context("fork").Process(target=start)
        self._process.start()
        theirs.close()
        self.wire = Wire(ours)

    def end(self, patience: float = 0) -> int:
        """Hangs up, and kills it after so many seconds. Returns its status as `subprocess` would."""
        self.wire.close()
        self._process.join(patience)
        self._process.kill()
        self._process.join()
        return self._process.exitcode or 0
