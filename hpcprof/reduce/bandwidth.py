"""The bus bandwidth of GPU collectives, as nccl-tests defines it, over the time after the last member arrived."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpcprof.reduce.arrays import Groups
from hpcprof.store.codec import Array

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
    rule = _BUS_BYTES.get(call.removeprefix("nccl").lower())
    return round(rule(members) * size) if rule else None


def measure_transfers(calls: Array, groups: Groups, whole: Array) -> dict[TransferKey, Transfers]:
    """Of the `whole` collectives that had a kernel to themselves on every member."""
    chosen = np.flatnonzero(whole & ~groups.any((calls["tid"] >= 0) | ~calls["alone"]))
    if not len(chosen):
        return {}
    last_start, last_end = (np.maximum.reduceat(calls[side], groups.firsts)[chosen] for side in ("start", "end"))
    first = calls[groups.firsts[chosen]]
    keys = np.stack([first["operation"], size_class(first["bytes"]), first["members"]], axis=1)
    distinct, index = np.unique(keys, axis=0, return_inverse=True)
    found = {}
    for number, (operation, size, members) in enumerate(distinct.tolist()):
        rows = index.reshape(-1) == number
        time = int((last_end - last_start)[rows].sum())
        found[operation, size, members] = Transfers(int(rows.sum()), int(first["bytes"][rows].sum()), time)
    return found
