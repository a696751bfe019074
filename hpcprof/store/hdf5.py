"""Opens files that may be damaged, in such a way that HDF5 neither waits for ever nor follows a wrong address."""

import contextlib
import ctypes
import os
import stat
from functools import cache
from pathlib import Path
from typing import Any, cast

import h5py
import numpy as np
from isal import isal_zlib

from hpcprof.errors import RankFileError
from hpcprof.store import codec
from hpcprof.store.codec import Array

# What h5py, the decompressor and the decoding of a mangled header raise.
DAMAGE: tuple[type[Exception], ...] = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RuntimeError,
    OverflowError,
    MemoryError,
    cast(type[Exception], isal_zlib.error),
)
NOT_OURS = "an HDF5 file, but not a rank file of hpcprof"

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_FIRST_CHECKED_SUPERBLOCK = 3
_END_ADDRESS = slice(28, 36)  # in the superblock
_LARGEST_FILE = 1 << 44
_LARGEST_CHUNK = 1 << 16  # in elements
_FILTERS = [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE]


class NotHdf5(ValueError):
    """Or not yet. Its text is the whole reason."""


def open_file(path: Path) -> h5py.File:
    """For reading, whether or not its writer closed it. Raises RankFileError for what is not worth a second try."""
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):  # opening a FIFO would wait for a writer
        raise RankFileError(path, "a folder, not a file" if stat.S_ISDIR(mode) else "not a regular file")
    with path.open("rb", buffering=0) as file:
        head = file.read(len(_SIGNATURE) + 1)
    if not head:
        raise NotHdf5("empty")
    if head[:-1] != _SIGNATURE:
        raise NotHdf5("damaged: not an HDF5 file" if any(head) else "damaged: it begins with zeros")
    # The metadata of older layouts has no checksums, so HDF5 would follow whatever a damaged file says.
    if head[-1] < _FIRST_CHECKED_SUPERBLOCK:
        raise RankFileError(path, NOT_OURS)
    flags = h5py.h5f.ACC_RDONLY | h5py.h5f.ACC_SWMR_READ
    return h5py.File(h5py.h5f.open(os.fsencode(path), flags, _access_properties()))


class StoredColumn:
    """HDF5 would convert another type silently, and hold a chunk of any size in memory, so both are refused."""

    def __init__(self, file: h5py.File, name: str, dtype: str) -> None:
        self._dataset = h5py.h5d.open(file.id, name.encode())
        self._dtype = dtype
        stored = self._dataset.get_type()
        order = stored.get_order()
        if stored != _stored_type(order, dtype):
            raise ValueError(f"{name} has the wrong type")
        layout = self._dataset.get_create_plist()
        chunk: tuple[int, ...] = layout.get_chunk() if layout.get_layout() == h5py.h5d.CHUNKED else ()
        if len(chunk) != 1 or chunk[0] > _LARGEST_CHUNK:
            raise ValueError(f"{name} has the wrong shape")
        self._chunk_rows = chunk[0]
        self._last: tuple[int, Array] = 0, np.empty(0, dtype)
        self.length: int = self._dataset.get_space().shape[0]
        filters = [layout.get_filter(place)[0] for place in range(layout.get_nfilters())]
        self._as_written = filters == _FILTERS and order != h5py.h5t.ORDER_BE

    def read(self, first: int, count: int) -> Array:
        """The last rows read are kept, since several analyses ask for the same ones in turn."""
        if first + count > self.length:
            raise ValueError("a column is too short")
        if self._last[0] != first or len(self._last[1]) != count:
            self._last = first, self._read(first, count)
        return self._last[1].copy()

    def _read(self, first: int, count: int) -> Array:
        if self._as_written and first % self._chunk_rows == 0 and count <= self._chunk_rows:
            # ISA-L is several times as fast. A chunk that is absent or damaged is left to HDF5 to fill or to explain.
            with contextlib.suppress(*DAMAGE):
                # Where no chunk was ever written, h5py would size a buffer of its own by an uninitialised number.
                room = np.empty(2 * self._chunk_rows * np.dtype(self._dtype).itemsize, np.uint8)
                skipped_filters, data = self._dataset.read_direct_chunk((first,), out=room)
                if not skipped_filters:
                    return codec.decompress(data, self._dtype, self._chunk_rows, count)
        values = np.empty(count, self._dtype)
        space = self._dataset.get_space()
        space.select_hyperslab((first,), (count,))
        self._dataset.read(h5py.h5s.create_simple((count,)), space, values)
        return values


def open_column(file: h5py.File, name: str, dtype: str) -> StoredColumn | None:
    """None if it is absent."""
    try:
        return StoredColumn(file, name, dtype)
    except KeyError:
        if file.id.links.exists(name.encode()):
            raise
        return None


def missing_bytes(path: Path) -> int:
    """By how much the file is shorter than its superblock says."""
    try:
        with path.open("rb", buffering=0) as file:
            end = int.from_bytes(file.read(_END_ADDRESS.stop)[_END_ADDRESS], "little")
        return max(0, end - path.stat().st_size) if end < _LARGEST_FILE else 0
    except OSError:
        return 0


def explain(error: BaseException) -> str:
    """In a few words, and in ours where HDF5's are known."""
    text = " ".join(str(error).split())
    if "checksum" in text or "filter returned failure" in text or "signature" in text:
        return "a checksum fails"
    return text or type(error).__name__


@cache
def _stored_type(order: int, dtype: str) -> Any:
    kind = h5py.h5t.py_create(np.dtype(dtype)).copy()
    if order == h5py.h5t.ORDER_BE:
        kind.set_order(order)
    return kind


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
