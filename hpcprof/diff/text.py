"""A comparison as text. It shows nothing that `--json` lacks."""

import shlex
from collections.abc import Sequence

from hpcprof.diff.caveats import BROKEN, NOTE
from hpcprof.diff.names import change, weight
from hpcprof.diff.wording import label, noun, relative, signed
from hpcprof.reduce.wording import counted, duration, printable, shortened
from hpcprof.report.layout import WIDTH, Report, Section, heading, paragraph, table

_TITLES = {"region": "Regions", "kernel": "Kernels", "copy": "Copies", "allocation": "Allocations", "call": "Calls"}
_OUTCOME_STYLES = {"passed": "bold green", "failed": "bold red", "undecided": "bold yellow"}
_MOST_ROWS = 6
_MOST_CAVEATS = 10
_MOST_NAMED = 2
_LEAST_SHARE = 0.001  # of the longer run


def diff_sections(diff: Report, flat: bool) -> Section:
    for side in "ab":
        yield paragraph(_identity(side.upper(), diff[side]), indent=0)
    yield heading("Verdict")
    for line in diff["verdict"]:
        yield paragraph(line, "bold cyan")
    yield from _check(diff["check"])
    yield from _caveats(diff)
    yield from _parts("Where the time went", diff["time"])
    yield from _parts("Devices", diff["gpu"])
    yield from _findings(diff)
    least = _LEAST_SHARE * max(diff[side]["recorded_ns"] for side in "ab")
    for kind, title in _TITLES.items():
        if rows := [row for row in diff["names"] if noun(row) == kind]:
            yield heading(title)
            yield from _names(rows, flat, least)
    yield paragraph(" ")
    ranks = [diff[side]["recorded_ranks"] for side in "ab"]
    yield paragraph(
        f"Times and counts are means over {counted(ranks[0], 'rank')} of A and {ranks[1]:,} of B. "
        "count, each: the change in the number of calls, and in the time of one.",
        "dim",
        indent=0,
    )


def _identity(name: str, run: Report) -> str:
    directory = run["directory"] if len(run["directory"]) <= 30 else "..." + run["directory"][-27:]
    line = f"{name}: {directory}, {counted(run['size'], 'rank')}"
    return shortened(printable(f"{line}: {shlex.join(run['command'])}" if run["command"] else line), WIDTH)


def _check(check: Report | None) -> Section:
    if check is None:
        return
    yield heading(f"Check: at most {check['limit_percent']:g}% slower")
    if obstacles := check["obstacles"]:
        broken = any(obstacle["severity"] == BROKEN for obstacle in obstacles)
        advice = "" if broken else " --allow-partial tests what was recorded."
        yield paragraph(f"UNDECIDED, because of the caveats below.{advice}", _OUTCOME_STYLES["undecided"])
    for test in check["tests"]:
        yield paragraph(f"{test['outcome'].upper()}: {test['what']}: {test['text']}.", _OUTCOME_STYLES[test["outcome"]])


def _caveats(diff: Report) -> Section:
    caveats = diff["caveats"]
    explained = {caveat["run"] for caveat in caveats if caveat["severity"] != NOTE}
    warned = [side for side in "AB" if diff[side.lower()]["warnings"] and side not in explained]
    if caveats or warned:
        yield heading("Caveats")
    for caveat in caveats[:_MOST_CAVEATS]:
        yield paragraph(shortened(caveat["text"], 300), "yellow")
    if len(caveats) > _MOST_CAVEATS:
        yield paragraph(f"and {len(caveats) - _MOST_CAVEATS:,} more with --json", "dim")
    for side in warned:
        yield paragraph(f"{side}'s own report has {counted(len(diff[side.lower()]['warnings']), 'warning')}.", "yellow")


def _parts(title: str, parts: Sequence[Report]) -> Section:
    if parts := [part for part in parts if part["a_ns"] or part["b_ns"]]:
        yield heading(title)
        yield table(
            ("per rank", "A", "B", "change", ""),
            (
                (
                    part["label"],
                    duration(part["a_ns"]),
                    duration(part["b_ns"]),
                    signed(part["change_ns"]),
                    relative(part["a_ns"], part["b_ns"]),
                )
                for part in parts
            ),
        )


def _findings(diff: Report) -> Section:
    if any(diff[side]["findings"] for side in "ab"):
        yield heading("Costliest finding")
        for side in "ab":
            top = [f"{found['title']} ({duration(found['cost_ns'])})" for found in diff[side]["findings"][:1]]
            yield paragraph(f"{side.upper()}: {top[0] if top else 'none'}")


def _names(rows: Sequence[Report], flat: bool, least: float) -> Section:
    known = [row for row in rows if row["state"] != "unknown"]
    shown = rows if flat else [row for row in known if weight(row) >= least][:_MOST_ROWS]
    if shown:
        extra = {}
        if noun(rows[0]) == "region":
            on_device = any(abs(change(row, "device_ns")) >= least for row in shown)
            extra = {"device_ns": "on device"} if on_device else {"exclusive_ns": "exclusive"}
        header = ("per rank", "A", "B", "change", *extra.values(), "count", "each")
        yield table(header, (_cells(row, list(extra)) for row in shown))
    if flat:
        return
    if hidden := known[len(shown) :]:
        most = duration(weight(hidden[0]))
        count = f"{len(hidden):,} more" if shown else counted(len(hidden), "name")
        yield paragraph(f"{count} changed by {most} at most; --flat lists them", "dim")
    unlisted = [*hidden, *(row for row in rows if row["state"] == "unknown")]
    for words, state, side in (
        ("Among them, new in B", "appeared", "b"),
        ("Among them, gone from B", "vanished", "a"),
        ("In B, and unknown in A", "unknown", "b"),
        ("In A, and unknown in B", "unknown", "a"),
    ):
        if lone := [row for row in unlisted if row["state"] == state and row[side]]:
            named = (f"{shortened(label(row), 30)} ({duration(row[side]['mean_ns'])})" for row in lone[:_MOST_NAMED])
            more = f" and {len(lone) - _MOST_NAMED:,} more" if len(lone) > _MOST_NAMED else ""
            yield paragraph(f"{words}: {', '.join(named)}{more}.")


def _cells(row: Report, extra: Sequence[str]) -> tuple[str, ...]:
    old, new, unknown = row["a"], row["b"], row["state"] == "unknown"
    times = (duration(side["mean_ns"]) if side else "?" if unknown else "-" for side in (old, new))
    changes = ("?" if unknown else signed(change(row, key)) for key in ("mean_ns", *extra))
    if old and new:
        return label(row), *times, *changes, *(relative(old[key], new[key]) for key in ("count", "each_ns"))
    return label(row), *times, *changes, "" if unknown else "new" if new else "gone", ""
