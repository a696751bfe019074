"""The critical path: on which ranks it lies, and what they did on it."""

from collections import Counter

from hpcprof.reduce.wording import counted, duration, percent
from hpcprof.report.layout import Block, Report, Section, heading, paragraph, table

_MOST_RANKS = 3
_MOST_OF_A_KIND = 2
_LEAST_SHARE = 0.01
_NAMED = {"kernels": "kernel", "copies": "copy", "calls": "call", "regions": "region"}


def path_section(report: Report) -> Section:
    path = report["critical_path"]
    if not path or not path["length_ns"]:
        return
    whole = path["length_ns"]
    yield heading("Critical path")
    if len(report["ranks"]) > 1:
        yield paragraph(_ranks(path["ranks"], whole))
    rows = [(part["label"], part["time_ns"]) for part in sorted(path["parts"], key=lambda part: -part["time_ns"])]
    yield _shares("made of", rows, whole)
    named: list[tuple[str, int]] = []
    for key, noun in _NAMED.items():
        times: Counter[str] = Counter()
        for entry in path[key]:  # regions on different paths may share a name
            times[entry["name"].removeprefix("void ") or "(no name)"] += entry["time_ns"]
        named += [(f"{noun} {name}", time) for name, time in times.most_common(_MOST_OF_A_KIND)]
    if any(time >= _LEAST_SHARE * whole for _, time in named):
        yield _shares("longest on it", named, whole)
    if path["blind_to"]:
        yield paragraph(f"It may miss waits, because of {' and '.join(path['blind_to'])}.", "yellow")


def _ranks(ranks: list[Report], whole: int) -> str:
    shares = [f"{percent(entry['time_ns'], whole)} on rank {entry['rank']}" for entry in ranks[:_MOST_RANKS]]
    if others := ranks[_MOST_RANKS:]:
        shares.append(f"{percent(sum(entry['time_ns'] for entry in others), whole)} on {counted(len(others), 'other')}")
    return f"{', '.join(shares)}."


def _shares(title: str, rows: list[tuple[str, int]], whole: int) -> Block:
    shown = ((label, percent(time, whole), duration(time)) for label, time in rows if time >= _LEAST_SHARE * whole)
    return table((title, "share", "time"), shown)
