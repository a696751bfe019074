"""A row for each second: how much of it went to computing, to communication, and to neither."""

import numpy as np

from hpcprof.reduce.coverage import unite
from hpcprof.store.codec import Array, Columns, join

# Events come late and out of order, so busy time is added up in cells, none of which can hold more than its length.
# That is their union but for short events that overlap and come in different blocks.
_CELL_NS = 10**6
_CELLS_PER_SECOND = 1000
_OPEN_SECONDS = 60  # a kernel's record comes only once it has ended
_ABSENCE_NS = 300 * 10**9  # a recorder that has not looked for this long was suspended
_LAYERS = ("compute", "communication", "paused")


class Seconds:
    """After each `quota` rows, a row stands for twice as long."""

    def __init__(self, start_ns: int, quota: int) -> None:
        self._start_ns = start_ns  # of the first cell
        self._cells = np.zeros((len(_LAYERS), 0), np.int64)
        self._quota = quota
        self._settled = 0
        self._on_device = False
        self._seen_ns: int | None = None
        self._before_absence: list[Columns] = []  # rows that are final, and not yet taken

    def add(self, layer: str, start: Array, end: Array, now_ns: int, lasting: bool = False) -> None:
        """An event that is `lasting` comes again, and is counted in whole cells until then."""
        self._skip_absence(now_ns)
        self._on_device |= layer == "compute" and len(start) > 0
        start, end = (np.clip(times - self._start_ns, 0, max(0, now_ns - self._start_ns)) for times in (start, end))
        if lasting:
            start = -(-start // _CELL_NS) * _CELL_NS
        start, end = unite([(start, np.maximum(start, end))])
        if not len(start):
            return
        first, stop = int(start[0]) // _CELL_NS, int(end[-1]) // _CELL_NS + 1
        self._reserve(stop)
        edges = np.arange(first, stop + 1) * _CELL_NS
        begun = np.searchsorted(start, edges)
        covered = np.append(0, np.cumsum(end - start))[begun] - np.maximum(np.append(0, end)[begun] - edges, 0)
        cells = self._cells[_LAYERS.index(layer), first:stop]
        np.minimum(cells + np.diff(covered), _CELL_NS, out=cells)

    def take_settled(self, now_ns: int) -> Columns:
        """The rows that no later event will change."""
        self._skip_absence(now_ns)
        period = self._period()
        due = ((now_ns - self._start_ns) // _CELL_NS - _OPEN_SECONDS * _CELLS_PER_SECOND) // period
        count = min(max(0, due), self._quota - self._settled % self._quota)
        rows = self.rows(self._start_ns + count * period * _CELL_NS)
        self._before_absence = []
        if count:
            self._cells = self._cells[:, count * period :].copy()
            self._start_ns += count * period * _CELL_NS
            self._settled += count
        return rows

    def rows(self, until_ns: int) -> Columns:
        """Those that are not yet settled."""
        self._skip_absence(until_ns)
        return join([*self._before_absence, self._from_cells(until_ns)])

    def _skip_absence(self, now_ns: int) -> None:
        """One paused row stands for it. Cells for a job that was suspended overnight would take gigabytes."""
        if self._seen_ns is None:
            self._seen_ns = now_ns
        if now_ns - self._seen_ns > _ABSENCE_NS:
            back_ns = now_ns - _CELLS_PER_SECOND * _CELL_NS
            before = self._from_cells(self._seen_ns)
            absence = {
                name: np.array([(back_ns - self._seen_ns) * (name in ("length_ns", "paused_ns"))]) for name in before
            }
            self._before_absence += [before, {**absence, "time": np.array([self._seen_ns])}]
            self._start_ns, self._cells = back_ns, self._cells[:, :0]
        self._seen_ns = max(self._seen_ns, now_ns)

    def _from_cells(self, until_ns: int) -> Columns:
        """Communication that a kernel hid counts as compute."""
        span = max(0, until_ns - self._start_ns)
        count = -(-span // _CELL_NS)
        self._reserve(count)
        left = length = np.minimum(_CELL_NS, span - np.arange(count) * _CELL_NS)
        parts = {"length_ns": length}
        for layer, cells in zip(_LAYERS, self._cells[:, :count], strict=True):
            parts[f"{layer}_ns"] = np.minimum(cells, left)
            left = left - parts[f"{layer}_ns"]
        parts["idle_ns"] = left * self._on_device
        parts["compute_ns"] += left - parts["idle_ns"]
        firsts = np.arange(0, count, self._period())
        sums = {name: np.add.reduceat(values, firsts) if count else values for name, values in parts.items()}
        return {"time": self._start_ns + firsts * _CELL_NS, **sums}

    def _period(self) -> int:
        return _CELLS_PER_SECOND << self._settled // self._quota

    def _reserve(self, count: int) -> None:
        if count > self._cells.shape[1]:
            self._cells = np.pad(self._cells, ((0, 0), (0, count + 2 * _CELLS_PER_SECOND - self._cells.shape[1])))
