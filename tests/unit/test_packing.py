"""Packed columns, against Python's own zlib and a plain shuffle."""

import zlib

import numpy as np
import pytest

from hpcprof.store.packing import pack_column
from hpcprof.store.schema import Column

# Around the longest repeat and its multiples, each class of distance, and the reach of deflate's window.
LENGTHS = [*range(1, 530), 1023, 1024, 1025, 2047, 2049, 4096, 6145, 16384, 24577, 32768, 32769, 65536]


def unpacked(data, dtype):
    planes = np.frombuffer(zlib.decompress(data), np.uint8)
    return planes.reshape(np.dtype(dtype).itemsize, -1).T.copy().view(dtype).ravel()


def samples(random, dtype, count):
    limits = np.iinfo(dtype)
    noise = random.integers(limits.min, limits.max, count, dtype, endpoint=True)
    small = random.integers(-300, 300, count).astype(dtype)
    yield from (noise, small, np.full(count, noise[0]), np.full(count, -1).astype(dtype))
    yield np.concatenate([noise[:1], small[1:]])
    yield np.concatenate([small[:-1], noise[:1]])
    yield np.concatenate([noise[:1], np.full(count - 1, small[0])])


@pytest.mark.parametrize("dtype", ["u1", "i4", "i8"])
def test_any_values_come_back(dtype):
    random = np.random.default_rng(1)
    for count in LENGTHS:
        for values in samples(random, dtype, count):
            data, _ = pack_column(Column("x", dtype), {"x": values}, count)
            assert np.array_equal(unpacked(data, dtype), values), count


@pytest.mark.parametrize("length", [3, 4, 16384])
def test_encodings_and_filling(length):
    rows = {"start": np.array([10**15, 10**15 + 7, 10**15 + 2]), "x": np.array([10**15 + 1, 10**15 + 7, 10**15 - 2])}
    for column, expected, fill in [
        (Column("start", "i8", default=-1, encoding="delta"), [10**15, 7, -5], 0),
        (Column("x", "i8", encoding="since_start"), [1, 0, -4], 0),
        (Column("x", "i8", default=-1), rows["x"].tolist(), -1),
    ]:
        data, blank = pack_column(column, rows, length)
        assert unpacked(data, "i8").tolist() == expected + [fill] * (length - 3)
        assert not blank


@pytest.mark.parametrize("length", [1, 2, 9, 16384])
def test_only_defaults_are_blank(length):
    column = Column("x", "i4", default=-1)
    assert pack_column(column, {"x": np.full(length, -1, "i4")}, length)[1]
    for place in (0, length // 2, length - 1):
        values = np.full(length, -1, "i4")
        values[place] = 0
        assert not pack_column(column, {"x": values}, length)[1]


def test_values_that_are_not_contiguous():
    data, _ = pack_column(Column("x", "i8"), {"x": np.arange(40)[::2]}, 20)
    assert unpacked(data, "i8").tolist() == list(range(0, 40, 2))
