"""One rank's events in order of start, on the common timeline, a bounded number at a time."""

import heapq
import struct
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from hpcprof.clock.alignment import ClockMap
from hpcprof.reduce.arrays import EARLIEST, LATEST
from hpcprof.reduce.completions import join, select
from hpcprof.reduce.job import common_time, on_common_timeline
from hpcprof.reduce.scan import SUMMARY_CAUSES
from hpcprof.reduce.wording import printable
from hpcprof.store.codec import Columns, row_count, take
from hpcprof.store.launches import RankFile
from hpcprof.store.reader import RankReader, touching
from hpcprof.store.schema import CATEGORIES, TABLES, Column, Named, PayloadType

# The columns of its row, `table`, and for an MPI call the `requests` that it started or ended. `name` is text.
Event = SimpleNamespace

DEVICE_WORK = ("kernel_dispatch", "memory_copy")
# Of events with the same times, the one whose table is listed first is taken to be the outer.
_ORDER = ("mpi_requests", "pauses", "marker_api", "openmp", "mpi_api", "rccl_api", "cuda_api", "hip_api")
_IN_HEX = ("comm", "site", "address", "stream", "task", "color")  # a spreadsheet would round them
_PAYLOADS = {PayloadType.SIGNED: "q", PayloadType.UNSIGNED: "Q", PayloadType.REAL: "d"}


class Window(NamedTuple):
    """An event that touches it is exported whole."""

    start: int | None = None
    end: int | None = None


class Source:
    def __init__(
        self, file: RankFile, clock: ClockMap, window: Window, advance: Callable[[int], None] = lambda rows: None
    ) -> None:
        self.reader = RankReader(file.path)
        self.rank = file.info.rank
        self.host = printable(file.info.host)
        self.start_ns = common_time(clock, self.reader.info.start_ns)
        self.end_ns = common_time(clock, self.reader.status.time_ns)
        self.window = window
        self.counts = Counter[str]()
        self._clock = clock
        self._advance = advance
        self._moved = False
        self.omissions: list[str] = []  # what a format could not hold, as clauses

    def close(self) -> None:
        self.reader.take_losses()
        self.reader.close()

    def flaws(self) -> Iterator[str]:
        yield from self.omissions
        if self.reader.take_losses():
            yield "damaged parts of the file were left out"
        if self._moved:
            yield "times before the job's start were moved to 0, and ends before their starts to those"
        if set(self.reader.names[self.reader.read("pauses", ["name"])["name"]]) & set(SUMMARY_CAUSES):
            yield "part of the run was kept as a summary, which has no events to export"

    @cached_property
    def texts(self) -> list[str]:
        """By the values of text columns, with control characters spelled out."""
        return [printable(text) for text in self.reader.names]

    @cached_property
    def given_names(self) -> dict[tuple[Named, int, int], str]:
        """By kind, `pid` and number."""
        rows = self.reader.read("given_names", ["named", "pid", "id", "name"])
        columns = (values.tolist() for values in rows.values())
        return {(kind, pid, number): self.texts[name] for kind, pid, number, name in zip(*columns, strict=True)}

    def count(self) -> int:
        return sum(
            int(touching(rows["start"], rows["end"], *self.window).sum())
            for table in CATEGORIES
            for rows, _ in self._pieces(table, ["start", "end"], self.window)
        )

    def events(self, tables: Sequence[str] = (*CATEGORIES, "pauses")) -> Iterator[Event]:
        """The longer first, of those that start together."""
        tables = sorted(tables, key=[*_ORDER, *tables].index)
        if "mpi_api" in tables:
            tables.insert(0, "mpi_requests")
        streams = [self.rows(table, self.window) for table in tables if self.reader.row_count(table)]
        requests: dict[tuple[int, int, int], list[Event]] = {}
        now = EARLIEST
        for event in heapq.merge(*streams, key=lambda event: (event.start, -event.end)):
            if event.start != now:
                now = event.start
                requests.clear()
            if event.table == "mpi_requests":
                requests.setdefault((event.pid, event.tid, event.end), []).append(event)
                continue
            if event.table == "mpi_api":
                event.requests = requests.pop((event.pid, event.tid, event.end), [])
            self.counts[event.table] += 1
            yield event

    def rows(self, table: str, window: Window) -> Iterator[Event]:
        held: Columns = {}
        for rows, watermark in self._pieces(table, None, window):
            self._advance(row_count(rows) if table in CATEGORIES else 0)
            if held := join(held, self._forwards(select(rows, touching(rows["start"], rows["end"], *window)))):
                ready, held = select(held, held["start"] < watermark), select(held, held["start"] >= watermark)
                yield from self._in_order(table, ready)
        yield from self._in_order(table, held)

    def details(self, event: Event) -> Iterator[tuple[str, Any]]:
        """The columns that its table adds to those of every event, where they hold more than their default."""
        values = vars(event)
        for column, labels in detail_columns(event.table):
            value = values[column.name]
            if column.name == "payload":
                if code := _PAYLOADS.get(event.payload_type):
                    yield "payload", struct.unpack(code, struct.pack("q", value))[0]
            elif value in labels:
                yield column.name, labels[value]
            elif value != column.default:
                yield column.name, self.texts[value] if column.text else hex(value) if column.name in _IN_HEX else value

    def _pieces(self, table: str, columns: list[str] | None, window: Window) -> Iterator[tuple[Columns, int]]:
        """Each chunk that touches the window, by its least start, with that of the next.

        A long event is stored late. Taking its chunk early holds only that one in memory, not all those before it.
        """
        if not self.reader.row_count(table):
            return
        starts, ends = map(self._clock.to_common, self.reader.chunk_extents(table).values())
        numbers = np.flatnonzero(touching(starts, ends, *window))
        numbers = numbers[np.argsort(starts[numbers], kind="stable")]
        for number, watermark in zip(numbers.tolist(), [*starts[numbers[1:]].tolist(), LATEST], strict=False):
            for rows in self.reader.chunks(table, columns, only=number):
                yield on_common_timeline(table, rows, self._clock), watermark

    def _forwards(self, rows: Columns) -> Columns:
        """No format has negative times or lengths."""
        if rows and ((rows["start"] < 0) | (rows["end"] < rows["start"])).any():
            self._moved = True
            rows["start"] = np.maximum(rows["start"], 0)
            rows["end"] = np.maximum(rows["end"], rows["start"])
        return rows

    def _in_order(self, table: str, rows: Columns) -> Iterator[Event]:
        if not rows:
            return
        ties = [rows["depth"]] if "depth" in rows else []
        lists = {
            name: values.tolist()
            for name, values in take(rows, np.lexsort((*ties, -rows["end"], rows["start"]))).items()
        }
        lists["name"] = [self.texts[name] or "(no name)" for name in lists["name"]]
        for values in zip(*lists.values(), strict=True):
            event = Event(table=table)
            vars(event).update(zip(lists, values, strict=True))
            yield event


@cache
def detail_columns(table: str) -> list[tuple[Column, dict[int, str]]]:
    """Each with the names of its enumeration's members, but for those that say nothing."""
    return [
        (column, {m.value: m.name.lower() for m in column.labels or () if m.name not in ("NONE", "UNKNOWN")})
        for column in TABLES[table].columns
        if column.name not in ("start", "end", "name", "pid", "tid", "payload_type")
    ]
