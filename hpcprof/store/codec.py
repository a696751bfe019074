"""Turns a run of rows into what is stored, and back.

Two encodings make columns compress, and each run of rows decodes without any other:
"delta" stores the first value and then the differences; "since_start" stores the value minus the row's `start`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from hpcprof.store.schema import Column

Array = NDArray[Any]
Columns = dict[str, Array]
Blocks = list[tuple[str, Columns]]  # each with its table's name


def row_count(rows: Mapping[str, Array]) -> int:
    return len(next(iter(rows.values()), ()))


def join(parts: list[Columns]) -> Columns:
    if len(parts) <= 1:
        return parts[0] if parts else {}
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def take(rows: Columns, which: Array | slice) -> Columns:
    return {name: values[which] for name, values in rows.items()}


def stored_default(column: Column) -> int:
    """What a chunk that was never written holds."""
    return int(column.default) if column.encoding == "plain" else 0


def decode(column: Column, stored: Array, start: Array | None) -> Array:
    if column.encoding == "since_start":
        assert start is not None
        return np.add(stored, start)
    if column.encoding == "delta":
        return np.cumsum(stored, dtype=stored.dtype)
    return stored


def decompress(data: bytes, dtype: str, rows: int, wanted: int | None = None) -> Array:
    """The first `wanted` of a block's `rows`, by default all."""
    size = np.dtype(dtype).itemsize
    inflater = isal_zlib.decompressobj()
    raw = inflater.decompress(data, rows * size + 1)  # a stream that lies cannot grow past this
    if len(raw) != rows * size or not inflater.eof:
        raise ValueError("a compressed block has the wrong length")
    planes = np.frombuffer(raw, np.uint8).reshape(size, rows)[:, :wanted]
    values = np.empty(planes.shape[::-1], np.uint8)
    for place, plane in enumerate(planes):  # several times as fast as numpy's transposing
        values[:, place] = plane
    return values.view(dtype).reshape(-1)
