"""The part of the report that the page's scripts draw."""

from collections import defaultdict

from hpcprof.reduce.wording import counted, printable
from hpcprof.report.layout import Report

_MOST_SERIES = 7  # as many as there are colours that everybody can tell apart


def chart_data(report: Report) -> Report:
    timeline = report["timeline"]
    lossy = {entry["rank"] for entry in report["damaged_files"]} | {r["rank"] for r in report["ranks"] if r["dropped"]}
    return {
        "lossy_ranks": [entry["rank"] for entry in timeline["ranks"] if entry["rank"] in lossy],
        "size": report["launch"]["size"],
        "end_ns": max(1, *(rank["end_ns"] for rank in report["ranks"])),
        "time": _time_by_row(report, timeline["ranks_per_row"]),
        "matrix": (report["communication"] or {}).get("matrix"),
        "bandwidth": bandwidth_series(report),
        "timeline": {**timeline, "names": [printable(name) or "(no name)" for name in timeline["names"]]},
    }


def bandwidth_series(report: Report) -> list[Report]:
    """Those with most time first."""
    alike = defaultdict(list)
    for entry in [*(report["communication"] or {}).get("bandwidth", ()), *report["device_collectives"]]:
        if entry["bus_bytes_per_second"] and entry["up_to_bytes"]:
            alike[entry["call"], entry["members"]].append(entry)
    chosen = sorted(alike, key=lambda key: -sum(entry["transfer_ns"] for entry in alike[key]))[:_MOST_SERIES]
    return [
        {
            "label": f"{printable(call)}, {counted(members, 'rank')}",
            "points": sorted((e["up_to_bytes"], e["bus_bytes_per_second"], e["timed"]) for e in alike[call, members]),
        }
        for call, members in chosen
    ]


def _time_by_row(report: Report, ranks_per_row: int) -> Report:
    rows = defaultdict(list)
    for rank in report["ranks"]:
        rows[rank["rank"] // ranks_per_row].append(rank["time"])
    parts = [
        {
            "part": part["part"],
            "label": part["label"],
            "mean_ns": [sum(time[f"{part['part']}_ns"] for time in times) // len(times) for times in rows.values()],
        }
        for part in report["time"]
        if part["max_ns"]
    ]
    return {"rows": list(rows), "parts": parts}
