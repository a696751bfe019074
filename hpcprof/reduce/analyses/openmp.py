"""OpenMP's parallel regions by call site: their time, and how much of it their threads spent waiting."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hpcprof.reduce.coverage import Coverage
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.sites import Modules, Site, name_sites
from hpcprof.reduce.spread import Spread
from hpcprof.store.codec import Columns
from hpcprof.store.schema import OpenmpKind

MOST_REGIONS = 100


@dataclass(slots=True)
class Regions:
    count: int
    threads: int  # of the largest team
    thread_ns: int  # this and the wait are summed over threads, for the instances that finished
    wait_ns: int
    time: Spread

    def __add__(self, other: "Regions") -> "Regions":
        return Regions(
            self.count + other.count,
            max(self.threads, other.threads),
            self.thread_ns + other.thread_ns,
            self.wait_ns + other.wait_ns,
            self.time + other.time,
        )

    def describe(self) -> Report:
        waits = {"thread_ns": self.thread_ns, "wait_ns": self.wait_ns}
        return {"count": self.count, "threads": self.threads, **self.time.describe(), **waits}


class OpenmpScan(Scan[Site | None, Regions]):
    """The key None stands for all regions together."""

    reads: ClassVar = {"openmp": ("pid", "unfinished", "site", "kind", "depth", "threads", "wait_ppm")}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._coverage = Coverage([["paused"], ["paused", "regions"]])
        self._coverage.add("paused", *rank.pauses)
        self._sums: dict[tuple[int, int], list[int]] = {}  # by pid and address
        self._counted_twice_ns = 0

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        regions = rows["kind"] == OpenmpKind.REGION
        rows = {name: values[regions] for name, values in rows.items()}
        self._coverage.add("regions", rows["start"], rows["end"])
        self._coverage.settle(watermark)
        length = np.maximum(rows["end"] - rows["start"], 0)
        finished = np.where(rows["unfinished"], 0, length)
        thread_ns = finished * rows["threads"].astype(np.int64)
        wait_ns = np.rint(thread_ns * (rows["wait_ppm"] / 1e6)).astype(np.int64)
        # The thread that opens a nested region is in the outer team too.
        self._counted_twice_ns += int(finished[rows["depth"] > 0].sum())
        for pid in np.unique(rows["pid"]).tolist():
            own = rows["pid"] == pid
            sites, group = np.unique(rows["site"][own], return_inverse=True)
            sums = np.zeros((5, len(sites)), np.int64)
            np.maximum.at(sums[0], group, rows["threads"][own].astype(np.int64))
            for into, values in zip(sums[1:], (np.ones_like(length), thread_ns, wait_ns, length), strict=True):
                np.add.at(into, group, values[own])
            for site, found in zip(sites.tolist(), sums.T.tolist(), strict=True):
                self._sums[pid, site] = _merged(self._sums.get((pid, site)), found)

    def summary(self) -> dict[Site | None, Regions]:
        if not self._sums:
            return {}
        modules = Modules(self.rank.reader)
        by_site: dict[Site | None, list[int]] = {}
        for (pid, address), sums in self._sums.items():
            for key in (modules.place(pid, address), None):
                by_site[key] = _merged(by_site.get(key), sums)
        found = {
            key: Regions(count, threads, thread_ns, wait_ns, Spread.of(self.rank.number, time))
            for key, (threads, count, thread_ns, wait_ns, time) in by_site.items()
        }
        whole = found[None]
        paused, with_regions = self._coverage.lengths()
        whole.time = Spread.of(self.rank.number, with_regions - paused)
        whole.thread_ns = max(whole.thread_ns - self._counted_twice_ns, whole.wait_ns)
        return found


def _merged(known: list[int] | None, more: list[int]) -> list[int]:
    """The first of each is a greatest value, and the rest are sums."""
    if known is None:
        return more
    return [max(known[0], more[0]), *(a + b for a, b in zip(known[1:], more[1:], strict=True))]


def describe(results: Results, report: Report) -> None:
    found = results.summaries.of(OpenmpScan)
    report["openmp"] = None
    if not found:
        return
    sites = sorted((site for site in found if site), key=lambda site: (-found[site].time.total, site))
    names = name_sites(sites[:MOST_REGIONS])
    report["openmp"] = {
        **found[None].describe(),
        "distinct_regions": len(sites),
        "regions": [
            {"name": names[site], "module": site.path, "offset": site.offset, **found[site].describe()}
            for site in sites[:MOST_REGIONS]
        ],
    }
