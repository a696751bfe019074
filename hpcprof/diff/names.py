"""Pairs the two runs' kernels, copies, calls and regions by name."""

from collections import defaultdict
from dataclasses import dataclass, field

from hpcprof.reduce.results import Report

REGION = "region"
_FOLDED = {"other_names": "(other names)", "other_paths": "(other paths)"}

Key = tuple[str, str, str]  # name; a region's channel or a copy's direction; a region's kind


@dataclass
class Table:
    """One run's names of one category."""

    entries: dict[Key, Report] = field(default_factory=dict)
    complete: bool = True  # a name that it lacks did not occur
    exact: bool = True  # a name that it has has all of its time


def tables(report: Report) -> dict[str, Table]:
    ranks = len(report["ranks"])
    found = {
        category: _totals(totals, ranks) for category, totals in report["totals"].items() if category != "marker_api"
    }
    if report["regions"]:
        found[REGION] = _regions(report["regions"], ranks)
    return found


def pair(a: dict[str, Table], b: dict[str, Table]) -> list[Report]:
    """Largest change first. A category that one run lacks altogether may not have been recorded there."""
    rows = []
    for category in sorted(a.keys() | b.keys()):
        old, new = (side.get(category, Table(complete=False)) for side in (a, b))
        for key in sorted(old.entries.keys() | new.entries.keys()):
            before, after = old.entries.get(key), new.entries.get(key)
            if before and after:
                state = "both"
            elif before:
                state = "vanished" if new.complete else "unknown"
            else:
                state = "appeared" if old.complete else "unknown"
            rows.append(
                {
                    "category": category,
                    "name": key[0],
                    "qualifier": key[1],
                    "kind": key[2],
                    "state": state,
                    "exact": old.exact and new.exact,
                    "a": before,
                    "b": after,
                    "change_ns": None if state == "unknown" else _of(after, "mean_ns") - _of(before, "mean_ns"),
                    **_split(before, after),
                }
            )
    return sorted(rows, key=lambda row: -weight(row))


def change(row: Report, key: str) -> int:
    return _of(row["b"], key) - _of(row["a"], key)


def weight(row: Report) -> int:
    """A region that only launches work is short on the host, however much that work changed."""
    return max(abs(change(row, "mean_ns")), abs(change(row, "device_ns")))


def _of(entry: Report | None, key: str) -> int:
    return int(entry.get(key, 0)) if entry else 0


def _split(before: Report | None, after: Report | None) -> Report:
    """The calls gained or lost, at A's time for each; and the rest, which is B's calls taking another time."""
    if not (before and after and before["count"] and after["count"]):
        return {"from_count_ns": None, "from_each_ns": None}
    from_count = round(before["mean_ns"] * (after["count"] / before["count"] - 1))
    return {"from_count_ns": from_count, "from_each_ns": after["mean_ns"] - before["mean_ns"] - from_count}


def _totals(totals: Report, ranks: int) -> Table:
    entries = {
        (entry["name"], entry.get("direction", ""), ""): _per_rank(entry, entry["count"], ranks)
        for entry in totals["by_name"]
    }
    return Table(entries, complete=totals["distinct_names"] <= len(entries))


def _regions(regions: Report, ranks: int) -> Table:
    alike = defaultdict(list)
    for entry in regions["by_name"]:
        alike[_FOLDED.get(entry["kind"], entry["name"]), entry["channel"], entry["kind"]].append(entry)
    # The report cuts very long names, and so may give two regions the same. Neither can then be paired.
    entries = {key: _region(found[0], ranks) for key, found in alike.items() if len(found) == 1}
    exact = not any(regions["folded"].values())
    return Table(entries, complete=exact and regions["names"] <= len(entries), exact=exact)


def _region(entry: Report, ranks: int) -> Report:
    return {
        **_per_rank(entry["inclusive"], entry["count"], ranks),
        "exclusive_ns": entry["exclusive"]["total_ns"] // ranks,
        "device_ns": (entry["kernel_ns"] + entry["copy_ns"]) // ranks,
        "blocked_ns": (entry["mpi_ns"] + entry["device_wait_ns"]) // ranks,
    }


def _per_rank(spread: Report, count: int, ranks: int) -> Report:
    """Over all recorded ranks, where the report's mean is over those with the name: else more users could lower it."""
    return {
        "mean_ns": spread["total_ns"] // ranks,
        "max_ns": spread["max_ns"],
        "max_rank": spread["max_rank"],
        "ranks": spread["ranks"],
        "count": count / ranks,
        "each_ns": spread["total_ns"] / count if count else None,
    }
