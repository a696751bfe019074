"""What one rank was doing in given windows of time: those in which others waited for it."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.coverage import Coverage, Intervals, covered_before
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.store.codec import Columns

Activity = tuple[str, str]  # a category and a name
DEVICE_BUSY: Activity = ("device", "busy")


class MeanwhileScan(Scan[Activity, int]):
    """The windows are laid end to end, so that a union of intervals on that timeline is time inside them."""

    reads: ClassVar = dict.fromkeys(("marker_api", "kernel_dispatch", "memory_copy"), ("name",))

    def __init__(self, windows: Intervals, wanted: Mapping[str, Sequence[str]], rank: Rank) -> None:
        super().__init__(rank)
        self._windows = windows
        self._numbers = {category: {name: n for n, name in enumerate(chosen)} for category, chosen in wanted.items()}
        activities = [DEVICE_BUSY, *((category, name) for category, chosen in wanted.items() for name in chosen)]
        self._covered = {activity: Coverage([["in"]]) for activity in activities}

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        start, end = (covered_before(self._windows, rows[side]) for side in ("start", "end"))
        inside = end > start
        start, end, name = start[inside], end[inside], rows["name"][inside]
        if table != "marker_api":
            working = ~self.rank.by_name(name, names.is_communication_kernel)
            self._covered[DEVICE_BUSY].add("in", start[working], end[working])
        numbers = self._numbers[table]
        number = self.rank.by_name(name, lambda text: numbers.get(text, -1), np.int64)
        for text, wanted in numbers.items():
            self._covered[table, text].add("in", start[number == wanted], end[number == wanted])
        settled = int(covered_before(self._windows, np.array([watermark]))[0])
        for coverage in self._covered.values():
            coverage.settle(settled)

    def summary(self) -> dict[Activity, int]:
        self.rank.reader.take_losses()  # the first scan has told of them
        return {activity: coverage.lengths()[0] for activity, coverage in self._covered.items()}
