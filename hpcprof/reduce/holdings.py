"""How much memory is held over time, from allocations and frees that come only roughly in order."""

from collections import Counter

import numpy as np

from hpcprof.reduce.arrays import Groups, combine
from hpcprof.store.codec import Columns
from hpcprof.store.schema import MemoryAction


class Holdings:
    """`held` and `peak` are bytes, by the values of the columns `keys`."""

    def __init__(self, *keys: str) -> None:
        self.held: Counter[tuple[int, ...]] = Counter()
        self.peak: Counter[tuple[int, ...]] = Counter()
        self._keys = keys
        self._pending: list[Columns] = []

    def add(self, rows: Columns) -> None:
        change = np.where(rows["action"] == MemoryAction.ALLOCATE, rows["bytes"], -rows["bytes"])
        self._pending.append({"change": change, **{name: rows[name] for name in ("start", *self._keys)}})

    def settle(self, watermark: int) -> None:
        """Counts the rows that start before `watermark`."""
        if not self._pending:
            return
        rows = {name: np.concatenate([part[name] for part in self._pending]) for name in self._pending[0]}
        ready = rows["start"] < watermark
        self._pending = [{name: values[~ready] for name, values in rows.items()}]
        order = np.flatnonzero(ready)
        if not len(order):
            return
        order = order[np.argsort(combine(*(rows[name][order] for name in (*self._keys, "start"))), kind="stable")]
        keys, change = [rows[name][order] for name in self._keys], rows["change"][order]
        groups = Groups(*keys)
        running = np.cumsum(change)
        running -= (running - change)[groups.firsts][groups.of_row]
        highest, last = np.maximum.reduceat(running, groups.firsts), running[groups.firsts + groups.sizes - 1]
        found = zip(*(key[groups.firsts].tolist() for key in keys), strict=True)
        for key, rise, net in zip(found, highest.tolist(), last.tolist(), strict=True):
            self.peak[key] = max(self.peak[key], self.held[key] + rise)
            self.held[key] += net
