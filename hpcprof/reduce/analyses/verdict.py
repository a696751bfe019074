"""The few sentences that open the report, and how the ranks ended."""

import signal
from collections import defaultdict
from collections.abc import Iterator

from hpcprof.reduce.analyses.ranks import ended_well
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.wording import duration, percent, rank_list, sentence, share_of_run

_SIGNAL_BASE = 128
_NEVER_OPENED = {
    "--region": "No region that --region and --instances select was opened.",
    "--start-paused": "With --start-paused, the program has to resume recording itself.",
    "--delay": "The program made no call in the time that --delay and --duration select.",
}


def describe(results: Results, report: Report) -> None:
    report["endings"] = _endings(report)
    report["verdict"] = [*_health(report), *_outcome(report)]


def _endings(report: Report) -> list[Report]:
    """Ranks that ended alike and inside the same call, in the order in which the first of each kind ended."""
    groups = defaultdict(list)
    for rank in report["ranks"]:
        in_mpi = [call for call in rank["open_calls"] if call["category"] == "mpi_api"]
        # A thread in a library's call is why the others are at a barrier.
        in_library = [call for call in rank["open_calls"] if call["category"] not in ("openmp", "marker_api")]
        inside = next((call["name"] for call in reversed(in_mpi or in_library or rank["open_calls"])), None)
        groups[_how(rank), ended_well(rank), None if ended_well(rank) else inside].append(rank)
    endings = [
        {
            "how": how,
            "normal": normal,
            "inside": inside,
            "ranks": [rank["rank"] for rank in ranks],
            "first_end_ns": min(rank["end_ns"] for rank in ranks),
        }
        for (how, normal, inside), ranks in groups.items()
    ]
    return sorted(endings, key=lambda ending: (ending["normal"], ending["first_end_ns"]))


def _how(rank: Report) -> str:
    code = rank["exit_code"]
    if rank["end_state"] == "exited":
        return f"exited with status {code}" if code else "exited normally"
    if rank["end_state"] == "signaled":
        known = {_SIGNAL_BASE + number.value: number.name for number in signal.Signals}
        return f"killed by {known.get(code, 'a signal')}"
    return "still running" if rank["end_state"] == "running" else "lost, with no record of the end"


def _health(report: Report) -> Iterator[str]:
    first = report["endings"][0]
    if any(rank["end_state"] == "running" for rank in report["ranks"]):
        yield "The job is still running; this is what it has done so far."
    elif not first["normal"]:
        alike = (rank for ending in report["endings"] if ending["how"] == first["how"] for rank in ending["ranks"])
        others_failed = any(not ending["normal"] and ending["how"] != first["how"] for ending in report["endings"])
        ending = f"{rank_list(alike)}, {first['how']}"
        yield f"The job did not end normally{'. First to go' if others_failed else ''}: {ending}."
    if (
        report["missing_ranks"] != report["unselected_ranks"]
        or report["unreadable_files"]
        or report["recording"]["dropped"]
    ):
        yield "The data is incomplete."


def _outcome(report: Report) -> Iterator[str]:
    parts = [part for part in report["time"] if part["part"] != "paused"]
    recorded = sum(part["total_ns"] for part in parts)
    if not report["recording"]["events"]:
        yield f"No events were recorded. {_why_empty(report)}"
    elif report["hang"]:
        hang = report["hang"]
        yield (
            f"It hung in {hang['call']}: {rank_list(hang['waiting_ranks'])} waited, and "
            f"{rank_list(hang['missing_ranks'])} never came."
        )
    elif report["findings"]:
        top = report["findings"][0]
        yield sentence(
            f"{top['title']}, which cost {duration(top['cost_ns'])} ({share_of_run(top['cost_ns'], report)})"
        )
    elif report["summary"]:
        parts = [{**part, "label": part["part"]} for part in report["summary"]["time"] if part["part"] != "paused"]
        recorded = sum(part["total_ns"] for part in parts)
        yield "No stall stands out in the time that was kept as a summary."
    elif report["matching"]["messages"] or report["matching"]["collectives"] or report["waits"]["total_ns"]:
        waiting = next(part["total_ns"] for part in report["time"] if part["part"] == "mpi_wait")
        waiting = max(waiting, sum(rank["gpu_comm_wait_ns"] for rank in report["ranks"]))
        share = percent(waiting, recorded)
        if len(report["ranks"]) > 1:
            yield f"No rank stands out as late. Waiting for other ranks took {share} of the time."
    elif len(report["ranks"]) > 1:
        yield "No communication between ranks was matched, so none can be called late."
    if report["recording"]["events"] and not report["findings"]:
        largest = max(parts, key=lambda part: part["total_ns"])
        share = percent(largest["total_ns"], recorded)
        yield f"The largest part of the time, {share}, is '{largest['label']}'."


def _why_empty(report: Report) -> str:
    if report["recording"]["dropped"]:
        return "All were dropped."
    for cause, reason in _NEVER_OPENED.items():
        if all(cause in rank["paused_by"] for rank in report["ranks"]):
            return reason
    if not any(map(ended_well, report["ranks"])):
        return "The program had not yet made an MPI, device or marker call that hpcprof could see."
    return (
        "The program made no MPI, device or marker call that hpcprof could see. It may be statically linked, or be "
        "started by a script or container that clears LD_PRELOAD; or --trace left out what it uses."
    )
