"""Lets a command clean up when it is told to end: a time limit should not leave gigabytes of temporary files."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def exiting_on(*numbers: signal.Signals) -> Iterator[None]:
    previous = {number: signal.signal(number, lambda caught, frame: sys.exit(128 + caught)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
