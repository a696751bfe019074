"""Sorts more rows than memory should hold."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from hpcprof.reduce.arrays import sort_rows
from hpcprof.reduce.spool import Spool, Ticket
from hpcprof.store.codec import Array

RUN_ROWS = 1 << 18
_PAGES = 128  # of a run. Memory holds as many pages as a run has, and at most one more for each run.


class SpooledSort:
    """Of structured rows, by the columns `keys`. Rows with equal keys come in no particular order."""

    def __init__(self, keys: Sequence[str], new_spool: Callable[[], Spool]) -> None:
        self._keys = list(keys)
        self._new_spool = new_spool
        self._held: list[Array] = []
        self._held_rows = 0
        self._pages: list[tuple[tuple[int, ...], Ticket]] = []  # each with its first key

    def add(self, rows: Array) -> None:
        self._held.append(rows)
        self._held_rows += len(rows)
        if self._held_rows >= RUN_ROWS:
            self._spool_run()

    def pieces(self) -> Iterator[Array]:
        """All the rows in order, a bounded number at a time. Ask once."""
        if not self._pages:
            yield from [self._sorted(self._held)] if self._held_rows else []
            return
        self._spool_run()
        pages = sorted(self._pages, key=lambda page: page[0])
        left: list[Array] = []
        for first in range(0, len(pages), _PAGES):
            rows = self._sorted([*left, *(self._spool.get(ticket) for _, ticket in pages[first : first + _PAGES])])
            ready = self._count_up_to(rows, pages[first + _PAGES][0]) if first + _PAGES < len(pages) else len(rows)
            left = [rows[ready:]]
            yield rows[:ready]

    @cached_property
    def _spool(self) -> Spool:
        return self._new_spool()

    def _spool_run(self) -> None:
        if self._held_rows:
            rows, size = self._sorted(self._held), max(1, RUN_ROWS // _PAGES)
            for page in np.split(rows, range(size, len(rows), size)):
                self._pages.append((page[self._keys][0].item(), self._spool.put(page)))
        self._held, self._held_rows = [], 0

    def _sorted(self, parts: list[Array]) -> Array:
        rows = np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)
        return sort_rows(rows, *(rows[name] for name in self._keys))

    def _count_up_to(self, rows: Array, bound: tuple[int, ...]) -> int:
        first, stop = 0, len(rows)
        for name, value in zip(self._keys, bound, strict=True):
            column = rows[name][first:stop]
            key = np.array(value, column.dtype)
            first, stop = first + int(column.searchsorted(key)), first + int(column.searchsorted(key, "right"))
        return stop
