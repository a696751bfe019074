"""The ranks where delays began: what mending each would save, and in what it took longer than its peers."""

from collections import Counter
from collections.abc import Iterator

from hpcprof.reduce import names
from hpcprof.reduce.analyses.totals import TotalsScan
from hpcprof.reduce.analyses.wait_sites import region_path, site_entries
from hpcprof.reduce.meanwhile import DEVICE_BUSY, Activity
from hpcprof.reduce.origins import Suspect
from hpcprof.reduce.region_scan import RegionScan, Tree
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Summaries
from hpcprof.reduce.spread import Spread

_KINDS = {"kernel_dispatch": "kernel", "memory_copy": "copy", "marker_api": "region"}
_LEAST_EXPLAINED = 0.25  # of a rank's delay
_NEARLY_ALL = 0.75  # of an outer region's time, for an inner one to stand for it
_LEAST_MEANWHILE = 0.1
_MOST_MEANWHILE = 2


def times_by_name(summaries: Summaries) -> dict[Activity, Spread]:
    times: dict[Activity, Spread] = {}
    for (category, name, _), total in sorted(summaries.of(TotalsScan).items()):
        if category in _KINDS:
            times.setdefault((category, name), total.time)
    return times


def describe(results: Results, report: Report) -> None:
    report["origins"] = [_origin(results, report, *item) for item in results.origins.suspects.items()]
    report["origins"].sort(key=lambda entry: (-entry["saving_ns"], entry["rank"]))
    report["late_groups"] = [
        {"kind": kind, "ranks": ranks, "saving_ns": saving} for kind, (ranks, saving) in results.origins.groups.items()
    ]
    report["waits"] |= {"last_alone_ns": results.waits.last_alone_ns, "mean_in_collectives_ns": results.waits.joint_ns}


def _origin(results: Results, report: Report, rank: int, suspect: Suspect) -> Report:
    places = [item for item in results.waits.places.items() if item[0].late == rank]
    most = sorted(places, key=lambda item: (-item[1].wait_ns, item[0]))[:1]
    least = max(1, _LEAST_EXPLAINED * (suspect.saving_ns or suspect.held_ns))
    slower = [*_slower_work(results, rank, len(report["ranks"])), *_slower_region(results, rank, len(report["ranks"]))]
    uses_device = any(entry["gpu"] for entry in report["ranks"] if entry["rank"] == rank)
    busy = suspect.meanwhile.get(DEVICE_BUSY)
    return {
        "rank": rank,
        "saving_ns": suspect.saving_ns,
        "held_ns": suspect.held_ns,
        "longest_ns": suspect.worst[0],
        "at_ns": suspect.worst[1],
        "first_ns": suspect.span[0],
        "last_ns": suspect.span[1],
        "pattern": "once"
        if 2 * suspect.worst[0] > suspect.held_ns
        else "always"
        if suspect.tenths >= 8
        else "at_times",
        "waited_at": next(iter(site_entries(results, most)), None),
        "slower_in": [entry for entry in slower if entry["own_ns"] - entry["peers_ns"] >= least],
        "device_idle_ns": suspect.held_ns - busy if uses_device and busy is not None else None,
        "meanwhile": [entry for category in _KINDS for entry in _meanwhile(suspect, category)],
    }


def _against_peers(spread: Spread, rank: int, ranks: int) -> tuple[int, int]:
    """The rank's time if it is among the highest, and the mean of the others."""
    own = sum(time for time, who in spread.highest if who == rank)
    return own, (spread.total - own) // max(1, ranks - 1)


def _slower_work(results: Results, rank: int, ranks: int) -> Iterator[Report]:
    for category in ("kernel_dispatch", "memory_copy"):
        candidates = [
            (*_against_peers(total.time, rank, ranks), name)
            for (kind, name, _), total in results.summaries.of(TotalsScan).items()
            # A communication kernel is long where it waits, which is an effect and not a cause.
            if kind == category and not names.is_communication_kernel(name)
        ]
        if candidates:
            own, peers, name = max(candidates, key=lambda entry: (entry[0] - entry[1], entry))
            yield {"kind": _KINDS[category], "name": name, "path": [], "own_ns": own, "peers_ns": peers}


def _slower_region(results: Results, rank: int, ranks: int) -> Iterator[Report]:
    """The innermost region that has nearly all of the greatest excess."""
    tree = results.summaries.of(RegionScan).get(None)
    if not tree or not tree.nodes:
        return
    # The peers' waiting makes a region as long for them as for the rank that they wait for.
    waited = _inclusive(tree, results.waits.waited_by_region)
    times = {}
    for key, node in tree.nodes.items():
        own, peers = _against_peers(node.times.inclusive, rank, ranks)
        if not own and node.times.inclusive.ranks == ranks:
            own = min(peers, node.times.inclusive.describe()["min_ns"])  # at least
            peers = (node.times.inclusive.total - own) // max(1, ranks - 1)
        times[key] = own, max(0, peers - waited[key] // max(1, ranks - 1))
    excess = {key: own - peers for key, (own, peers) in times.items()}
    if (most := max(excess.values())) > 0:
        nearly = (key for key in excess if excess[key] >= _NEARLY_ALL * most)
        key = max(nearly, key=lambda key: (tree.nodes[key].depth, excess[key], key))
        path = region_path(results, key)
        yield {"kind": "region", "name": path[-1], "path": path, "own_ns": times[key][0], "peers_ns": times[key][1]}


def _inclusive(tree: Tree, by_region: Counter[int]) -> Counter[int]:
    sums: Counter[int] = Counter()
    for key in sorted(tree.nodes, key=lambda key: -tree.nodes[key].depth):
        sums[key] += by_region[key]
        sums[tree.nodes[key].parent] += sums[key]
    return sums


def _meanwhile(suspect: Suspect, category: str) -> list[Report]:
    times = sorted(
        (-time, name)
        for (kind, name), time in suspect.meanwhile.items()
        if kind == category and time >= _LEAST_MEANWHILE * suspect.held_ns
    )
    if category == "marker_api":
        # Of regions with nearly the same time, the shortest is most likely the innermost.
        inner = []
        while times:
            alike = [entry for entry in times if entry[0] <= _NEARLY_ALL * times[0][0]]
            inner.append(alike[-1])
            times = times[len(alike) :]
        times = inner
    return [{"kind": _KINDS[category], "name": name, "time_ns": -time} for time, name in times[:_MOST_MEANWHILE]]
