"""Numbers for asyncio tasks. The extension imports this at its first region inside a running loop."""

import asyncio
import itertools
import weakref

# Not id(), which a later task may have again. They start above any address, which C code may use for its own tasks.
_unused = itertools.count(2**48 + 1)
_numbers: weakref.WeakKeyDictionary[asyncio.Task[object], int] = weakref.WeakKeyDictionary()


def current_number(loop: asyncio.AbstractEventLoop) -> int:
    """0 in a callback, which belongs to no task."""
    task = asyncio.current_task(loop)
    if task is None:
        return 0
    return _numbers.get(task) or _numbers.setdefault(task, next(_unused))
