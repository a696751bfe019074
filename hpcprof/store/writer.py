"""The one writer of rank files. A file stays readable while it grows, and after a kill at any moment."""

import dataclasses
import json
from collections import deque
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t
from numpy.typing import ArrayLike

from hpcprof import __version__
from hpcprof.store import codec, tail
from hpcprof.store.codec import Array, Columns
from hpcprof.store.info import RankInfo, Status
from hpcprof.store.packing import pack_column
from hpcprof.store.placing import placed
from hpcprof.store.schema import FORMAT_NAME, FORMAT_VERSION, TABLES, Table

Rows = Mapping[str, ArrayLike]

_TAIL_CHUNK_BYTES = 8192


class RankWriter:
    """Creates `path`, which must not exist. Rows are safe from a kill once `flush` has returned.

    Changes to `info` are stored by the next flush.
    """

    def __init__(self, path: Path, info: RankInfo) -> None:
        self.info = dataclasses.replace(info, writer=__version__)
        with placed(Path(path)) as draft:
            self._create(draft)

    def _create(self, path: Path) -> None:
        # Without locks, which some parallel file systems lack; without a chunk cache, so that writes keep their order.
        self._file = h5py.File(path, "w", libver=("v110", "v110"), rdcc_nbytes=0, locking=False)
        self._file.attrs["format"] = np.bytes_(FORMAT_NAME)
        self._file.attrs["format_version"] = FORMAT_VERSION
        self._tables = {name: _TableWriter(self._file, table) for name, table in TABLES.items()}
        self._slots = [
            self._file.create_dataset(name, (0,), "u1", maxshape=(None,), chunks=(_TAIL_CHUNK_BYTES,))
            for name in tail.SLOTS
        ]
        self._file.swmr_mode = True
        self.descriptor: int | None = self._file.id.get_vfd_handle()  # None once closed
        self._flushes = 0
        self._spare: dict[str, Columns] = {}
        self._names: dict[bytes, int] = {}
        self._new_names: list[bytes] = []
        self._facts: dict[str, str] = {}
        self.intern("")
        self.flush(Status(time_ns=self.info.start_ns))

    def intern(self, text: str | bytes) -> int:
        """The number that stands for `text` in this file's text columns."""
        data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
        number = self._names.get(data)
        if number is None:
            number = self._names[data] = len(self._names)
            self._new_names.append(data)
        return number

    def append(self, table: str, rows: Rows, more: bool = False) -> None:
        """Adds rows. A column may be left out or be one value for all; text columns hold numbers from `intern`.

        The arrays are kept, not copied: do not change them afterwards. `more` promises that the table's next rows
        follow at once, so that all are written together.
        """
        self._tables[table].add(_complete(TABLES[table], rows))
        if not more:
            self._seal(table, partial=False)

    def size(self) -> int:
        """Of the file, in bytes. It lacks the rows that are not yet flushed."""
        return int(self._file.id.get_filesize())

    def flush(self, status: Status, unfinished: Mapping[str, Rows] | None = None) -> None:
        """`unfinished` holds the events that are open now. They are part of the file until the next flush only."""
        self._store_facts_and_names()
        self._write_tail(status, unfinished or {}, closed=False)

    def close(self, status: Status) -> None:
        for name, table in TABLES.items():
            if table.has_intervals:
                self._seal(name, partial=True)
        self._store_facts_and_names()
        self._spare = {name: rows for name in tail.ESSENTIAL if (rows := self._tables[name].pending())}
        for name in TABLES:
            self._seal(name, partial=True)
        for _ in self._slots:  # both, so that damage to one cannot bring back an earlier state unnoticed
            self._write_tail(status, {}, closed=True)
        self.descriptor = None
        self._file.close()

    def _seal(self, table: str, partial: bool) -> None:
        if index := self._tables[table].seal(partial):
            self.append("chunk_index", {"table": self.intern(table), **index})

    def _store_facts_and_names(self) -> None:
        for key, value in vars(self.info).items():
            text = json.dumps(value)
            if self._facts.get(key) != text:
                self._facts[key] = text
                self.append("facts", {"key": self.intern(key), "value": self.intern(text)})
        if self._new_names:
            names, self._new_names = self._new_names, []
            self.append("names", {"length": [len(name) for name in names]})
            self.append("name_bytes", {"byte": np.frombuffer(b"".join(names), np.uint8)})

    def _write_tail(self, status: Status, unfinished: Mapping[str, Rows], closed: bool) -> None:
        newest = {}
        for name, table in self._tables.items():
            table.flush()  # chunks first: the tail must never count rows that are not yet in the file
            rows = table.pending(_complete(TABLES[name], unfinished[name]) if name in unfinished else None)
            if rows:
                newest[name] = rows
        sealed = {name: table.sealed for name, table in self._tables.items() if table.sealed}
        snapshot = tail.Snapshot(self._flushes, closed, sealed, newest, status, self._spare)
        frame = np.frombuffer(tail.pack(snapshot), np.uint8)
        slot = self._slots[self._flushes % len(self._slots)]
        if len(slot) < len(frame):
            slot.resize((-(-len(frame) // _TAIL_CHUNK_BYTES) * _TAIL_CHUNK_BYTES,))
        slot[: len(frame)] = frame
        slot.flush()
        self._flushes += 1


class _TableWriter:
    """Collects one table's rows and writes each chunk once, because SWMR mode never reuses space."""

    def __init__(self, file: h5py.File, table: Table) -> None:
        self.sealed = 0
        self._table = table
        self._parts: deque[Columns] = deque()
        self._waiting = 0
        self._dirty = False
        group = file.create_group(table.name)
        encodings = {column.name: column.encoding for column in table.columns if column.encoding != "plain"}
        group.attrs["encodings"] = np.bytes_(json.dumps(encodings))
        for column in table.columns:
            layout = _layout(column.dtype, codec.stored_default(column), table.chunk_rows)
            h5d.create(group.id, column.name.encode(), *layout)
        self._file = file

    @cached_property
    def _datasets(self) -> list[Any]:
        """Most tables stay empty, and an open dataset is costly both to put in SWMR mode and to close."""
        return [h5d.open(self._file.id, f"{self._table.name}/{column.name}".encode()) for column in self._table.columns]

    def add(self, rows: Columns) -> None:
        if codec.row_count(rows):
            self._parts.append(rows)
            self._waiting += codec.row_count(rows)

    def pending(self, extra: Columns | None = None) -> Columns:
        if len(self._parts) > 1:
            self._parts = deque([codec.join(list(self._parts))])
        return codec.join([*self._parts, *([extra] if extra else [])])

    def seal(self, partial: bool) -> Rows:
        """Writes every full chunk, and with `partial` the rest. Returns the columns of `chunk_index` for events."""
        size = self._table.chunk_rows
        count = self._waiting if partial else self._waiting // size * size
        if not count:
            return {}
        for dataset in self._datasets:
            dataset.set_extent((self.sealed + count,))
        index = []
        for first in range(self.sealed, self.sealed + count, size):
            rows = self._take(min(size, self._waiting))
            written = self._write_chunk(first, rows)
            if self._table.has_intervals:
                index.append((first // size, rows["start"].min(), rows["end"].max(), written))
        self.sealed += count
        self._dirty = True
        return dict(zip(("chunk", "least_start", "greatest_end", "written"), zip(*index, strict=True), strict=False))

    def _take(self, count: int) -> Columns:
        """The oldest rows. They are copied only where they span several appends."""
        self._waiting -= count
        taken = []
        while count:
            taken.append(self._parts.popleft())
            if codec.row_count(taken[-1]) > count:
                self._parts.appendleft({name: values[count:] for name, values in taken[-1].items()})
                taken[-1] = {name: values[:count] for name, values in taken[-1].items()}
            count -= codec.row_count(taken[-1])
        return codec.join(taken)

    def flush(self) -> None:
        if self._dirty:
            for dataset in self._datasets:
                dataset.flush()
            self._dirty = False

    def _write_chunk(self, offset: int, rows: Columns) -> int:
        written = 0
        for place, (column, dataset) in enumerate(zip(self._table.columns, self._datasets, strict=True)):
            data, blank = pack_column(column, rows, self._table.chunk_rows)
            if not blank:  # HDF5 reads a chunk that was never written as the fill value
                dataset.write_direct_chunk((offset,), data)
                written |= 1 << place
        return written


@cache
def _layout(dtype: str, default: int, chunk_rows: int) -> tuple[Any, Any, Any]:
    # The low-level calls take a third of the time of create_dataset, and a file has some 250 columns.
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_chunk((chunk_rows,))
    properties.set_shuffle()
    properties.set_deflate(1)
    properties.set_fill_value(np.array(default, dtype))
    properties.set_obj_track_times(False)
    return h5t.py_create(np.dtype(dtype)), h5s.create_simple((0,), (h5s.UNLIMITED,)), properties


def _complete(table: Table, rows: Rows) -> Columns:
    given: dict[str, Array] = {name: np.asarray(values, table.column(name).dtype) for name, values in rows.items()}
    lengths = {len(values) for values in given.values() if values.ndim}
    if len(lengths) > 1:
        raise ValueError(f"the columns for {table.name} differ in length: {sorted(lengths)}")
    count = lengths.pop() if lengths else 1
    complete = {}
    for column in table.columns:
        values = given.get(column.name)
        if values is None or not values.ndim:
            values = np.full(count, column.default if values is None else values, column.dtype)
        complete[column.name] = values
    return complete
