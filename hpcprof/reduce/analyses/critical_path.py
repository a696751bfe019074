"""How the critical path divides among ranks, parts, kernels, copies, calls and regions."""

from collections import Counter

from hpcprof.reduce.critical_path.activities import ActivityScan, Part
from hpcprof.reduce.region_labels import NO_REGION
from hpcprof.reduce.region_scan import RegionScan, Tree
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.wording import shortened

MOST_NAMES = 100
_LONGEST_NAME = 1000

_LABELS = {
    Part.OUTSIDE: "host, outside calls",
    Part.KERNELS: "compute kernels",
    Part.COMM_KERNELS: "communication kernels",
    Part.COPIES: "copies",
    Part.DEVICE_CALLS: "device calls",
    Part.LAUNCH: "starting device work",
    Part.MPI: "MPI calls",
    Part.MPI_SETUP: "MPI set-up and shutdown",
    Part.DEVICE_IDLE: "device idle, cause unknown",
    Part.UNFINISHED: "calls still open",
    Part.NOT_RECORDED: "paused or summarised",
    Part.NOT_STARTED: "before its rank started",
}
_UNEXPLAINED = (Part.DEVICE_IDLE, Part.UNFINISHED, Part.NOT_RECORDED, Part.NOT_STARTED)
_LISTS = {Part.KERNELS: "kernels", Part.COMM_KERNELS: "kernels", Part.COPIES: "copies"}


def describe(results: Results, report: Report) -> None:
    report["critical_path"] = None
    if (shares := results.path) is None:
        return
    names = results.summaries.of(ActivityScan)[None].names
    lists: dict[str, Counter[str]] = {"kernels": Counter(), "copies": Counter(), "calls": Counter()}
    for (part, name), time in shares.by_name.items():
        lists[_LISTS.get(part, "calls")][names[name]] += time
    parts = shares.by_rank.sum(axis=0).tolist()
    ranks = [
        {"rank": rank, "time_ns": sum(times), "parts": {f"{p.name.lower()}_ns": times[p] for p in Part if times[p]}}
        for rank, times in enumerate(shares.by_rank.tolist())
        if any(times)
    ]
    tree = results.summaries.of(RegionScan).get(None)
    report["critical_path"] = {
        "length_ns": sum(parts),
        "unexplained_ns": sum(parts[part] for part in _UNEXPLAINED),
        "rank_changes": shares.rank_changes,
        "blind_to": _blind_to(results, report),
        "parts": [{"part": part.name.lower(), "label": _LABELS[part], "time_ns": parts[part]} for part in Part],
        "ranks": sorted(ranks, key=lambda entry: (-entry["time_ns"], entry["rank"])),
        **{key: _longest(times) for key, times in lists.items()},
        "regions": _regions(shares.by_region, tree) if tree else [],
    }


def _blind_to(results: Results, report: Report) -> list[str]:
    """What may hide a wait from the path."""
    reasons = {
        "absent ranks": report["missing_ranks"],
        "dropped events": any(rank["dropped"] for rank in report["ranks"]),
        "unmatched operations": results.matching.unmatched.total() + results.mailed.unmatched.total()
        or results.matching.collectives["incomplete"] + results.matching.collectives["inconsistent"],
        "unaligned clocks": any(rank["clock_error_ns"] is None for rank in report["ranks"]),
    }
    return [reason for reason, applies in reasons.items() if applies]


def _longest(times: Counter[str]) -> list[Report]:
    names = sorted(times, key=lambda name: (-times[name], name))[:MOST_NAMES]
    return [{"name": shortened(name, _LONGEST_NAME), "time_ns": times[name]} for name in names]


def _regions(times: Counter[int], tree: Tree) -> list[Report]:
    known = (key for key in times if key != NO_REGION and key in tree.nodes)
    entries = []
    for key in sorted(known, key=lambda key: (-times[key], key))[:MOST_NAMES]:
        label = tree.nodes[key].label
        name = shortened(label.name, _LONGEST_NAME) or f"({label.kind.replace('_', ' ')})"
        entries.append({"id": key, "name": name, "time_ns": times[key]})
    return entries
