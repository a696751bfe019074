"""RCCL and NCCL operations by kind and size."""

from collections import Counter
from typing import ClassVar

import numpy as np

from hpcprof.reduce import bandwidth, names
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.store.codec import Columns
from hpcprof.store.schema import Role

Key = tuple[str, int, int, str]  # call, size class, members, and what is counted


class DeviceCollectiveScan(Scan[Key, int]):
    reads: ClassVar = {"rccl_api": ("name", "role", "bytes", "comm_size")}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._sums: Counter[Key] = Counter()

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        moves = rows["role"] != Role.NONE
        sizes = rows["bytes"][moves]
        keys = np.stack([rows["name"][moves], bandwidth.size_class(sizes), rows["comm_size"][moves]], axis=1)
        distinct, index = np.unique(keys, axis=0, return_inverse=True)
        for number, (name, size, members) in enumerate(distinct.tolist()):
            alike = sizes[index.reshape(-1) == number]
            self._sums[self.rank.reader.names[name], size, members, "calls"] += len(alike)
            self._sums[self.rank.reader.names[name], size, members, "bytes"] += int(alike.sum())

    def summary(self) -> dict[Key, int]:
        return self._sums


def describe(results: Results, report: Report) -> None:
    sums = results.summaries.of(DeviceCollectiveScan)
    entries = []
    for call, size, members in {key[:3] for key in sums}:
        timed = results.matching.transfers.get((names.operation_id(call), size, members))
        moved = bandwidth.bus_bytes(call, members, timed.bytes) if timed else None
        entries.append(
            {
                "call": call,
                "up_to_bytes": 1 << size,
                "members": members,
                "calls": sums[call, size, members, "calls"],
                "bytes": sums[call, size, members, "bytes"],
                "timed": timed.count if timed else 0,
                "transfer_ns": timed.ns if timed else 0,
                "bus_bytes_per_second": moved * 10**9 // timed.ns if timed and moved and timed.ns else None,
            }
        )
    order = ("call", "up_to_bytes", "members")
    report["device_collectives"] = sorted(
        entries, key=lambda entry: (-entry["transfer_ns"], -entry["bytes"], *(entry[key] for key in order))
    )
