"""Takes the collector's rows into a rank file: all of them while there is room, and a summary from then on."""

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from hpcprof._collector import renumbered
from hpcprof.clock.node import now_ns
from hpcprof.record import kernel_names, options
from hpcprof.store.codec import Array, Blocks, Columns, join, row_count, take
from hpcprof.store.info import Status
from hpcprof.store.schema import TABLES
from hpcprof.store.writer import RankWriter

if TYPE_CHECKING:
    from hpcprof.record.summary.digest import Digest

_LEAST_BUDGET = 2 << 20
_MOST_RESERVED = 16 << 20  # for the summary, and for the rows that are only in the tail so far
_MOST_HARVESTED = 64 << 20  # at once: nearer than this to the limit, the size is looked at after each block
_NO_ROOM = "(no room for the name)"


class _Numbers:
    """The number in a file of each of the collector's texts, found at its first use."""

    _UNSEEN = 0xFFFFFFFF

    def __init__(self, texts: list[bytes], intern: Callable[[bytes], int]) -> None:
        self._texts, self._intern = texts, intern
        self._numbers = np.empty(0, np.uint32)

    def of(self, column: Array) -> Array:
        if (numbers := renumbered(column, self._numbers)) is not None:
            return numbers
        if missing := len(self._texts) - len(self._numbers):
            self._numbers = np.concatenate([self._numbers, np.full(missing, self._UNSEEN, np.uint32)])
        for text in sorted(set(column[self._numbers.take(column) == self._UNSEEN].tolist())):
            self._numbers[text] = self._intern(self._texts[text])
        return self._numbers.take(column)


class BoundedFile:
    """`texts` is the collector's list, which grows. Rows come with its numbers for names, and with a `pid`."""

    def __init__(self, writer: RankWriter, texts: list[bytes], warn: Callable[[str], None]) -> None:
        self.writer = writer
        self._texts, self._warn = texts, warn
        self._plain = _Numbers(texts, self._intern)
        self._kernels = _Numbers(texts, lambda symbol: self._intern(kernel_names.of_symbol(symbol)))
        budget = options.size_in_bytes(options.MAX_SIZE.value())
        self._budget = max(budget, _LEAST_BUDGET) if budget else 1 << 62
        self._reserve = min(self._budget // 2, _MOST_RESERVED)
        self._size = 0
        self._has_polls = False
        self._digest: Digest | None = None
        if options.SUMMARY.value() == "1":
            self._summarise("--summary", writer.info.start_ns)

    def add(self, table: str, rows: Columns, more: bool = False) -> None:
        """`more` is as for RankWriter.append."""
        self._has_polls = self._has_polls or ("polls" in rows and bool(rows["polls"].max(initial=0)))
        if self._digest and TABLES[table].has_intervals:
            # What began earlier belongs to the part that is whole, however late it comes.
            earlier = (rows["start"] < self._digest.start_ns) & self._has_room()
            if not earlier.all():
                self._digest.add(table, take(rows, ~earlier) if earlier.any() else rows, now_ns())
            if not earlier.any():
                return
            rows = take(rows, earlier)
            self._digest.add_time(table, rows, now_ns())
        elif self._digest and not self._has_room():
            return self._warn(f"The file reached --max-size, and lacks its later rows of {table}.")
        more = more and not self._digest and self._size + _MOST_HARVESTED < self._budget - self._reserve
        self.writer.append(table, self._translate(table, rows), more)
        self._size = self.writer.size()
        if not self._digest and self._size >= self._budget - self._reserve:
            self._summarise("--max-size", int(rows["end"].max()) if "end" in rows else now_ns())

    def flush(self, status: Status, unfinished: Blocks, own: Blocks) -> None:
        """`own` are open events too, but have the file's numbers for names."""
        if self._digest:
            for table, rows in (*unfinished, *own):
                self._digest.add_time(table, rows, status.time_ns, lasting=True)
            self.writer.append("summary_seconds", self._digest.take_settled(status.time_ns))
        parts = defaultdict(list)
        for table, rows in (*self._summary(status.time_ns), *self._translated(unfinished), *own):
            parts[table].append(rows)
        status.folded_polls = self._has_polls
        self.writer.flush(status, {table: join(pieces) for table, pieces in parts.items()})
        self._size = self.writer.size()

    def add_own(self, table: str, rows: Columns) -> None:
        if self._digest:
            self._digest.add_time(table, rows, now_ns())
        self.writer.append(table, rows)

    def add_unfinished(self, table: str, rows: Columns) -> None:
        """What an ended process was inside is always kept."""
        self.add_own(table, self._translate(table, rows))

    def close(self, status: Status) -> None:
        for table, rows in self._summary(status.time_ns):
            self.writer.append(table, rows)
        status.folded_polls = self._has_polls
        self.writer.close(status)

    def _summarise(self, cause: str, start_ns: int) -> None:
        from hpcprof.record.summary.digest import Digest

        self._digest = Digest(cause, start_ns, self._budget, self._texts, self._number)

    def _summary(self, time_ns: int) -> Blocks:
        if not self._digest:
            return []
        events = self._digest.events()
        rest = self._digest.rest(events, time_ns)  # first, for its names matter more
        return [*self._translated(events), *(block for block in rest if row_count(block[1]))]

    def _has_room(self) -> bool:
        return self._size < self._budget - self._reserve * 3 // 4

    def _intern(self, text: str | bytes) -> int:
        if self._digest:
            if self._size >= self._budget - self._reserve // 2:
                return self.writer.intern(_NO_ROOM)
            self._size += len(text)
        return self.writer.intern(text)

    def _numbers(self, table: str) -> _Numbers:
        return self._kernels if table == "kernel_dispatch" else self._plain

    def _number(self, table: str, name: int | str) -> int:
        return (
            self.writer.intern(name)
            if isinstance(name, str)
            else int(self._numbers(table).of(np.array([name], np.uint32))[0])
        )

    def _translated(self, blocks: Blocks) -> Blocks:
        return [(table, self._translate(table, rows)) for table, rows in blocks]

    def _translate(self, table: str, rows: Columns) -> Columns:
        texts = (column.name for column in TABLES[table].columns if column.text)
        return {**rows, **{name: self._numbers(table).of(rows[name]) for name in texts}}
