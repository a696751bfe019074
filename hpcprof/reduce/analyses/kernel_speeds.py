"""Compares devices: the time that each takes for the same kernel at the same size, and its clock while it works."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import median_low
from typing import ClassVar

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import Groups, combine, rows_by_value
from hpcprof.reduce.idle_gaps import covered, united
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.store.codec import Array, Columns

_MOST_SHAPES = 4096  # counted on one device
_COMPARED_SHAPES = 32  # those with most time
_LEAST_LAUNCHES = 5
_LEAST_RATIO = 1.2
_LEAST_SHARE = 0.05  # of the device's span
_MOST_DEVICES = 8

Place = tuple[int, int]  # rank and device


@dataclass
class Shape:
    """The launches of one kernel at one size. The longest stands apart, as it may have loaded or compiled the code."""

    count: int = 0
    total_ns: int = 0
    longest: tuple[int, int] = (0, 0)  # length and start

    @property
    def mean_ns(self) -> int:
        return (self.total_ns - self.longest[0]) // (self.count - 1)


@dataclass
class _Device:
    number: int
    times: Array  # of its clock's samples
    clocks: Array
    busy: Array  # whether a kernel ran at each
    shapes: dict[tuple[int, int], Shape] = field(default_factory=dict)  # by name and work-items


class KernelSpeedScan(Scan[Place, tuple[dict[tuple[str, int], Shape], Report | None]]):
    reads: ClassVar = {"kernel_dispatch": ("name", "pid", "device", "grid_x", "grid_y", "grid_z")}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._devices: dict[str, _Device] = {}
        self._bus_ids: dict[tuple[int, int], str] = {}
        if rank.reader.row_count("kernel_dispatch"):
            rows = rank.reader.read("devices", ["pid", "device", "bus_id"])
            owners = zip(rows["pid"].tolist(), rows["device"].tolist(), strict=True)
            self._bus_ids = dict(zip(owners, rank.reader.names[rows["bus_id"]], strict=True))

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        computes = ~self.rank.by_name(rows["name"], names.is_communication_kernel)
        items = (rows["grid_x"] * np.maximum(rows["grid_y"], 1) * np.maximum(rows["grid_z"], 1)).astype(np.int64)
        for _, own in rows_by_value(combine(rows["pid"], rows["device"])):
            device = self._device(int(rows["pid"][own[0]]), int(rows["device"][own[0]]))
            if len(device.times):
                device.busy |= covered(united(rows, own), device.times, device.times + 1) > 0
            if not len(own := own[computes[own]]):
                continue
            own = own[np.argsort(combine(rows["name"][own], items[own]), kind="stable")]
            groups, length = Groups(rows["name"][own], items[own]), (rows["end"] - rows["start"])[own]
            longest = groups.greatest(length)
            found = (rows["name"][own[longest]], items[own[longest]], groups.sizes)
            times = (np.add.reduceat(length, groups.firsts), length[longest], rows["start"][own[longest]])
            for name, size, count, total, most, at in np.stack([*found, *times], axis=1).tolist():
                if (name, size) in device.shapes or len(device.shapes) < _MOST_SHAPES:
                    shape = device.shapes.setdefault((name, size), Shape())
                    shape.count += count
                    shape.total_ns += total
                    shape.longest = max(shape.longest, (most, at))

    def _device(self, pid: int, number: int) -> _Device:
        bus_id = self._bus_ids.get((pid, number), "")
        if (key := bus_id or str(number)) not in self._devices:
            samples = self.rank.reader.read("device_samples", ["time", "bus_id", "clock_mhz"])
            own = (self.rank.reader.names[samples["bus_id"]] == bus_id) & (samples["clock_mhz"] > 0)
            times = self.rank.clock.to_common(samples["time"][own])
            self._devices[key] = _Device(number, times, samples["clock_mhz"][own], np.zeros(len(times), bool))
        return self._devices[key]

    def summary(self) -> dict[Place, tuple[dict[tuple[str, int], Shape], Report | None]]:
        found = {}
        for device in self._devices.values():
            repeated = [item for item in device.shapes.items() if item[1].count >= _LEAST_LAUNCHES]
            costliest = sorted(repeated, key=lambda item: -item[1].total_ns)[:_COMPARED_SHAPES]
            shapes = {(self.rank.reader.names[name], size): shape for (name, size), shape in costliest}
            clocks = device.clocks[device.busy].tolist()
            clock = {"samples": len(clocks), "median": median_low(clocks), "max": max(clocks)} if clocks else None
            found[self.rank.number, device.number] = shapes, clock
        return found


def describe(results: Results, report: Report) -> None:
    by_place = results.summaries.of(KernelSpeedScan)
    alike: dict[tuple[str, int], list[tuple[Shape, int]]] = defaultdict(list)
    for index, device in enumerate(report["devices"]):
        shapes, device["busy_clock_mhz"] = by_place.get((device["rank"], device["device"]), ({}, None))
        if not device["shared_with"]:  # there, a kernel's time holds other ranks' turns
            for key, shape in shapes.items():
                alike[key].append((shape, index))
    slower = defaultdict(list)
    for (name, _), runs in alike.items():
        usual = median_low(shape.mean_ns for shape, _ in runs)
        for shape, index in runs:
            if shape.mean_ns > _LEAST_RATIO * usual:
                excess = (shape.mean_ns - usual) * shape.count
                slower[index].append((excess, name, shape.count, shape.mean_ns, usual, shape.longest[1]))
    entries = []
    for index, kernels in sorted(slower.items()):
        device, excess = report["devices"][index], sum(kernel[0] for kernel in kernels)
        if excess >= _LEAST_SHARE * device["span_ns"]:
            worst = dict(zip(("kernel", "count", "mean_ns", "usual_ns", "at_ns"), max(kernels)[1:], strict=True))
            place = {key: device[key] for key in ("rank", "host", "device", "bus_id")}
            entries.append({**place, "excess_ns": excess, "kernels": len({kernel[1] for kernel in kernels}), **worst})
    report["slow_devices"] = sorted(entries, key=lambda entry: -entry["excess_ns"])[:_MOST_DEVICES]
