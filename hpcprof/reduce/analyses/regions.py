"""The tree of the program's own regions, and the same by name, with the device work, calls and waits in each."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from hpcprof.reduce.analyses.lost_events import lacks_events
from hpcprof.reduce.pop import efficiencies
from hpcprof.reduce.region_labels import MOST_CHANNELS, NO_REGION, OTHER_NAMES, OTHER_PATHS, Label
from hpcprof.reduce.region_pruning import CHARGES, WAITS, prune
from hpcprof.reduce.region_scan import Node, RegionScan, Times, Tree
from hpcprof.reduce.results import Report, Results

MOST_NODES = 1000
MOST_NAMES = 1000
_LONGEST_NAME = 1000


def describe(results: Results, report: Report) -> None:
    tree = results.summaries.of(RegionScan).get(None)
    if tree is None or not tree.channels:
        report["regions"] = None
        return
    waits = dict(zip(WAITS, (results.waits.waited_by_region, results.waits.device_waited_by_region), strict=True))
    inside = {key: _with_inner_regions(tree, by_region) for key, by_region in waits.items()}
    complete = report["efficiency"] and not any(lacks_events(results, rank) for rank in report["ranks"])
    useful = report["efficiency"]["useful"] if complete else None
    nodes = [
        {
            "id": key,
            "parent": node.parent,
            "depth": node.depth,
            **_identity(node.label),
            **_times(node.times),
            "device": node.device.describe(),
            "efficiency": _efficiency(node, useful),
            **dict(zip(CHARGES, node.charges, strict=True)),
            **{name: inside[name][key] for name in WAITS},
        }
        for key, node in tree.nodes.items()
    ]
    report["regions"] = {
        "ranks": tree.ranks,
        "channels": sorted(
            sorted(tree.channels, key=lambda name: (name not in (results.channels or ()), name))[:MOST_CHANNELS]
        ),
        "selected_channels": None if results.channels is None else sorted(results.channels),
        "paths": len(nodes),
        "names": len(tree.names),
        "tree": prune(nodes, tree.ranks, MOST_NODES),
        "by_name": _by_name(tree, nodes),
        "outside": {
            **dict(zip(CHARGES, tree.outside.tolist(), strict=True)),
            **{name: by_region[NO_REGION] for name, by_region in waits.items()},
        },
        "unplaced": dict(zip(CHARGES[:4], tree.unplaced.tolist(), strict=False)),
        "folded": {
            "by_name": tree.names[OTHER_NAMES].count if OTHER_NAMES in tree.names else 0,
            "by_path": sum(node.times.count for node in tree.nodes.values() if node.label == OTHER_PATHS),
            "across_ranks": tree.cut,
        },
    }


def _efficiency(node: Node, useful: str | None) -> Report | None:
    """Kernels may run after the region that launched them has ended, so its length is no measure for them."""
    if not useful or not node.useful.total:
        return None
    elapsed = node.times.inclusive.highest[0][0] if useful == "host" else None
    return efficiencies(node.useful.ranks, node.useful.total, *node.useful.highest[0], elapsed)


def _identity(label: Label) -> Report:
    name = label.name if len(label.name) <= _LONGEST_NAME else label.name[: _LONGEST_NAME - 3] + "..."
    return {"kind": label.kind, "channel": label.channel, "name": name}


def _times(times: Times) -> Report:
    return {
        "count": times.count,
        "unfinished": times.unfinished,
        "summed_ns": times.summed_ns,
        "inclusive": times.inclusive.describe(),
        "exclusive": times.exclusive.describe(),
    }


def _path(tree: Tree, key: int) -> Iterator[int]:
    """From a node up to the outermost region."""
    while key in tree.nodes:
        yield key
        key = tree.nodes[key].parent


def _with_inner_regions(tree: Tree, by_region: Mapping[int, int]) -> Counter[int]:
    sums: Counter[int] = Counter()
    for region, value in by_region.items():
        for key in _path(tree, region):
            sums[key] += value
    return sums


def _by_name(tree: Tree, nodes: list[Report]) -> list[Report]:
    charges: dict[Label, Counter[str]] = defaultdict(Counter)
    for entry in nodes:
        label = tree.nodes[entry["id"]].label
        if all(tree.nodes[key].label != label for key in _path(tree, entry["parent"])):  # else an outer one has it
            charges[label].update({key: entry[key] for key in (*CHARGES, *WAITS)})

    def order(label: Label) -> tuple[int, Label]:
        device = charges[label]["kernel_ns"] + charges[label]["copy_ns"]
        return -max(tree.names[label].inclusive.total, device), label

    return [
        {**_identity(label), **_times(tree.names[label]), **{key: charges[label][key] for key in (*CHARGES, *WAITS)}}
        for label in sorted(tree.names, key=order)[:MOST_NAMES]
    ]
