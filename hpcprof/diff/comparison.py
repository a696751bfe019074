"""The whole comparison, as `--json` prints it."""

from hpcprof.diff import names
from hpcprof.diff.caveats import caveats
from hpcprof.diff.verdict import verdict
from hpcprof.reduce.results import Report


def compare(a: Report, b: Report) -> Report:
    tables = names.tables(a), names.tables(b)
    diff: Report = {
        "verdict": [],
        "a": _run(a),
        "b": _run(b),
        "change_ns": b["elapsed_ns"] - a["elapsed_ns"],
        "caveats": caveats(a, b, *tables),
        "time": _parts(a, b, "time"),
        "gpu": _parts(a, b, "gpu"),
        "names": names.pair(*tables),
    }
    diff["verdict"] = list(verdict(diff))
    return diff


def _run(report: Report) -> Report:
    return {
        "key": report["launch"]["key"],
        "command": report["launch"]["command"],
        "size": report["launch"]["size"],
        "recorded_ranks": len(report["ranks"]),
        "elapsed_ns": report["elapsed_ns"],
        "recorded_ns": report["recorded_ns"],
        "warnings": report["warnings"],
        "findings": [{key: finding[key] for key in ("kind", "title", "cost_ns")} for finding in report["findings"]],
    }


def _parts(a: Report, b: Report, key: str) -> list[Report]:
    theirs = {part["part"]: part for part in b[key]}
    rows = []
    for part in a[key]:
        if other := theirs.get(part["part"]):
            old, new = part["total_ns"] // len(a["ranks"]), other["total_ns"] // len(b["ranks"])
            rows.append(
                {"part": part["part"], "label": part["label"], "a_ns": old, "b_ns": new, "change_ns": new - old}
            )
    return rows
