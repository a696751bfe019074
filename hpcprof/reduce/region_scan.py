"""Charges one rank's device work and calls to its regions."""

import heapq
from dataclasses import dataclass, field
from operator import add
from typing import ClassVar

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import EARLIEST, LATEST, rows_by_value
from hpcprof.reduce.launch_sites import UNKNOWN, Launches
from hpcprof.reduce.region_labels import Label
from hpcprof.reduce.region_pruning import CHARGES
from hpcprof.reduce.regions import lanes
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.spread import Spread
from hpcprof.store.codec import Array, Columns
from hpcprof.store.schema import TABLES

MOST_MERGED = 1 << 16  # paths, and names, over all ranks

_DEVICE_APIS = [name for name, table in TABLES.items() if any(column.name == "waits" for column in table.columns)]
_WORK = {"kernel_dispatch": ("kernels", "kernel_ns"), "memory_copy": ("copies", "copy_ns")}


@dataclass(slots=True)
class Times:
    count: int
    unfinished: int
    summed_ns: int
    inclusive: Spread
    exclusive: Spread

    def __add__(self, other: "Times") -> "Times":
        return Times(
            self.count + other.count,
            self.unfinished + other.unfinished,
            self.summed_ns + other.summed_ns,
            self.inclusive + other.inclusive,
            self.exclusive + other.exclusive,
        )


@dataclass(slots=True)
class Node:
    parent: int
    label: Label
    depth: int
    times: Times
    charges: list[int]  # CHARGES, with those of the regions inside it
    device: Spread
    useful: Spread

    def __add__(self, other: "Node") -> "Node":
        charges = list(map(add, self.charges, other.charges))
        spreads = self.device + other.device, self.useful + other.useful
        return Node(self.parent, self.label, self.depth, self.times + other.times, charges, *spreads)


