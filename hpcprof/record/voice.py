"""Warnings on standard error: each once for a launch, however many of its ranks have cause."""

import contextlib
import os
import zlib
from pathlib import Path

from hpcprof.record import selection
from hpcprof.record.launchers import Placement


def say(message: str) -> None:
    # In one write, so that ranks do not mix their lines. Standard error may be on the disk that is full.
    with contextlib.suppress(OSError):
        os.write(2, f"hpcprof: {message}\n".encode(errors="backslashreplace"))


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
