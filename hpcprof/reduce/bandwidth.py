"""The bus bandwidth of collectives, as nccl-tests defines it, over the time after the last member arrived."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpcprof.reduce.arrays import Groups, combine, rows_by_value
from hpcprof.reduce.endpoints import Stage
from hpcprof.store.codec import Array
from hpcprof.store.schema import Role

# Bytes over a link, for each byte that a rank names in its call, among n ranks.
_BUS_BYTES: dict[str, Callable[[int], float]] = {
    "allreduce": lambda n: 2 * (n - 1) / n,
    "allgather": lambda n: n - 1,
    "reducescatter": lambda n: n - 1,
    "alltoall": lambda n: n - 1,
    "gather": lambda n: n - 1,
    "scatter": lambda n: n - 1,
    "broadcast": lambda n: 1,
    "bcast": lambda n: 1,
    "reduce": lambda n: 1,
}
# These record all of a rank's blocks, where NCCL's count is that of one.
_MPI_BUS_BYTES: dict[str, Callable[[int], float]] = dict.fromkeys(
    ("MPI_Alltoall", "MPI_Reduce_scatter_block"), lambda n: (n - 1) / n
)


@dataclass(frozen=True)
class Transfers:
    count: int
    bytes: int
    ns: int

    def __add__(self, other: "Transfers") -> "Transfers":
        return Transfers(self.count + other.count, self.bytes + other.bytes, self.ns + other.ns)


TransferKey = tuple[int, int, int]  # operation, size class, members


def size_class(sizes: Array) -> Array:
    """k, for a size above 2 ** (k - 1) and up to 2 ** k."""
    return np.searchsorted(1 << np.arange(63, dtype=np.int64), sizes)


def bus_bytes(call: str, members: int, size: int) -> int | None:
    rule = _MPI_BUS_BYTES.get(call.removesuffix("_c"))
    rule = rule or _BUS_BYTES.get(call.removeprefix("nccl").removeprefix("MPI_").removesuffix("_c").lower())
    return round(rule(members) * size) if rule else None


def measure_transfers(calls: Array, groups: Groups, whole: Array) -> dict[TransferKey, Transfers]:
    """Of the `whole` collectives that had a kernel or a blocking call to themselves on every member."""
    blocking = (calls["stage"] == Stage.BLOCKING) & (calls["role"] != Role.LOOSE) & (calls["bytes"] > 0)
    chosen = np.flatnonzero(whole & ~groups.any(~np.where(calls["tid"] < 0, calls["alone"], blocking)))
    if not len(chosen):
        return {}
    last_start, last_end = (np.maximum.reduceat(calls[side], groups.firsts)[chosen] for side in ("start", "end"))
    first, time = calls.take(groups.firsts[chosen]), last_end - last_start
    keys = first["operation"], size_class(first["bytes"]), first["members"]
    found = {}
    for _, rows in rows_by_value(combine(*keys)):
        operation, size, members = (int(key[rows[0]]) for key in keys)
        found[operation, size, members] = Transfers(len(rows), int(first["bytes"][rows].sum()), int(time[rows].sum()))
    return found
