"""Waits of every kind, the host's for its device among them, by call site and region."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import EARLIEST, LATEST, combine, rows_by_value
from hpcprof.reduce.completions import join, select
from hpcprof.reduce.matching import WaitKind
from hpcprof.reduce.region_labels import NO_REGION
from hpcprof.reduce.region_scan import RegionScan
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.sites import Site, SiteIds, name_sites
from hpcprof.reduce.wait_places import Place, Waited, add_places, sum_places
from hpcprof.store.codec import Columns
from hpcprof.store.schema import TABLES

MOST_SITES = 25  # of each kind


@dataclass
class HostWaits:
    places: dict[Place, Waited]
    calls: dict[int, str]
    sites: dict[int, Site]

    def __add__(self, other: "HostWaits") -> "HostWaits":
        add_places(self.places, other.places)
        return HostWaits(self.places, self.calls | other.calls, self.sites | other.sites)


class HostWaitScan(Scan[None, HostWaits]):
    reads: ClassVar = {name: ("name", "pid", "tid", "site", "waits") for name in TABLES if TABLES[name].has("waits")}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._sites = SiteIds(rank.reader)
        self._found = HostWaits({}, {}, self._sites.sites)
        self._held: Columns = {}
        self._covered: dict[int, int] = {}  # by thread: until when

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        wanted = {name: rows[name] for name in ("start", "end", *self.reads[table])}
        self._held = join(self._held, select(wanted, rows["waits"] != 0))
        self._settle(watermark)

    def summary(self) -> dict[None, HostWaits]:
        self._settle(LATEST)
        return {None: self._found}

    def _settle(self, watermark: int) -> None:
        if not self._held or not (rows := select(self._held, self._held["start"] < watermark)):
            return
        self._held = select(self._held, self._held["start"] >= watermark)
        order = np.argsort(combine(rows["start"], -rows["end"]), kind="stable")
        rows = {name: values[order] for name, values in rows.items()}
        length = np.zeros(len(order), np.int64)
        for tid, own in rows_by_value(rows["tid"]):  # a runtime's wait holds its driver's
            covered = np.maximum.accumulate(np.append(self._covered.get(tid, EARLIEST), rows["end"][own]))
            length[own] = rows["end"][own] - np.maximum(rows["start"][own], covered[:-1])
            self._covered[tid] = int(covered[-1])
        if rows := select({**rows, "length": length}, length > 0):
            self._count(rows)

    def _count(self, rows: Columns) -> None:
        zero = np.zeros(len(rows["start"]), np.int64)
        region = zero + NO_REGION
        if self.rank.plan.has_regions:
            region = self.rank.regions.id_at(rows["pid"], rows["tid"], rows["start"])
        call = self.rank.by_name(rows["name"], self._call_id, np.uint32)
        keys = [zero + WaitKind.DEVICE, call, self._sites.of(rows["pid"], rows["site"]), region, zero, zero - 1]
        order = np.argsort(combine(*keys))
        found = sum_places([key[order] for key in keys], rows["start"][order], rows["length"][order])
        add_places(self._found.places, found)

    def _call_id(self, call: str) -> int:
        self._found.calls[names.operation_id(call)] = call
        return names.operation_id(call)


def describe(results: Results, report: Report) -> None:
    places = {place: waited for place, waited in results.waits.places.items() if place.late < 0}
    places |= results.summaries.of(HostWaitScan)[None].places
    ordered = sorted(places.items(), key=lambda item: (-item[1].wait_ns, item[0]))
    kept = {place for kind in WaitKind for place in [place for place, _ in ordered if place.kind == kind][:MOST_SITES]}
    report["waits"]["by_site"] = site_entries(results, (item for item in ordered if item[0] in kept))


def site_entries(results: Results, places: Iterable[tuple[Place, Waited]]) -> list[Report]:
    places = list(places)
    host = results.summaries.of(HostWaitScan)[None]
    calls, sites = results.mailed.operations | host.calls, results.mailed.sites | host.sites
    named = name_sites({sites[place.site] for place, _ in places if place.site})
    return [
        {
            "kind": WaitKind(place.kind).name.lower(),
            "call": calls[place.operation],
            "site": named[sites[place.site]] if place.site else None,
            "region": region_path(results, place.region),
            "members": place.members or None,
            "waits": waited.count,
            "wait_ns": waited.wait_ns,
            "longest_ns": waited.worst[0],
            "at_ns": waited.worst[1],
        }
        for place, waited in places
    ]


def region_path(results: Results, region: int) -> list[str]:
    """The names from the outermost region down."""
    tree = results.summaries.of(RegionScan).get(None)
    path: list[str] = []
    while tree and region in tree.nodes:
        path.insert(0, tree.nodes[region].label.name[:200])
        region = tree.nodes[region].parent
    return path
