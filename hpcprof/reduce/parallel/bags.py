"""Mail on a node's disk. Each sending process appends to a bag: a file without a name, which no kill leaves behind.

A bag is a row of bundles. A bundle has rows of one topic: a header, where each partition begins, and the packed rows.
"""

import os
import struct
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcprof._loops import RowPacker
from hpcprof.reduce.exchange import Topic, no_scratch
from hpcprof.store.codec import Array

_BUFFER_BYTES = 32 << 20
_HEADER = struct.Struct("32s5q")
_OFFSET = struct.Struct("q")

Fetch = Callable[[Topic, range, int | None], Array]


class _Bundle(NamedTuple):
    descriptor: int
    table_at: int
    partitions: range
    ranks: range


class Bags:
    """Those of one process and the children that it forks later. Any of them reads all, and writes to its own."""

    def __init__(self, count: int, scratch: Path | None) -> None:
        self._folder = scratch or "the temporary folder"
        try:
            self._folder = scratch or tempfile.gettempdir()
            self._files = [tempfile.TemporaryFile(buffering=0, dir=scratch) for _ in range(count)]  # noqa: SIM115
        except OSError as error:
            raise no_scratch(self._folder, error) from error
        self._listed = [0] * count  # how far each has been read into `_bundles`
        self._bundles: dict[str, list[_Bundle]] = defaultdict(list)

    def close(self) -> None:
        for file in self._files:
            file.close()

    def append(self, bag: int, topic: Topic, batches: list[tuple[Array, Array]]) -> None:
        """`batches` holds pairs of partitions and rows."""
        partitions = np.concatenate([partitions for partitions, _ in batches])
        first = int(partitions.min())
        parts = [np.ascontiguousarray(rows).view(np.uint8) for _, rows in batches]
        table, runs = _packer(topic.dtype).pack(parts, partitions - first)
        has_ranks = "rank" in (topic.dtype.names or ())
        ranks = np.concatenate([rows["rank"] for _, rows in batches]) if has_ranks else np.zeros(1, np.int32)
        sizes = (table.nbytes + runs.nbytes, first, first + len(table) - 1, ranks.min(), ranks.max() + 1)
        try:
            for data in (_HEADER.pack(topic.name.encode(), *sizes) + table.tobytes(), runs.data):
                left = memoryview(data)
                while left:
                    left = left[self._files[bag].write(left) :]
        except OSError as error:
            raise no_scratch(self._folder, error) from error

    def read(self, topic: Topic, partitions: range, rank: int | None) -> Array:
        """Packed rows. With `rank`, those of other ranks may be among them."""
        self._list_new()
        places = []
        for descriptor, table_at, held, ranks in self._bundles[topic.name]:
            first, stop = max(partitions.start, held.start), min(partitions.stop, held.stop)
            if first < stop and (rank is None or rank in ranks):
                entries = (stop - first + 1) * _OFFSET.size
                table = memoryview(os.pread(descriptor, entries, table_at + (first - held.start) * _OFFSET.size))
                begin, end = table.cast("q")[:: stop - first]
                places.append((descriptor, table_at + (len(held) + 1) * _OFFSET.size + begin, end - begin))
        data = np.empty(sum(length for _, _, length in places), np.uint8)
        left = data.data
        for descriptor, offset, length in places:
            if os.preadv(descriptor, [left[:length]], offset) != length:
                raise OSError(f"{self._folder}: a temporary file was cut short")
            left = left[length:]
        return data

    def _list_new(self) -> None:
        """A bundle that another process is still writing is of a topic that nobody asks for yet."""
        for bag, file in enumerate(self._files):
            descriptor = file.fileno()
            size = os.fstat(descriptor).st_size
            while (table_at := self._listed[bag] + _HEADER.size) <= size:
                name, length, *ends = _HEADER.unpack(os.pread(descriptor, _HEADER.size, self._listed[bag]))
                if table_at + length > size:
                    break
                bundle = _Bundle(descriptor, table_at, range(*ends[:2]), range(*ends[2:]))
                self._bundles[name.rstrip(b"\0").decode()].append(bundle)
                self._listed[bag] = table_at + length


class BagMail:
    """One process's end. `fetch` does what `Bags.read` does, for all the bags that there are."""

    def __init__(self, bags: Bags, own: int, fetch: Fetch | None = None) -> None:
        self._bags, self._own = bags, own
        self._fetch = fetch or bags.read
        self._buffered: dict[Topic, list[tuple[Array, Array]]] = defaultdict(list)
        self._buffered_bytes: dict[Topic, int] = defaultdict(int)

    def send(self, topic: Topic, partitions: Array, rows: Array) -> None:
        if len(rows):
            self._buffered[topic].append((partitions, rows))
            self._buffered_bytes[topic] += rows.nbytes
        while sum(self._buffered_bytes.values()) > _BUFFER_BYTES:
            self._write(max(self._buffered_bytes, key=self._buffered_bytes.__getitem__))

    def receive(self, topic: Topic, partitions: range, rank: int | None = None) -> Array:
        field = -1 if rank is None else (topic.dtype.names or ()).index("rank")
        return _packer(topic.dtype).unpack(self._fetch(topic, partitions, rank), field, rank or 0).view(topic.dtype)

    def flush(self) -> None:
        for topic in list(self._buffered):
            self._write(topic)

    def _write(self, topic: Topic) -> None:
        del self._buffered_bytes[topic]
        self._bags.append(self._own, topic, self._buffered.pop(topic))


@cache
def _packer(dtype: np.dtype[np.void]) -> RowPacker:
    return RowPacker([dtype[name].itemsize for name in dtype.names or ()])
