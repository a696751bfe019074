"""Gives each of a rank's receives the seq of the message that it got.

MPI gives a channel's messages to receives in the order of posting, but a wildcard receive learns its channel, and so
takes its number, only on completion. With that settled, any stretch of a channel can be matched without the rest.
"""

from collections.abc import Callable, Iterator

import numpy as np

from hpcprof.reduce.arrays import records
from hpcprof.reduce.spool import Spool
from hpcprof.reduce.spooled_sort import SpooledSort
from hpcprof.store.codec import Array

_NUMBER = np.dtype([("channel", "u8"), ("seq", "i8")])


class PostingOrder:
    def __init__(self, new_spool: Callable[[], Spool]) -> None:
        self._receives = SpooledSort(("channel", "posted", "request", "seq"), new_spool)
        self._numbers = SpooledSort(("channel", "seq"), new_spool)

    def add(self, receives: Array) -> None:
        self._receives.add(receives)
        self._numbers.add(records(_NUMBER, len(receives), {name: receives[name] for name in ("channel", "seq")}))

    def renumbered(self) -> Iterator[Array]:
        numbers, ready = self._numbers.pieces(), np.empty(0, np.int64)
        for receives in self._receives.pieces():
            while len(ready) < len(receives):
                ready = np.append(ready, next(numbers)["seq"])
            receives["seq"], ready = np.split(ready, [len(receives)])
            yield receives
