"""The process's real environment, which libraries read. `os.environ` is a copy from the time that Python started."""

import ctypes
import itertools
import os
from collections.abc import Iterable, Mapping


def read() -> dict[bytes, bytes]:
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    found = itertools.takewhile(lambda entry: entry is not None, (entries[index] for index in itertools.count()))
    return dict(entry.partition(b"=")[::2] for entry in found) if entries else {}


class Changes:
    """What has been set since `before` was read."""

    def __init__(self, before: Mapping[bytes, bytes]) -> None:
        self._changes = {name: (before.get(name), value) for name, value in read().items() if before.get(name) != value}

    def undo(self, names: Iterable[str] | None = None) -> None:
        """These, or all. Leaves alone what the program has set since."""
        current = read()
        for name in self._changes.keys() & (self._changes if names is None else map(os.fsencode, names)):
            before, ours = self._changes.pop(name)
            if current.get(name) != ours:
                continue
            if before is None:
                os.unsetenv(name)
            else:
                os.putenv(name, before)
