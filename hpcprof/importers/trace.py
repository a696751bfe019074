"""What a format's reader fills in: the processes of one file, and their rows, which go straight to a scratch file."""

import pickle
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpcprof.importers import limits, meter
from hpcprof.importers.source import Source
from hpcprof.store.codec import Columns, row_count, take
from hpcprof.store.limits import Limits
from hpcprof.store.schema import CATEGORIES, TABLES

_BUFFERED_ROWS = 16384
_FINGERPRINT_ROWS = 64
_MOST_WARNINGS = 16
_IMPOSSIBLE = "records with impossible times or values"


@dataclass
class Part:
    """What one file holds of one process. A reader sets those of the facts that its trace gives."""

    path: Path
    format: str
    spool: Path
    pid: int  # 0: not known
    family: str = ""  # where `pid` is not known, files in one folder that agree in this are one process
    rank: int | None = None
    size: int = 0
    host: str = ""
    clock: str = ""  # the same text for processes that are known to share a clock; those of one file always do
    wall_offset_ns: int | None = None  # the wall clock minus the trace's times
    command: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)  # only what a recording would keep is stored
    libraries: dict[str, str] = field(default_factory=dict)
    dropped: int = 0  # events that the profiler itself says it lost
    # The rest is kept by Process.
    events: Counter[str] = field(default_factory=Counter)
    first_ns: int = limits.TIME_NS
    last_ns: int = -limits.TIME_NS
    fingerprint: set[tuple[str, int, int, str]] = field(default_factory=set)  # a few events, by which a copy shows

    def blocks(self) -> Iterator[tuple[str, Columns, list[str]]]:
        """Each with the texts that were numbered since the block before."""
        with self.spool.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)


class Process:
    def __init__(self, trace: "Trace", part: Part) -> None:
        self.part = part
        self._trace = trace
        self._numbers = {"": 0}
        self._texts = [""]
        self._spooled_texts = 0
        self._rows: dict[tuple[str, ...], list[tuple[Any, ...]]] = defaultdict(list)

    def intern(self, text: str) -> int:
        number = self._numbers.get(text)
        if number is None:
            number = self._numbers[text] = len(self._texts)
            self._texts.append(text)
        return number

    def row(self, table: str, **values: int | str) -> None:
        """One row of a table in the schema. Text columns take text."""
        key = (table, *values)
        rows = self._rows[key]
        rows.append(tuple(values.values()))
        if len(rows) == _BUFFERED_ROWS:
            self._flush(key)

    def add(self, table: str, columns: Mapping[str, Any]) -> None:
        """Many rows: sequences of one length, or one value for all. Text columns take texts, or an array from `intern`.

        Times are integer nanoseconds on the trace's own clock. `pid` is filled in.
        """
        arrays = {name: self._column(table, name, values) for name, values in columns.items()}
        rows = dict(zip(arrays, map(np.atleast_1d, np.broadcast_arrays(*arrays.values())), strict=True))
        columns_given = [TABLES[table].column(name) for name in rows]
        if (impossible := Limits(len(self._texts)).impossible(table, columns_given, rows)) is not None:
            self._trace.skip(_IMPOSSIBLE, int(impossible.sum()))
            rows = take(rows, ~impossible)
        if row_count(rows):
            if table in CATEGORIES:
                self._note_events(table, rows)
            with self.part.spool.open("ab") as file:
                pickle.dump((table, rows, self._texts[self._spooled_texts :]), file)
            self._spooled_texts = len(self._texts)

    def finish(self) -> Part:
        for key in list(self._rows):
            self._flush(key)
        return self.part

    def _flush(self, key: tuple[str, ...]) -> None:
        self.add(key[0], dict(zip(key[1:], zip(*self._rows.pop(key), strict=True), strict=True)))

    def _column(self, table: str, name: str, values: Any) -> Any:
        column = TABLES[table].column(name)
        if column.text and not isinstance(values, np.ndarray):
            values = self.intern(values) if isinstance(values, str) else [self.intern(text) for text in values]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", DeprecationWarning)  # which is all that numpy 1 has for an overflow
                if isinstance(values, np.ndarray) and values.size and values.dtype != column.dtype:
                    np.array([int(values.min()), int(values.max())], column.dtype)  # a cast would wrap round in silence
                return np.asarray(values, column.dtype)
        except (OverflowError, DeprecationWarning, ValueError, TypeError) as error:
            raise self._trace.source.error(
                f"the {name} of a {table} event", f"not a possible value ({error})"
            ) from None

    def _note_events(self, table: str, rows: Columns) -> None:
        part = self.part
        part.first_ns = min(part.first_ns, int(rows["start"].min()))
        part.last_ns = max(part.last_ns, int(rows["end"].max()))
        if not part.events[table]:
            first = (rows[name][:_FINGERPRINT_ROWS].tolist() for name in ("start", "end", "name"))
            part.fingerprint |= {(table, a, b, self._texts[name]) for a, b, name in zip(*first, strict=True)}
        part.events[table] += row_count(rows)
        meter.count(events=row_count(rows))


@dataclass
class Contents:
    """What came of reading one file."""

    path: Path
    format: str
    parts: list[Part]
    skipped: Counter[str]
    warnings: list[str]


class Trace:
    def __init__(self, source: Source, format_name: str) -> None:
        self.source = source
        self._format = format_name
        self._folder = Path(tempfile.mkdtemp(dir=source.scratch))
        self._processes: dict[int, Process] = {}
        self._skipped: Counter[str] = Counter()
        self._warnings: list[str] = []

    def process(self, pid: int) -> Process:
        """0 stands for the one process of a trace that gives no id."""
        if pid not in self._processes:
            if not 0 <= pid < 2**31:
                raise self.source.error(f"process {pid}", "not a possible process id")
            if len(self._processes) == limits.PROCESSES:
                raise self.source.error(f"process {pid}", f"more than {limits.PROCESSES:,} processes in one file")
            spool = self._folder / str(len(self._processes))
            self._processes[pid] = Process(self, Part(self.source.path, self._format, spool, pid))
        return self._processes[pid]

    def skip(self, kind: str, count: int = 1) -> None:
        """`kind` is a plural, as in "Python frames"."""
        if count:
            self._skipped[kind] += count

    def warn(self, clause: str) -> None:
        """About a flaw that the reader got past. It is shown after the file's name."""
        if clause not in self._warnings and len(self._warnings) < _MOST_WARNINGS:
            self._warnings.append(clause)

    def finish(self) -> Contents:
        parts = [process.finish() for _, process in sorted(self._processes.items())]
        if self._skipped[_IMPOSSIBLE]:
            self.warn(f"{_IMPOSSIBLE} were left out")
        if self.source.cut_short:
            self.warn("the gzip stream is cut short")
        return Contents(self.source.path, self._format, parts, self._skipped, self._warnings)
