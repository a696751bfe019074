"""How busy each rank kept its devices: all of them together, and each by itself."""

from collections import defaultdict
from typing import ClassVar

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import EARLIEST, LATEST
from hpcprof.reduce.coverage import Coverage, Intervals
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.spread import Spread
from hpcprof.store.codec import Array, Columns

_MEASURES = {
    "span": "first start to last end",
    "idle": "idle",
    "compute": "compute kernels",
    "comm": "communication kernels",
    "comm_wait": "of that, waiting for peers",
    "overlap": "both kinds at once",
}
_SENSORS = ("clock_mhz", "power_mw", "temperature_c")


class _Activity:
    def __init__(self, pauses: Intervals) -> None:
        work = ["compute", "comm", "copy"]
        self.coverage = Coverage([["compute"], ["comm"], ["compute", "comm"], work, [*work, "paused"]])
        self.coverage.add("paused", *pauses)
        self._pauses = pauses
        self._first, self._last = LATEST, EARLIEST

    def add(self, layer: str, start: Array, end: Array) -> None:
        if len(start):
            self._first = min(self._first, int(start.min()))
            self._last = max(self._last, int(end.max()), int(start.max()))
            self.coverage.add(layer, start, end)

    def measures(self) -> dict[str, int]:
        """What a device did while nothing was recorded is not known, so that time is in neither span nor idle."""
        compute, comm, kernels, busy, busy_or_paused = self.coverage.lengths()
        starts, ends = self._pauses
        paused_outside = (ends - starts).sum() - np.diff(np.clip([starts, ends], self._first, self._last), axis=0).sum()
        span = self._last - self._first - (busy_or_paused - busy - int(paused_outside))
        overlap = compute + comm - kernels
        return {"span_ns": span, "idle_ns": span - busy, "compute_ns": compute, "comm_ns": comm, "overlap_ns": overlap}


class GpuScan(Scan[int, tuple[Report, list[Report]]]):
    reads: ClassVar = {"kernel_dispatch": ("name", "pid", "device"), "memory_copy": ("pid", "device")}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._all = _Activity(rank.pauses)
        self._each: dict[str, tuple[Report, _Activity]] = {}
        rows = rank.reader.read("devices", ["pid", "device", "name", "bus_id"])
        self._described = {
            (pid, device): {"name": rank.reader.names[name], "bus_id": rank.reader.names[bus_id]}
            for pid, device, name, bus_id in zip(*(values.tolist() for values in rows.values()), strict=True)
        }

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        if table == "memory_copy":
            layers = {"copy": np.ones(len(rows["start"]), bool)}
        else:
            comm = self.rank.by_name(rows["name"], names.is_communication_kernel)
            layers = {"comm": comm, "compute": ~comm}
        owner = rows["pid"].astype(np.int64) << 32 | rows["device"].view(np.uint32)
        _, firsts = np.unique(owner, return_index=True)
        for first in firsts.tolist():
            activity = self._device(int(rows["pid"][first]), int(rows["device"][first]))
            for layer, chosen in layers.items():
                chosen = chosen & (owner == owner[first])
                for target in (self._all, activity):
                    target.add(layer, rows["start"][chosen], rows["end"][chosen])
        for activity in (self._all, *(activity for _, activity in self._each.values())):
            activity.coverage.settle(watermark)

    def summary(self) -> dict[int, tuple[Report, list[Report]]]:
        if not self._each:
            return {}
        samples = self.rank.reader.read("device_samples", ["bus_id", *_SENSORS])
        bus_ids = self.rank.reader.names[samples["bus_id"]]
        devices = [
            {
                "rank": self.rank.number,
                "host": self.rank.file.info.host,
                **identity,
                **activity.measures(),
                **{name: _sensor(samples[name][bus_ids == identity["bus_id"]]) for name in _SENSORS},
            }
            for identity, activity in self._each.values()
            if identity["device"] >= 0
        ]
        return {self.rank.number: (self._all.measures(), sorted(devices, key=lambda entry: entry["device"]))}

    def _device(self, pid: int, device: int) -> _Activity:
        """A rank's processes may number the same device differently, but agree on its bus id."""
        identity = {"device": device, **self._described.get((pid, device), {"name": "", "bus_id": ""})}
        key = str(identity["bus_id"] or device)
        if key not in self._each:
            self._each[key] = identity, _Activity(self.rank.pauses)
        return self._each[key][1]


def _sensor(values: Array) -> Report | None:
    values = values[values >= 0]
    return {"min": int(values.min()), "mean": int(values.mean()), "max": int(values.max())} if len(values) else None


def describe(results: Results, report: Report) -> None:
    by_rank = results.summaries.of(GpuScan)
    for rank in report["ranks"]:
        number = rank["rank"]
        rank["gpu"] = by_rank[number][0] if number in by_rank else None
        rank["gpu_comm_wait_ns"] = int(results.waits.device_waited_ns[number])
    used = [
        (rank["rank"], {**rank["gpu"], "comm_wait_ns": rank["gpu_comm_wait_ns"]})
        for rank in report["ranks"]
        if rank["gpu"]
    ]
    report["gpu"] = [
        {"part": part, "label": label, **Spread.over((rank, times[f"{part}_ns"]) for rank, times in used).describe()}
        for part, label in _MEASURES.items()
        if used
    ]
    report["devices"] = [device for number in sorted(by_rank) for device in by_rank[number][1]]
    users = defaultdict(list)
    for device in report["devices"]:
        users[device["host"], device["bus_id"]].append(device["rank"])
    for device in report["devices"]:
        sharers = users[device["host"], device["bus_id"]] if device["host"] and device["bus_id"] else []
        device["shared_with"] = [rank for rank in sharers if rank != device["rank"]]
