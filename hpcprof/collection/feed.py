"""Cuts one collection out of what the process's rings hold, so that to the recorder it is a whole process."""

from dataclasses import dataclass

import numpy as np

from hpcprof import _collector
from hpcprof.store.codec import Blocks, Columns
from hpcprof.store.schema import TABLES

_MAX_HISTORY_BYTES = 64 << 20
_COUNTS = ("dropped", "stalled_ns", "unmatched_pops")


class History:
    """What the probes say only once, and every collection needs: names, modules, devices, communicators and notes."""

    def __init__(self) -> None:
        self.texts: list[bytes] = []
        self.blocks: Blocks = []
        self.is_whole = True
        self._bytes = 0

    def add(self, blocks: Blocks) -> None:
        for table, rows in blocks:
            if TABLES[table].has_intervals:
                continue
            keep = self._lasting(rows) if table == "notes" else np.ones(len(next(iter(rows.values()))), bool)
            kept = {name: values[keep] for name, values in rows.items()}  # a copy, which lets go of the whole block
            size = sum(values.nbytes for values in kept.values())
            if self._bytes + size > _MAX_HISTORY_BYTES:
                self.is_whole = False
            elif size:
                self._bytes += size
                self.blocks.append((table, kept))

    def notes(self, rows: Columns) -> list[tuple[str, str]]:
        keys, values = ([self.texts[n].decode(errors="backslashreplace") for n in rows[c]] for c in ("key", "value"))
        return list(zip(keys, values, strict=True))

    def _lasting(self, rows: Columns) -> list[bool]:
        """A warning is about its own collection, unless it is a probe's last word."""
        return [
            "not recorded" in value if key == "warning" else not key.startswith("late.")
            for key, value in self.notes(rows)
        ]


@dataclass
class _Batch:
    process: int
    pid: int
    description: bytes
    damaged: bool
    end_ns: int | None
    dropped: int
    stalled_ns: int
    unmatched_pops: int
    rows: Blocks
    open_rows: Blocks

    def take_rows(self) -> Blocks:
        rows, self.rows = self.rows, []
        return rows

    def take_open_rows(self) -> Blocks:
        rows, self.open_rows = self.open_rows, []
        return rows


class Feed:
    """The collection begins as this is made."""

    def __init__(self, collector: _collector.Collector, history: History, description: bytes) -> None:
        self._collector, self._history, self._description = collector, history, description
        self.start_ns, texts, batches = collector.harvest(True)
        history.texts += texts
        for batch in batches:
            history.add(batch.take_rows())
        self._before = {(batch.process, count): getattr(batch, count) for batch in batches for count in _COUNTS}
        self._replay = list(history.blocks)
        self._texts_given = 0
        self._ending = False
        self._end_ns: int | None = None
        self.late: dict[str, str] = {}  # a sentence for each source that the probes came too late for

    def end(self) -> None:
        """The next harvest is the last."""
        self._ending = True

    def harvest(self, everything: bool) -> tuple[int, list[bytes], list[_Batch]]:
        if self._end_ns is not None:
            return self._end_ns, [], []
        time_ns, texts, batches = self._collector.harvest(everything or self._ending)
        self._history.texts += texts
        texts, self._texts_given = self._history.texts[self._texts_given :], len(self._history.texts)
        if self._ending:
            self._end_ns = time_ns
        return time_ns, texts, [self._cut(batch) for batch in batches]

    def _cut(self, batch: _collector.Batch) -> _Batch:
        rows = batch.take_rows()
        self._history.add(rows)
        for notes in (block for table, block in rows if table == "notes"):
            found = self._history.notes(notes)
            self.late |= {key.removeprefix("late."): value for key, value in found if key.startswith("late.")}
        replay, self._replay = self._replay, []
        return _Batch(
            batch.process,
            batch.pid,
            self._description,
            batch.damaged,
            self._end_ns,
            **{count: getattr(batch, count) - self._before.get((batch.process, count), 0) for count in _COUNTS},
            rows=replay + self._own(rows),
            open_rows=self._own(batch.take_open_rows()),
        )

    def _own(self, blocks: Blocks) -> Blocks:
        """Without the events that an earlier collection left open."""
        kept = []
        for table, rows in blocks:
            if TABLES[table].has_intervals and rows["start"].min() < self.start_ns:
                since = rows["start"] >= self.start_ns
                if since.any():
                    kept.append((table, {name: values[since] for name, values in rows.items()}))
            else:
                kept.append((table, rows))
        return kept
