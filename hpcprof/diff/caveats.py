"""What stands between two runs and a fair comparison."""

import re
from collections.abc import Iterator

from hpcprof.diff.names import REGION, Table
from hpcprof.reduce.analyses.verdict import abnormal_end, is_running
from hpcprof.reduce.results import Report
from hpcprof.reduce.wording import counted, duration, rank_list

BROKEN, PARTIAL, NOTE = "broken", "partial", "note"
_ORDER = (BROKEN, PARTIAL, NOTE)
_MOST_STALLED = 0.01
# What a recorder or an importer said that it could not keep, as the report words it.
_FROM_RANKS = re.compile(r"Ranks? [0-9][-0-9, ]*(and [0-9,]+ more)?: ")


def caveats(a: Report, b: Report, names_a: dict[str, Table], names_b: dict[str, Table]) -> list[Report]:
    found = [
        *(_caveat("A", *found) for found in _of_one("A", a, names_a)),
        *(_caveat("B", *found) for found in _of_one("B", b, names_b)),
        *(_caveat(None, *found) for found in _of_both(a, b)),
        *(_caveat(None, *found) for found in _of_categories(names_a, names_b, _recorded_alike(a, b))),
    ]
    return sorted(found, key=lambda caveat: _ORDER.index(caveat["severity"]))


def _caveat(run: str | None, severity: str, kind: str, text: str) -> Report:
    return {"run": run, "severity": severity, "kind": kind, "text": text}


def _of_one(run: str, report: Report, names: dict[str, Table]) -> Iterator[tuple[str, str, str]]:
    recording = report["recording"]
    if is_running(report):
        yield BROKEN, "running", f"{run} is still running."
    elif ending := abnormal_end(report):
        yield BROKEN, "abnormal_end", ending.replace("The job", run, 1)
    if stopped := [stop["rank"] for stop in report["stopped_recordings"]]:
        yield BROKEN, "stopped", f"{run}'s recording stopped early on {rank_list(stopped)}."
    if missing := report["missing_ranks"]:
        yield PARTIAL, "missing_ranks", f"{run} has no data from {rank_list(missing)}. Its figures are of the others."
    if files := len(report["unreadable_files"]) + len(report["damaged_files"]):
        yield PARTIAL, "damaged", f"{run} has {counted(files, 'damaged file')}, so its counts and times may be too low."
    if dropped := recording["dropped"]:
        yield PARTIAL, "dropped", f"{run} dropped {counted(dropped, 'event')}, so its counts and times are too low."
    elif not recording["events"] and not report["summary"]:
        yield PARTIAL, "empty", f"{run} recorded no events."
    if (stalled := max(rank["stalled_ns"] for rank in report["ranks"])) > _MOST_STALLED * report["elapsed_ns"]:
        yield PARTIAL, "stalled", f"The recorder held a rank of {run} up for {duration(stalled)}."
    if any(rank["paused_ns"] for rank in report["ranks"]):
        share = f"{duration(report['recorded_ns'])} of its {duration(report['elapsed_ns'])}"
        yield PARTIAL, "paused", f"{run} was paused: its names cover at most {share}."
    if report["summary"]:
        text = f"{run} kept events as a summary. Kernels and calls count them; regions, device time and waits do not."
        yield PARTIAL, "summary", text
    for warning in filter(_FROM_RANKS.match, report["warnings"]):
        yield PARTIAL, "recorder", f"In {run}, r{warning[1:]}"
    if any(clock["method"] in ("wall", "none") for clock in report["clocks"]):
        yield NOTE, "clocks", f"{run}'s clocks are not aligned well, so its elapsed time and waits are less certain."
    for category, table in names.items():
        if not table.complete:
            text = f"{run} has more {category} names than a report lists, so one that it lacks may have occurred."
            yield NOTE, "cut", text + ("" if table.exact else " The times of those listed may be too low.")
    if older := report["launch"]["older"]:
        yield NOTE, "older", f"{run} is the newest of {len(older) + 1} launches in its folder."


def _of_both(a: Report, b: Report) -> Iterator[tuple[str, str, str]]:
    formats = [sorted({entry["format"] for entry in report["imported"]}) for report in (a, b)]
    if formats[0] != formats[1]:
        first, second = (f"imported from {' and '.join(each)}" if each else "recorded by hpcprof" for each in formats)
        yield PARTIAL, "sources", f"A was {first} and B {second}: they may cover different times and calls."
    elif formats[0]:
        yield NOTE, "imported", "Both are imports, so elapsed time is only what each trace covers."
    if a["launch"]["level"] and b["launch"]["level"] and not _recorded_alike(a, b):
        yield PARTIAL, "level", f"A was recorded with {_options(a)} and B with {_options(b)}: events and cost differ."
    if all(a[key] == b[key] for key in ("launch", "ranks")):
        yield NOTE, "same", "A and B are the same launch."


def _options(report: Report) -> str:
    level, trace = report["launch"]["level"], report["launch"]["trace"]
    return f"--level {level}" + (f" --trace {','.join(trace)}" if trace else "")


def _recorded_alike(a: Report, b: Report) -> bool:
    return bool(a["launch"]["level"]) and _options(a) == _options(b)


def _of_categories(a: dict[str, Table], b: dict[str, Table], alike: bool) -> Iterator[tuple[str, str, str]]:
    for run, other, own, theirs in (("A", "B", a, b), ("B", "A", b, a)):
        if lone := sorted(own.keys() - theirs.keys()):
            kinds = ", ".join("marker_api" if category == REGION else category for category in lone)
            text = f"Only {run} has {kinds} events, so these are not compared."
            if alike:
                yield NOTE, "categories", text
            else:
                yield PARTIAL, "categories", f"{text} They may have been off in {other}."
        if REGION in own and REGION in theirs and theirs[REGION].complete:
            channels = [{channel for _, channel, _ in side[REGION].entries if channel} for side in (own, theirs)]
            if extra := sorted(channels[0] - channels[1]):
                yield NOTE, "channels", f"Only {run} has the channel {extra[0]!r}. It may have been off in {other}."
