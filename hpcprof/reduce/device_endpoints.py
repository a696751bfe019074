"""Ties each RCCL or NCCL call to its kernel, and mails it to be matched: it arrives when that kernel starts."""

from typing import ClassVar

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import LATEST, Groups, combine, dense, rows_by_value, scatter
from hpcprof.reduce.completions import join, select
from hpcprof.reduce.coverage import Intervals, covered_before, unite
from hpcprof.reduce.endpoints import (
    COLLECTIVES,
    RECEIVES,
    SEND_CALLS,
    SENDS,
    Mailed,
    Mailer,
    Stage,
    is_collective,
)
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.store.codec import Array, Columns, row_count
from hpcprof.store.schema import Role

_MOST_PENDING_CALLS = 1 << 20  # those captured in a graph never get a kernel
_CALL = (
    "pid",
    "tid",
    "correlation",
    "device",
    "name",
    "role",
    "bytes",
    "comm",
    "seq",
    "peer",
    "root",
    "comm_rank",
    "comm_size",
    "site",
)


class DeviceEndpointScan(Scan[None, Mailed]):
    reads: ClassVar = {"rccl_api": _CALL, "kernel_dispatch": ("pid", "collective", "device", "name")}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._mailer = Mailer(rank)
        self._calls: Columns = {}
        self._kernels: Columns = {}
        self._computing: dict[int, Intervals] = {}  # by device

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        if table == "rccl_api":
            rows = {**rows, "one_device": np.ones(row_count(rows), bool)}
            if self.rank.plan.has_regions:
                rows["region"] = self.rank.regions.id_at(rows["pid"], rows["tid"], rows["start"])
            self._calls = join(self._calls, select(rows, (rows["role"] != Role.NONE) & (rows["comm_size"] != 1)))
        elif self.rank.reader.row_count("rccl_api"):
            communicates = self.rank.by_name(rows["name"], names.is_communication_kernel)
            self._kernels = join(self._kernels, select(rows, (rows["collective"] != 0) & communicates))
            for device, own in rows_by_value(rows["device"]):
                own = own[~communicates[own]]
                more = rows["start"][own], np.maximum(rows["start"][own], rows["end"][own])
                self._computing[device] = unite([self._computing.get(device, more), more])
        self._settle(watermark)

    def summary(self) -> dict[None, Mailed]:
        self._settle(LATEST)
        self._give_up(row_count(self._calls))
        return {None: self._mailer.finish()}

    def _settle(self, watermark: int) -> None:
        """A kernel starts after all the calls of its group have, so by the watermark those have been read."""
        if self._kernels:
            # What ran beside a kernel is known only once it has ended.
            watermark = int(self._kernels["start"][self._kernels["end"] >= watermark].min(initial=watermark))
            ready = self._kernels["start"] < watermark
            kernels, self._kernels = select(self._kernels, ready), select(self._kernels, ~ready)
            if kernels and self._calls:
                self._tie({**kernels, "hidden": self._hidden(kernels)})
        for device, (starts, ends) in self._computing.items():
            self._computing[device] = starts[ends > watermark], ends[ends > watermark]
        self._give_up(row_count(self._calls) - _MOST_PENDING_CALLS)

    def _hidden(self, kernels: Columns) -> Array:
        hidden = np.zeros(row_count(kernels), np.int64)
        for device, rows in rows_by_value(kernels["device"]):
            before, after = (covered_before(self._computing[device], kernels[side][rows]) for side in ("start", "end"))
            hidden[rows] = np.maximum(after - before, 0)
        return hidden

    def _give_up(self, count: int) -> None:
        if count > 0:
            self._mailer.mailed.unmatched["without_kernel"] += count
            self._calls = select(self._calls, np.arange(row_count(self._calls)) >= count)

    def _tie(self, kernels: Columns) -> None:
        calls = self._calls
        group = dense(combine(calls["pid"], calls["correlation"]))
        some_device = np.empty(len(group), np.int32)
        some_device[group] = calls["device"]
        calls["one_device"] &= np.bincount(group, calls["device"] != some_device[group])[group] == 0
        kernel = _first_kernel(calls, kernels)
        tied, self._calls = select({**calls, "kernel": kernel}, kernel >= 0), select(calls, kernel < 0)
        if not tied:
            return
        order = np.argsort(tied["kernel"], kind="stable")
        tied = {name: values[order] for name, values in tied.items()}
        sharing = Groups(tied["kernel"])
        # Each communicator has a kernel of its own, and nothing says which is whose.
        mixed = sharing.any(tied["comm"] != tied["comm"][sharing.firsts[sharing.of_row]])[sharing.of_row]
        unknown = (tied["comm"] == 0) | (tied["seq"] < 0) | (tied["comm_rank"] < 0)
        self._mailer.mailed.unmatched["without_kernel"] += int((mixed & ~unknown).sum())
        self._mailer.mailed.unmatched["unidentified_device_operation"] += int(unknown.sum())
        start, end, device = (kernels[name][tied["kernel"]] for name in ("start", "end", "device"))
        tied |= {"start": start, "end": end, "posted": start, "alone": sharing.sizes[sharing.of_row] == 1}
        tied["hidden"] = kernels["hidden"][tied["kernel"]]
        # No thread has a negative id, so these waits stay apart from the host's, and from another device's.
        tied |= {"tid": -1 - np.maximum(device, 0), "rank": np.full(len(start), self.rank.number)}
        self._mail(tied, ~mixed & ~unknown)

    def _mail(self, rows: Columns, usable: Array) -> None:
        never = np.zeros(len(usable), bool)
        rows = {**rows, "request": rows["seq"], "cancelled": never, "freed": never, "lone": never, "setup": never}
        if sends := select(rows, usable & (rows["role"] == Role.SEND)):
            sends["channel"] = scatter(sends["comm"], sends["comm_rank"], sends["peer"])
            self._mailer.send(SENDS, sends)
            self._mailer.send_waiters(SEND_CALLS, sends)
        if receives := select(rows, usable & (rows["role"] == Role.RECEIVE)):
            receives["channel"] = scatter(receives["comm"], receives["peer"], receives["comm_rank"])
            self._mailer.send_waiters(RECEIVES, receives)
        if found := select(rows, usable & is_collective(rows["role"])):
            found |= {"place": found["comm_rank"], "members": found["comm_size"]}
            found |= {
                "is_root": found["root"] == found["comm_rank"],
                "stage": np.full(row_count(found), Stage.BLOCKING),
            }
            self._mailer.send_waiters(COLLECTIVES, found)


def _first_kernel(calls: Columns, kernels: Columns) -> Array:
    """For each call, the first kernel that its group launched on its device, or -1.

    A group on one device takes any, so the library and the probe need not number devices alike.
    """
    count = row_count(calls)
    found = np.full(count, -1)
    group = [np.concatenate([calls[a], kernels[b]]) for a, b in (("pid", "pid"), ("correlation", "collective"))]
    for by_device in (True, False):
        key = combine(*group, *([np.concatenate([calls["device"], kernels["device"]])] if by_device else []))
        order = np.argsort(combine(key[count:], kernels["start"]))
        candidate = order[np.minimum(np.searchsorted(key[count:][order], key[:count]), len(order) - 1)]
        hit = (key[count:][candidate] == key[:count]) & (calls["one_device"] != by_device)
        found[hit] = candidate[hit]
    return found
