"""Who sent how much to whom, how fast it went, and how much communication no kernel hid."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from hpcprof.reduce import bandwidth, names
from hpcprof.reduce.arrays import combine, rows_by_value
from hpcprof.reduce.coverage import Coverage
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.spread import Spread
from hpcprof.reduce.traffic import Layout, Traffic
from hpcprof.store.codec import Array, Columns

MOST_SLOW_LINKS = 20
_SLOW = 3  # times the median link
_LEAST_LINKS = 3
_LEAST_MESSAGES = 5
_LEAST_EXCESS_NS = 10**6


class ExposureScan(Scan[int, tuple[int, int]]):
    """For a rank that ran kernels: the time in which it communicated, and the part of that in which none computed."""

    reads: ClassVar = {"kernel_dispatch": ("name",), "mpi_api": ("name", "unfinished")}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._has_kernels = rank.reader.row_count("kernel_dispatch") > 0
        self._coverage = Coverage([["compute"], ["comm"], ["compute", "comm"]])

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        if not self._has_kernels:
            return
        if table == "mpi_api":
            layers = {"comm": ~self.rank.by_name(rows["name"], names.is_setup) & (rows["unfinished"] == 0)}
        else:
            comm = self.rank.by_name(rows["name"], names.is_communication_kernel)
            layers = {"comm": comm, "compute": ~comm}
        for layer, chosen in layers.items():
            self._coverage.add(layer, rows["start"][chosen], rows["end"][chosen])
        self._coverage.settle(watermark)

    def summary(self) -> dict[int, tuple[int, int]]:
        if not self._has_kernels:
            return {}
        compute, comm, either = self._coverage.lengths()
        return {self.rank.number: (comm, either - compute)}


def describe_exposure(results: Results, report: Report) -> None:
    with_kernels = results.summaries.of(ExposureScan)
    total = 0
    for rank in report["ranks"]:
        in_mpi = rank["time"]["mpi_wait_ns"] + rank["time"]["mpi_transfer_ns"]
        communicated, rank["exposed_communication_ns"] = with_kernels.get(rank["rank"], (in_mpi, in_mpi))
        total += communicated
    exposed = Spread.over((rank["rank"], rank["exposed_communication_ns"]) for rank in report["ranks"])
    report["communication"] = {"total_ns": total, "exposed": exposed.describe()} if total else None


def describe_traffic(results: Results, report: Report) -> None:
    if not report["communication"]:
        return
    traffic, layout = results.matching.traffic, results.layout
    transfers = [*_collectives(results), *_messages(traffic.links)]
    report["communication"] |= {
        "matrix": _matrix(traffic, layout),
        "bandwidth": sorted(transfers, key=lambda entry: -entry["transfer_ns"]),
        "slow_links": _slow_links(traffic, layout)[:MOST_SLOW_LINKS],
    }


def _matrix(traffic: Traffic, layout: Layout) -> Report | None:
    if not traffic.messages.any():
        return None
    source, target = np.nonzero(traffic.messages)
    moved, width = traffic.bytes[source, target], layout.ranks_per_group
    return {
        "ranks_per_group": width,
        "groups": layout.groups,
        "total_bytes": int(moved.sum()),
        "total_messages": int(traffic.messages.sum()),
        "source": (source * width).tolist(),
        "target": (target * width).tolist(),
        "bytes": moved.tolist(),
        "messages": traffic.messages[source, target].tolist(),
    }


def _entry(call: str, size: int, members: int, timed: bandwidth.Transfers, moved: int | None) -> Report:
    return {
        "call": call,
        "up_to_bytes": 1 << size,
        "members": members,
        "timed": timed.count,
        "transfer_ns": timed.ns,
        "bus_bytes_per_second": moved * 10**9 // timed.ns if moved and timed.ns else None,
    }


def _collectives(results: Results) -> Iterator[Report]:
    errors = sorted(clock.error_ns or 0 for clock in results.job.clocks.values())
    error = sum(errors[-2:]) if len(errors) > 1 else 0
    for (operation, size, members), timed in sorted(results.matching.transfers.items()):
        if (call := results.mailed.operations[operation]).startswith("MPI_"):
            moved = bandwidth.bus_bytes(call, members, timed.bytes) if timed.ns > error * timed.count else None
            yield _entry(call, size, members, timed, moved)


def _alike(links: Array) -> Iterator[Array]:
    for _, rows in rows_by_value(combine(links["between_nodes"], links["size_class"])):
        yield links.take(rows)


def _messages(links: Array) -> Iterator[Report]:
    for alike in _alike(links):
        timed = bandwidth.Transfers(*(int(alike[name].sum()) for name in ("count", "bytes", "ns")))
        moved = timed.bytes if timed.ns > (alike["error"] * alike["count"]).sum() else None
        call = "message between nodes" if alike["between_nodes"][0] else "message within a node"
        yield _entry(call, int(alike["size_class"][0]), 2, timed, moved)


def _slow_links(traffic: Traffic, layout: Layout) -> list[Report]:
    """A link is judged by its fastest message, since a rank that was descheduled makes any other one slow."""
    if "" in layout.hosts:  # nothing says which links are alike
        return []
    by_link: dict[tuple[int, int], list[Report]] = {}
    for alike in _alike(traffic.links[traffic.links["count"] >= _LEAST_MESSAGES]):
        if len(alike) < _LEAST_LINKS:
            continue
        typical = int(np.sort(alike["fastest"] + alike["error"])[(len(alike) - 1) // 2])
        for link in alike[alike["fastest"] - alike["error"] > _SLOW * typical]:
            source, target, fastest = (int(link[name]) for name in ("source", "target", "fastest"))
            # The ranks of a node receive side by side.
            receivers = int((layout.link_end == target).sum())
            lost = min(int(link["ns"]), fastest * int(link["count"])) * (fastest - int(link["error"]) - typical)
            hosts = (layout.hosts[end if layout.links_join_nodes else layout.node[end]] for end in (source, target))
            by_link.setdefault((source, target), []).append(
                {
                    "source": None if layout.links_join_nodes else source,
                    "target": None if layout.links_join_nodes else target,
                    **dict(zip(("source_host", "target_host"), hosts, strict=True)),
                    "up_to_bytes": 1 << int(link["size_class"]),
                    "messages": int(link["count"]),
                    "fastest_ns": fastest,
                    "typical_ns": typical,
                    "like_links": len(alike) - 1,
                    "excess_ns": lost // (fastest * receivers),
                    "at_ns": int(link["at"]),
                }
            )
    links = [
        {**max(sizes, key=lambda entry: entry["excess_ns"]), "excess_ns": sum(entry["excess_ns"] for entry in sizes)}
        for sizes in by_link.values()
    ]
    return sorted(
        (link for link in links if link["excess_ns"] >= _LEAST_EXCESS_NS), key=lambda link: -link["excess_ns"]
    )
