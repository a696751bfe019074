"""Cuts report.json's tree of regions down to the nodes that matter most, and sums the rest under each parent."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from hpcprof.reduce.region_labels import NO_REGION, Label, path_id

Entry = dict[str, Any]

REST = "rest"
CHARGES = ("kernels", "kernel_ns", "copies", "copy_ns", "device_wait_ns", "mpi_calls", "mpi_ns")
WAITS = ("mpi_wait_ns", "gpu_comm_wait_ns")
_SUMMED = ("count", "unfinished", "summed_ns", *CHARGES, *WAITS)
_SPREADS = ("inclusive", "exclusive", "device")


def weight(entry: Entry) -> int:
    """Never more for a child than for its parent. A region that only launches work is short, yet matters."""
    return int(max(entry["inclusive"]["total_ns"], entry["device"]["total_ns"]))


def prune(nodes: Sequence[Entry], ranks: int, most: int, least_weight: int = 0) -> list[Entry]:
    """Up to `most` of `nodes`, and a REST for each that lost children. Depth first, and heaviest first."""
    ranked = sorted(nodes, key=lambda node: (-weight(node), node["depth"], node["name"], node["id"]))
    candidates = [node for node in ranked if node["kind"] != REST and weight(node) >= least_weight]
    kept = {node["id"] for node in candidates[:most]}
    children = defaultdict(list)
    for node in ranked:
        children[node["parent"]].append(node)

    def below(parent: int, parent_ranks: int) -> Iterator[Entry]:
        for node in children[parent]:
            if node["id"] in kept:
                yield node
                yield from below(node["id"], node["inclusive"]["ranks"])
        if others := [node for node in children[parent] if node["id"] not in kept]:
            yield _rest(others, parent_ranks)

    return list(below(NO_REGION, ranks))


def _rest(siblings: Sequence[Entry], ranks: int) -> Entry:
    parent, label = siblings[0]["parent"], Label(REST)
    entry = {"id": path_id(parent, label), "parent": parent, "depth": siblings[0]["depth"], **label._asdict()}
    entry["siblings"] = sum(node.get("siblings", 1) for node in siblings)
    entry |= {key: sum(node[key] for node in siblings) for key in _SUMMED}
    for key in _SPREADS:
        # It stands for all that is inside them too, so none of its time is another node's.
        total = sum(node["inclusive" if key == "exclusive" else key]["total_ns"] for node in siblings)
        unknown = dict.fromkeys(("min_ns", "max_ns", "max_rank"))
        entry[key] = {"ranks": ranks, "total_ns": total, "mean_ns": total // ranks, **unknown}
    return entry