@dataclass
class Tree:
    """The regions of any number of ranks."""

    ranks: int
    outside: Array  # CHARGES
    unplaced: Array
    nodes: dict[int, Node] = field(default_factory=dict)  # by id
    names: dict[Label, Times] = field(default_factory=dict)
    channels: set[str] = field(default_factory=set)
    cut: bool = False  # some paths or names were forgotten

    def __add__(self, other: "Tree") -> "Tree":
        """Reuses this one's tables. Ranks are always added in the same order, so the same entries are forgotten."""
        for key, node in other.nodes.items():
            self.nodes[key] = self.nodes[key] + node if key in self.nodes else node
        for label, times in other.names.items():
            self.names[label] = self.names[label] + times if label in self.names else times
        nodes, names = self.nodes, self.names
        cut = max(len(nodes), len(names)) > MOST_MERGED
        if cut:  # a parent is never shorter than its child, so it stays if that does
            longest = heapq.nlargest(
                MOST_MERGED // 2, nodes, lambda key: (nodes[key].times.inclusive.total, -nodes[key].depth, key)
            )
            nodes = {key: nodes[key] for key in longest}
            named = heapq.nlargest(MOST_MERGED // 2, names, lambda label: (names[label].inclusive.total, label))
            names = {label: names[label] for label in named}
        sums = (self.outside + other.outside, self.unplaced + other.unplaced)
        channels = self.channels | other.channels
        if len(channels) > MOST_MERGED:
            channels = set(heapq.nsmallest(MOST_MERGED // 2, channels))
        return Tree(self.ranks + other.ranks, *sums, nodes, names, channels, cut or self.cut or other.cut)


def _outside_mpi(times: Times, charges: list[int]) -> int:
    """Of one rank. Where threads are in a region at once, MPI gets the share that it has of their summed time."""
    inclusive, in_mpi = times.inclusive.total, charges[CHARGES.index("mpi_ns")]
    return max(0, inclusive - in_mpi * inclusive // max(times.summed_ns, 1))


class _Outermost:
    """Cuts from each call the time that an earlier one on its thread covers: a runtime's wait holds its driver's."""

    def __init__(self) -> None:
        self._pending: list[Columns] = []
        self._covered: dict[int, int] = {}  # by thread: until when
        self._settled = EARLIEST

    def add(self, rows: Columns, chosen: Array) -> None:
        self._pending.append({name: rows[name][chosen] for name in ("start", "end", "pid", "tid")})

    def take(self, watermark: int) -> Columns:
        """The calls that start before `watermark`, with `own_start`. Empty if there is nothing new."""
        if watermark <= self._settled or not self._pending:
            return {}
        self._settled = watermark if watermark < LATEST else EARLIEST
        rows = {name: np.concatenate([part[name] for part in self._pending]) for name in self._pending[0]}
        order = np.argsort(rows["start"], kind="stable")
        ready, later = np.split(order, [np.searchsorted(rows["start"][order], watermark)])
        self._pending = [{name: values[later] for name, values in rows.items()}] if len(later) else []
        rows = {name: values[ready] for name, values in rows.items()}
        rows["own_start"] = rows["start"].copy()
        for lane, calls in rows_by_value(lanes(rows["pid"], rows["tid"])):
            covered = np.maximum.accumulate(np.append(self._covered.get(lane, EARLIEST), rows["end"][calls]))
            rows["own_start"][calls] = np.maximum(rows["start"][calls], covered[:-1])
            self._covered[lane] = int(covered[-1])
        self._covered = {lane: until for lane, until in self._covered.items() if until > watermark}
        return rows


class RegionScan(Scan[None, Tree]):
    reads: ClassVar = {
        "kernel_dispatch": ("pid", "correlation", "collective", "name"),
        "memory_copy": ("pid", "correlation"),
        "mpi_api": ("pid", "tid"),
        **dict.fromkeys(_DEVICE_APIS, ("pid", "tid", "waits")),
    }

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        # By node, without the regions inside it. The extra place, at UNKNOWN, is for work whose call is missing.
        self._charges = {name: np.zeros(len(rank.regions.ids) + 1, np.int64) for name in CHARGES}
        self._compute = np.zeros(len(rank.regions.ids) + 1, np.int64)
        self._device_waits = _Outermost()

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        if table in _WORK:
            nodes, lengths = self.rank.shared(Launches).nodes(rows), np.maximum(rows["end"] - rows["start"], 0)
            self._charge(_WORK[table], nodes, lengths)
            if table == "kernel_dispatch":
                computes = ~self.rank.by_name(rows["name"], names.is_communication_kernel)
                np.add.at(self._compute, nodes[computes], lengths[computes])
        elif table == "mpi_api":
            nodes = self.rank.regions.node_at(rows["pid"], rows["tid"], rows["start"])
            self._charge(("mpi_calls", "mpi_ns"), nodes, np.maximum(rows["end"] - rows["start"], 0))
        else:
            self._device_waits.add(rows, rows["waits"] != 0)
            self._charge_device_waits(watermark)

    def summary(self) -> dict[None, Tree]:
        self._charge_device_waits(LATEST)
        regions = self.rank.regions
        charges = np.stack([self._charges[name] for name in CHARGES], axis=1)
        outside, parents, ids = charges[0].copy(), regions.nodes["parent"].tolist(), regions.ids.tolist()
        for node in range(len(ids) - 1, 0, -1):
            charges[parents[node]] += charges[node]
            self._compute[parents[node]] += self._compute[node]
        on_gpu = self._compute.any()
        tree = Tree(int(len(ids) > 1), outside, charges[UNKNOWN], channels=regions.channels)
        device = (charges[:, CHARGES.index("kernel_ns")] + charges[:, CHARGES.index("copy_ns")]).tolist()
        depths = [-1]
        for node, times in enumerate(self._times(regions.nodes)[1:], 1):
            depths.append(depths[parents[node]] + 1)
            label, spread = regions.labels[regions.nodes["label"][node]], Spread.of(self.rank.number, device[node])
            own = charges[node].tolist()
            useful = Spread.of(self.rank.number, int(self._compute[node]) if on_gpu else _outside_mpi(times, own))
            tree.nodes[ids[node]] = Node(ids[parents[node]], label, depths[node], times, own, spread, useful)
        named = zip(regions.labels, self._times(regions.names), strict=False)
        tree.names = {label: times for label, times in named if times.count}
        return {None: tree}

    def _charge(self, keys: tuple[str, str], nodes: Array, lengths: Array) -> None:
        np.add.at(self._charges[keys[0]], nodes, 1)
        np.add.at(self._charges[keys[1]], nodes, lengths)

    def _charge_device_waits(self, watermark: int) -> None:
        if rows := self._device_waits.take(watermark):
            nodes = self.rank.regions.node_at(rows["pid"], rows["tid"], rows["start"])
            lengths = np.maximum(rows["end"] - rows["own_start"], 0)
            np.add.at(self._charges["device_wait_ns"], nodes, lengths)

    def _times(self, sums: Columns) -> list[Times]:
        rank = self.rank.number
        columns = (sums[name].tolist() for name in ("count", "unfinished", "summed", "inclusive", "exclusive"))
        return [
            Times(count, unfinished, summed, Spread.of(rank, inclusive), Spread.of(rank, exclusive))
            for count, unfinished, summed, inclusive, exclusive in zip(*columns, strict=True)
        ]
