"""The merge's hot loops, as src_cpp/loops describes them. The matrices are of int64, with rows as in chains.hpp."""

from collections.abc import Sequence

from hpcprof.store.codec import Array

class OwnedTimes:
    def __init__(self, owners: Array, times: Array, /) -> None: ...
    def rows(self) -> Array: ...
    def after(self, owners: Array, times: Array, /) -> Array: ...
    def latest(self, owners: Array, times: Array, otherwise: int, /) -> Array: ...

class RowPacker:
    """It takes and gives rows as arrays of bytes."""

    def __init__(self, sizes: Sequence[int], /) -> None: ...
    def pack(self, batches: Sequence[Array], partitions: Array, /) -> tuple[Array, Array]:
        """Where the run of each partition from 0 begins, and the last ends; and those runs."""

    def unpack(self, runs: Array, field: int, value: int, /) -> Array: ...

def order_by_owner(owners: Array, /) -> tuple[Array, Array]:
    """The rows in order, and where each owner's begin and the last one's end."""

def replay(steps: Array, ranks: Array) -> None:
    """Updates the gains in `ranks`."""

def unite(pieces: Sequence[tuple[Array, Array]], /) -> tuple[Array, Array]: ...
def weigh(relays: Array, shares: Array, positions: int, ranks: int, /) -> Array: ...
