"""Warnings on standard error: each once for a launch, however many of its ranks have cause."""

import contextlib
import os
import stat
import zlib
from pathlib import Path
from typing import BinaryIO

from hpcprof.record import selection
from hpcprof.record.launchers import Placement

_supervisor = 0  # once standard error is to be borrowed from it


def release_standard_error() -> None:
    """A launcher waits for the pipe to close, and a recorder that is stuck in a file system cannot even be killed."""
    global _supervisor
    with contextlib.suppress(OSError), open(os.devnull, "wb") as nothing:  # noqa: PTH123
        supervisor = os.getppid()
        if stat.S_ISFIFO(os.fstat(2).st_mode):
            with _borrow(supervisor) as pipe:
                if os.path.sameopenfile(pipe.fileno(), 2):
                    os.dup2(nothing.fileno(), 2)
                    _supervisor = supervisor


def _borrow(supervisor: int) -> BinaryIO:
    # To open a pipe that nobody reads would wait for ever.
    descriptor = os.open(f"/proc/{supervisor}/fd/2", os.O_WRONLY | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return os.fdopen(descriptor, "wb", buffering=0)


def say(message: str) -> None:
    line = f"hpcprof: {message}\n".encode(errors="backslashreplace")
    # In one write, so that ranks do not mix their lines. Standard error may be on the disk that is full.
    with contextlib.suppress(OSError):
        if _supervisor and _supervisor == os.getppid():
            with _borrow(_supervisor) as pipe:
                pipe.write(line)
        else:
            os.write(2, line)


class Voice:
    def __init__(self) -> None:
        self._topics: set[str] = set()

    def warn(self, topic: str, message: str, placement: Placement, folder: Path) -> None:
        """`folder` is the launch's, where the first rank to raise a topic leaves a mark."""
        if topic not in self._topics:
            self._topics.add(topic)
            if placement.size == 1 or _is_first(topic, placement, folder):
                say(message)


def _is_first(topic: str, placement: Placement, folder: Path) -> bool:
    mark = folder / f".warned-{zlib.crc32(topic.encode(errors='replace')):08x}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        mark.touch(exist_ok=False)
    except OSError:
        # Where not even that can be written, either all ranks are in the same trouble, or the report names this one.
        return not os.path.lexists(mark) and _is_lowest(placement)
    return True


def _is_lowest(placement: Placement) -> bool:
    lower = (placement._replace(rank=rank) for rank in range(placement.rank))
    return not any(map(selection.is_selected, lower))
