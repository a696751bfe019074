"""The one reader of rank files: finished ones, killed ones, and those still being written."""

import ctypes
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from types import TracebackType
from typing import Any, TypeVar

import h5py
import numpy as np

from hpcprof.errors import RankFileError
from hpcprof.store import codec, tail
from hpcprof.store.codec import Array, Columns
from hpcprof.store.info import RankInfo, from_json
from hpcprof.store.schema import FORMAT_NAME, FORMAT_VERSION, TABLES, Column

Result = TypeVar("Result")

# What h5py, the decompressor and the decoding of a mangled header raise.
_DAMAGE = (OSError, ValueError, KeyError, TypeError, IndexError, RuntimeError, OverflowError)
_RETRIES = 3
_RECENT_SECONDS = 10


class RankReader:
    """A rank file as it was at its last flush before opening. Times are on the node's clock.

    Any method raises RankFileError where the file turns out to be damaged.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: h5py.File | None = None
        self._datasets: dict[tuple[str, str], Any] = {}
        try:
            self._snapshot = self._guarded(self._read_snapshot)
            self.info = self._guarded(self._read_info)
        except BaseException:
            self.close()
            raise
        self.status = self._snapshot.status
        self.closed = self._snapshot.closed  # whether the writer finished the file

    def __enter__(self) -> "RankReader":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        self._datasets.clear()
        if self._file is not None:
            self._file.close()
            self._file = None

    @cached_property
    def names(self) -> Array:
        """An object array of str, indexed by the values of text columns. Bytes that are not UTF-8 show as escapes."""
        heap = self.read("name_bytes")["byte"].tobytes()
        ends = np.cumsum(self.read("names")["length"], dtype=np.int64).tolist()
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
        self, table: str, columns: Sequence[str] | None = None, start: int | None = None, end: int | None = None
    ) -> Iterator[Columns]:
        """The rows in arrival order, a bounded number at a time; with `start` or `end`, those that touch that span."""
        wanted = _select(table, columns)
        windowed = start is not None or end is not None
        needed = list(wanted)
        if windowed or any(column.encoding == "since_start" for column in wanted):
            needed = list(dict.fromkeys([*_select(table, ["start", "end"] if windowed else ["start"]), *wanted]))
        for rows in self._stored_rows(table, needed, start, end):
            self._check_names(table, wanted, rows)
            keep = _touching(rows["start"], rows["end"], start, end) if windowed else slice(None)
            yield {column.name: rows[column.name][keep] for column in wanted}

    def chunk_extents(self, table: str) -> Columns:
        """`least_start` and `greatest_end` of each piece that `chunks` yields for a table of events."""
        index = self._chunk_index
        mine = self.names[index["table"]] == table
        extents = {name: index[name][mine] for name in ("least_start", "greatest_end")}
        if newest := self._snapshot.newest.get(table):
            extents["least_start"] = np.append(extents["least_start"], newest["start"].min())
            extents["greatest_end"] = np.append(extents["greatest_end"], newest["end"].max())
        return extents

    @cached_property
    def _chunk_index(self) -> Columns:
        return self.read("chunk_index")

    def _stored_rows(self, table: str, columns: list[Column], start: int | None, end: int | None) -> Iterator[Columns]:
        if sealed := self._snapshot.sealed.get(table, 0):
            size = TABLES[table].chunk_rows
            firsts = np.arange(0, sealed, size)
            if start is not None or end is not None:
                extents = self.chunk_extents(table)
                firsts = firsts[_touching(extents["least_start"], extents["greatest_end"], start, end)[: len(firsts)]]
            for first in firsts.tolist():
                yield self._guarded(self._read_chunk, table, columns, first, min(size, sealed - first))
        if newest := self._snapshot.newest.get(table):
            count = codec.row_count(newest)
            yield {column.name: newest.get(column.name, _defaults(column, count)) for column in columns}

    def _read_chunk(self, table: str, columns: list[Column], first: int, count: int) -> Columns:
        rows: Columns = {}
        for column in columns:
            dataset = self._dataset(table, column.name)
            if dataset is None:
                rows[column.name] = _defaults(column, count)
                continue
            stored = np.empty(count, column.dtype)
            space = dataset.get_space()
            space.select_hyperslab((first,), (count,))
            dataset.read(h5py.h5s.create_simple((count,)), space, stored)
            rows[column.name] = codec.decode(column, stored, rows.get("start"))
        return rows

    def _dataset(self, table: str, column: str) -> Any:
        """Opens a column at its first use: opening them all would take longer than reading a small file."""
        if (table, column) not in self._datasets:
            file, name = self._open().id, f"{table}/{column}".encode()
            self._datasets[table, column] = h5py.h5d.open(file, name) if file.links.exists(name) else None
        return self._datasets[table, column]

    def _check_names(self, table: str, columns: list[Column], rows: Columns) -> None:
        for column in columns:
            if column.text and rows[column.name].max() >= self.row_count("names"):
                raise RankFileError(self.path, f"damaged: {table}/{column.name} refers to a name that it lacks")

    def _open(self) -> h5py.File:
        if self._file is None:
            flags = h5py.h5f.ACC_RDONLY | h5py.h5f.ACC_SWMR_READ
            self._file = h5py.File(h5py.h5f.open(os.fsencode(self.path), flags, _access_properties()))
        return self._file

    def _read_snapshot(self) -> tail.Snapshot:
        file = self._open()
        if file.attrs.get("format") != FORMAT_NAME.encode():
            raise RankFileError(self.path, "an HDF5 file, but not a rank file of hpcprof")
        version = int(file.attrs["format_version"])
        if version > FORMAT_VERSION:
            reason = f"format {version} is newer than this hpcprof reads ({FORMAT_VERSION}): upgrade hpcprof"
            raise RankFileError(self.path, reason)
        return tail.unpack_newest([file[slot][()].tobytes() for slot in tail.SLOTS])

    def _read_info(self) -> RankInfo:
        facts = self.read("facts")
        latest = dict(zip(self.names[facts["key"]], self.names[facts["value"]], strict=True))
        return from_json(RankInfo, {key: json.loads(value) for key, value in latest.items()})

    def _guarded(self, action: Callable[..., Result], *arguments: Any) -> Result:
        """A read that meets the writer half-way fails, and succeeds on a fresh handle."""
        attempt = 0
        while True:
            try:
                return action(*arguments)
            except _DAMAGE as error:
                self.close()
                attempt += 1
                if attempt > _RETRIES or not self._recently_written():
                    raise RankFileError(self.path, _explain(error)) from error
                time.sleep(0.02 * attempt)

    def _recently_written(self) -> bool:
        try:
            return time.time() - self.path.stat().st_mtime < _RECENT_SECONDS
        except OSError:
            return False


@cache
def _access_properties() -> Any:
    properties = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    properties.set_file_locking(False, True)  # locks fail on NFS and Cray DVS
    # Where a checksum fails, a SWMR reader tries 100 times and doubles its pause each time, so a damaged file would
    # hang it for good. h5py has no setter for that number; its extension module leads to the library that has.
    set_attempts = ctypes.PyDLL(h5py.h5p.__file__).H5Pset_metadata_read_attempts
    if set_attempts(ctypes.c_int64(properties.id), ctypes.c_uint(2)) < 0:
        raise RuntimeError("HDF5 refused to limit its read attempts")
    return properties


def _select(table: str, columns: Sequence[str] | None) -> list[Column]:
    return list(TABLES[table].columns) if columns is None else [TABLES[table].column(name) for name in columns]


def _defaults(column: Column, count: int) -> Array:
    return np.full(count, column.default, column.dtype)


def _touching(starts: Array, ends: Array, start: int | None, end: int | None) -> Array:
    keep = np.ones(len(starts), bool)
    if start is not None:
        keep &= ends >= start
    if end is not None:
        keep &= starts <= end
    return keep


def _explain(error: BaseException) -> str:
    if isinstance(error, PermissionError):
        return "permission denied"
    if isinstance(error, FileNotFoundError):
        return "no such file"
    if "file signature not found" in str(error):
        return "damaged: not an HDF5 file"
    return "damaged: " + " ".join(str(error).split())
