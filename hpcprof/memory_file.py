"""A file with no name, in memory."""

import os

_CLOSE_ON_EXEC = 1


def open_memory_file(label: str) -> int:
    """As `os.memfd_create`, which conda's Pythons lack: they are built for an older glibc than they run on."""
    import ctypes  # not at the start of every recorder

    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(label.encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
