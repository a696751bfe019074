"""The part of a run that was kept as a summary."""

from hpcprof.reduce.wording import duration, percent, rank_list, shortened
from hpcprof.report.layout import MOST_ROWS, SPREAD, Report, Section, heading, paragraph, spread, table


def summary_sections(report: Report) -> Section:
    if not (summary := report["summary"]):
        return
    parts = [part for part in summary["time"] if part["max_ns"]]
    whole = sum(part["total_ns"] for part in parts)
    yield heading(f"The summarised time, from {duration(summary['since_ns'])} on")
    yield table(
        ("per rank", "share", *SPREAD),
        ((part["part"], percent(part["total_ns"], whole), *spread(part)) for part in parts),
    )
    if len(periods := summary["periods"]) > 1:
        step = -(-len(periods) // MOST_ROWS)
        rows = []
        for first in range(0, len(periods), step):
            times = [sum(period[f"{part['part']}_ns"] for period in periods[first : first + step]) for part in parts]
            rows.append((f"{periods[first]['start_ns'] // 10**9:,} s", *(percent(time, sum(times)) for time in times)))
        yield paragraph("")
        yield table(("from", *(part["part"] for part in parts)), rows)
    if summary["stalls"]:
        yield heading("Its longest stalls")
    for stall in summary["stalls"]:
        yield paragraph(f"At {duration(stall['start_ns'])}, for {duration(stall['length_ns'])}: {_who(stall)}.")


def _who(stall: Report) -> str:
    parts = []
    if stall["late_ranks"]:
        what = f"ran {shortened(stall['late_in'], 40)}" if stall["late_in"] else "made no progress"
        parts.append(f"{rank_list(stall['late_ranks'])} {what}")
    if stall["waiting_ranks"]:
        parts.append(f"{rank_list(stall['waiting_ranks'])} waited in {shortened(stall['waiting_in'], 40)}")
    return "; ".join(parts)
