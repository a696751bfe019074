"""Encodes and compresses a column, as codec.py and HDF5's shuffle and deflate filters read it, at far less cost."""

from collections.abc import Mapping

import numpy as np
from isal import isal_zlib

from hpcprof._collector import split_planes
from hpcprof.store.codec import Array, stored_default
from hpcprof.store.schema import Column

_ZLIB_HEADER = b"\x78\x01"
_WITHOUT_HEADER = -15


def pack_column(column: Column, rows: Mapping[str, Array], length: int) -> tuple[bytes, bool]:
    """The column, filled up to `length` rows; and whether it holds nothing but what a chunk never written does."""
    values = np.ascontiguousarray(rows[column.name])
    minus = np.ascontiguousarray(rows["start"]) if column.encoding == "since_start" else None
    leading, ending, blank = split_planes(values, column.encoding == "delta", minus, length, stored_default(column))
    if not leading:
        return _ZLIB_HEADER + ending, blank
    deflater = isal_zlib.compressobj(1, wbits=_WITHOUT_HEADER)
    return b"".join([_ZLIB_HEADER, deflater.compress(leading), deflater.flush(isal_zlib.Z_SYNC_FLUSH), ending]), blank
