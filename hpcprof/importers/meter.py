"""How far the reading has got. One file may take minutes, so whichever worker is reading shows it."""

import contextlib
import mmap
from collections.abc import Iterator

from hpcprof.reduce.progress import Progress

_EVENTS, _FILES = range(2)


class _Meter:
    def __init__(self, files: int) -> None:
        self.progress = Progress()
        self._files = files
        self._counts = memoryview(mmap.mmap(-1, 16)).cast("q")  # shared with forked workers; a race only miscounts

    def add(self, events: int, files: int) -> None:
        self._counts[_EVENTS] += events
        self._counts[_FILES] += files
        if self._counts[_FILES] < self._files:
            self.progress.show(f"read {self._counts[_EVENTS]:,} events, {self._counts[_FILES]} of {self._files} files")


_meter: _Meter | None = None


@contextlib.contextmanager
def metered(files: int) -> Iterator[None]:
    """Around the forking of the workers."""
    global _meter
    _meter = _Meter(files)
    try:
        yield
    finally:
        _meter.progress.clear()
        _meter = None


def count(events: int = 0, files: int = 0) -> None:
    if _meter:
        _meter.add(events, files)
