"""The one reader of rank files: finished ones, killed ones, and those still being written."""

import json
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from types import TracebackType
from typing import Any, TypeVar

import h5py
import numpy as np

from hpcprof.errors import DamageWarning, RankFileError
from hpcprof.store import codec, hdf5, tail
from hpcprof.store.codec import Array, Columns
from hpcprof.store.info import RankInfo, from_json
from hpcprof.store.limits import Limits, check_facts
from hpcprof.store.losses import Losses
from hpcprof.store.schema import FORMAT_NAME, FORMAT_VERSION, TABLES, Column

Result = TypeVar("Result")

_LEAST_CHUNK_BYTES = 8  # that a chunk takes up in a file, with its share of the indexes
_RETRIES = 3
_RECENT_SECONDS = 10


class RankReader:
    """A rank file as it was at its last flush before opening. Times are on the node's clock.

    Opening raises RankFileError where the names, the facts or the tail cannot be read. Any other row that is damaged is
    left out: `take_losses` tells of those, and closing warns of the ones that nobody took.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.closed = False  # whether the writer finished the file
        self._file: h5py.File | None = None
        self._datasets: dict[tuple[str, str], hdf5.StoredColumn | None] = {}
        self._extents: dict[str, list[tuple[int, int] | None]] = {}
        self._losses = Losses()
        self._attempt = 0
        try:
            self._snapshot = self._patiently(self._read_snapshot)
            self.status, self.closed = self._snapshot.status, self._snapshot.closed
            self._limits = Limits(self.row_count("names"))
            self.info = self._read_info()
            self._limits = Limits(self.row_count("names"), (self.info.start_ns, self.status.time_ns))
        except BaseException as error:
            self._release()
            if isinstance(error, hdf5.DAMAGE):
                raise RankFileError(path, _explain(error, path)) from error
            raise

    def __enter__(self) -> "RankReader":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if error:
            self.take_losses()  # nothing comes of the rows
        self.close()

    def close(self) -> None:
        self._release()
        if losses := self.take_losses():
            warnings.warn(f"{self.path} is {losses}", DamageWarning, stacklevel=2)

    def take_losses(self) -> Losses:
        """What the reads since the last call left out."""
        losses, self._losses = self._losses, Losses()
        return losses

    @cached_property
    def names(self) -> Array:
        """An object array of str, indexed by the values of text columns. Bytes that are not UTF-8 show as escapes."""
        heap = self.read("name_bytes")["byte"].tobytes()
        ends = np.cumsum(self.read("names")["length"], dtype=np.int64).tolist()
        if ends[-1:] != [len(heap)]:
            raise ValueError("its names do not add up")
        names = np.empty(len(ends), object)
        names[:] = [heap[a:b].decode(errors="backslashreplace") for a, b in zip([0, *ends], ends, strict=False)]
        return names

    def row_count(self, table: str) -> int:
        return self._snapshot.sealed.get(table, 0) + codec.row_count(self._snapshot.newest.get(table, {}))

    def read(
        self, table: str, columns: Sequence[str] | None = None, start: int | None = None, end: int | None = None
    ) -> Columns:
        """All of `chunks` in one piece."""
        parts = list(self.chunks(table, columns, start, end))
        return {
            column.name: np.concatenate([part[column.name] for part in parts] or [np.empty(0, column.dtype)])
            for column in _select(table, columns)
        }

    def chunks(
        self,
        table: str,
        columns: Sequence[str] | None = None,
        start: int | None = None,
        end: int | None = None,
        only: int | None = None,
    ) -> Iterator[Columns]:
        """The rows in arrival order, a bounded number at a time, and never none.

        With `start` or `end`, only those that touch that span. With `only`, that piece of `chunk_extents`.
        """
        wanted = _select(table, columns)
        windowed = start is not None or end is not None
        needed = list(wanted)
        if windowed or any(column.encoding == "since_start" for column in wanted):
            needed = list(dict.fromkeys([*_select(table, ["start", "end"] if windowed else ["start"]), *wanted]))
        for number, rows in self._stored_rows(table, needed, start, end, only):
            if (impossible := self._limits.impossible(table, needed, rows)) is not None:
                self._lose(table, number, int(impossible.sum()), ValueError("values that are not possible"))
                rows = codec.take(rows, ~impossible)
            keep = touching(rows["start"], rows["end"], start, end) if windowed else slice(None)
            if len(rows[wanted[0].name][keep]):
                yield {column.name: rows[column.name][keep] for column in wanted}

    def chunk_extents(self, table: str) -> Columns:
        """`least_start` and `greatest_end` of each piece that `chunks` yields for a table of events, or leaves out."""
        extents = [known or self._measure(table, number) for number, known in enumerate(self._indexed(table))]
        if newest := self._snapshot.newest.get(table):
            extents.append(_extent(newest))
        starts, ends = np.clip(np.array(extents, np.int64).reshape(-1, 2), *self._limits.times).T
        return {"least_start": starts, "greatest_end": ends}

    def _indexed(self, table: str) -> list[tuple[int, int] | None]:
        """Each chunk's extent, or None where the index lacks it."""
        if table not in self._extents:
            index = self._chunk_index
            number, *ends = (values.tolist() for values in codec.take(index[1], index[0] == table).values())
            known = dict(zip(number, zip(*ends, strict=True), strict=True))
            self._extents[table] = [known.get(number) for number in range(self._chunk_count(table))]
        return self._extents[table]

    @cached_property
    def _chunk_index(self) -> tuple[Array, Columns]:
        rows = self.read("chunk_index", ["table", "chunk", "least_start", "greatest_end"])
        return self.names[rows.pop("table")], rows

    def _measure(self, table: str, number: int) -> tuple[int, int]:
        rows = self._chunk(table, _select(table, ["start", "end"]), number)
        self._extents[table][number] = found = _extent(rows) if len(rows["start"]) else (self.status.time_ns,) * 2
        return found

    def _chunk_count(self, table: str) -> int:
        return -(-self._snapshot.sealed.get(table, 0) // TABLES[table].chunk_rows)

    def _stored_rows(
        self, table: str, columns: list[Column], start: int | None, end: int | None, only: int | None
    ) -> Iterator[tuple[int, Columns]]:
        numbers = np.arange(self._chunk_count(table))
        if len(numbers) and (start is not None or end is not None):
            extents = self.chunk_extents(table)
            numbers = numbers[touching(extents["least_start"], extents["greatest_end"], start, end)[: len(numbers)]]
        for number in (numbers if only is None else numbers[numbers == only]).tolist():
            yield number, self._chunk(table, columns, number)
        if only in (None, self._chunk_count(table)) and (newest := self._snapshot.newest.get(table)):
            count = codec.row_count(newest)
            rows = {column.name: newest.get(column.name, _defaults(column, count)) for column in columns}
            yield self._chunk_count(table), rows

    def _chunk(self, table: str, columns: list[Column], number: int) -> Columns:
        """No rows where it cannot be read."""
        size = TABLES[table].chunk_rows
        count = min(size, self._snapshot.sealed[table] - number * size)
        if count < size and (spare := self._snapshot.spare.get(table)):
            return {column.name: spare[column.name] for column in columns}
        try:
            written = self._written.get((table, number), 0) if TABLES[table].has_intervals else 0
            rows = self._patiently(self._read_chunk, table, columns, number * size, count, written)
            # A page of HDF5's index that is out of date has a sound checksum, and hides a chunk.
            if any(
                written >> _place(table, column.name) & 1 and self._is_blank(table, column, rows) for column in columns
            ):
                raise ValueError("a chunk is missing")
            if "end" in rows and self._indexed(table)[number] not in (None, _extent(rows)):
                raise ValueError("times that differ from its index")
        except hdf5.DAMAGE as error:
            self._lose(table, number, count, error)
            return {column.name: _defaults(column, 0) for column in columns}
        return rows

    def _is_blank(self, table: str, column: Column, rows: Columns) -> bool:
        """Whether the file has the column, and these rows of it are what a chunk that was never written gives."""
        blank = rows["start"] if column.encoding == "since_start" else codec.stored_default(column)
        return bool((rows[column.name] == blank).all()) and self._dataset(table, column) is not None

    def _lose(self, table: str, number: int, rows: int, error: Exception) -> None:
        if table in tail.ESSENTIAL:
            raise ValueError(f"its {'facts' if table == 'facts' else 'names'} are lost ({hdf5.explain(error)})")
        if table != "chunk_index":  # which the chunks themselves make up for
            self._losses.note(table, number, rows, hdf5.explain(error))

    def _read_chunk(self, table: str, columns: list[Column], first: int, count: int, written: int) -> Columns:
        """`written` has a bit for each column that holds more than its default, or is 0 where that is not known."""
        rows: Columns = {}
        for column in columns:
            if written and not written >> _place(table, column.name) & 1:  # spares the slow opening of a dataset
                stored = np.full(count, codec.stored_default(column), column.dtype)
                rows[column.name] = codec.decode(column, stored, rows.get("start"))
            elif (dataset := self._dataset(table, column)) is None:
                rows[column.name] = _defaults(column, count)
            else:
                stored = dataset.read(first, count)
                rows[column.name] = codec.decode(column, stored, rows.get("start"))
        return rows

    @cached_property
    def _written(self) -> dict[tuple[str, int], int]:
        rows = self.read("chunk_index", ["table", "chunk", "written"])
        chunks = zip(self.names[rows["table"]], rows["chunk"].tolist(), strict=True)
        return dict(zip(chunks, rows["written"].tolist(), strict=True))

    def _dataset(self, table: str, column: Column) -> hdf5.StoredColumn | None:
        """Opens a column at its first use: opening them all would take longer than reading a small file."""
        if (table, column.name) not in self._datasets:
            self._datasets[table, column.name] = hdf5.open_column(self._open(), f"{table}/{column.name}", column.dtype)
        return self._datasets[table, column.name]

    def _open(self) -> h5py.File:
        if self._file is None:
            self._file = hdf5.open_file(self.path)
        return self._file

    def _release(self) -> None:
        self._datasets.clear()
        if self._file is not None:
            self._file.close()
            self._file = None

    def _read_snapshot(self) -> tail.Snapshot:
        file = self._open()
        if "format" not in file.attrs or np.asarray(file.attrs["format"]).tolist() != FORMAT_NAME.encode():
            raise RankFileError(self.path, hdf5.NOT_OURS)
        version = int(file.attrs["format_version"])
        if version > FORMAT_VERSION:
            reason = f"format {version} is newer than this hpcprof reads ({FORMAT_VERSION}): upgrade hpcprof"
            raise RankFileError(self.path, reason)
        snapshot = tail.unpack_newest([self._read_slot(slot) for slot in tail.SLOTS])
        chunks = sum(rows // TABLES[table].chunk_rows for table, rows in snapshot.sealed.items())
        if chunks * _LEAST_CHUNK_BYTES > self.path.stat().st_size:
            raise ValueError("it counts more rows than it can hold")
        return snapshot

    def _read_slot(self, name: str) -> bytes:
        """One slot is enough, but not while the other may only be in the middle of growing."""
        try:
            slot = hdf5.open_column(self._open(), name, "u1")
            return slot.read(0, min(slot.length, self.path.stat().st_size)).tobytes() if slot else b""
        except hdf5.DAMAGE:
            if self._may_retry():
                raise
            return b""

    def _read_info(self) -> RankInfo:
        facts = self.read("facts")
        latest = dict(zip(self.names[facts["key"]], self.names[facts["value"]], strict=True))
        info = from_json(RankInfo, {key: json.loads(value) for key, value in latest.items()})
        check_facts(info, self.status)
        return info

    def _patiently(self, action: Callable[..., Result], *arguments: Any) -> Result:
        """A read that meets the writer half-way fails, and succeeds on a fresh handle."""
        self._attempt = 0
        while True:
            try:
                return action(*arguments)
            except hdf5.DAMAGE:
                if not self._may_retry():
                    raise
            self._release()
            self._attempt += 1
            time.sleep(0.02 * self._attempt)

    def _may_retry(self) -> bool:
        return self._attempt < _RETRIES and not self.closed and self._recently_written()

    def _recently_written(self) -> bool:
        try:
            return time.time() - self.path.stat().st_mtime < _RECENT_SECONDS
        except OSError:
            return False


def _select(table: str, columns: Sequence[str] | None) -> list[Column]:
    return list(TABLES[table].columns) if columns is None else [TABLES[table].column(name) for name in columns]


def _defaults(column: Column, count: int) -> Array:
    return np.full(count, column.default, column.dtype)


def touching(starts: Array, ends: Array, start: int | None, end: int | None) -> Array:
    keep = np.ones(len(starts), bool)
    if start is not None:
        keep &= ends >= start
    if end is not None:
        keep &= starts <= end
    return keep


@cache
def _place(table: str, name: str) -> int:
    return [column.name for column in TABLES[table].columns].index(name)


def _extent(rows: Columns) -> tuple[int, int]:
    return int(rows["start"].min()), int(rows["end"].max())


def _explain(error: BaseException, path: Path) -> str:
    if isinstance(error, PermissionError):
        return "permission denied"
    if isinstance(error, FileNotFoundError):
        return "no such file"
    if isinstance(error, hdf5.NotHdf5):
        return str(error)
    if "not already open for SWMR" in str(error):
        return "its recorder had only begun it"
    if missing := hdf5.missing_bytes(path):
        return f"cut short by {missing:,} bytes: {hdf5.explain(error)}"
    return f"damaged: {hdf5.explain(error)}"
