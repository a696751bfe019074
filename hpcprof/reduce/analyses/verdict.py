"""The few sentences that open the report."""

from collections import defaultdict
from collections.abc import Iterator

from hpcprof.reduce.findings import stragglers
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.standstill.endings import ended_well
from hpcprof.reduce.wording import duration, percent, rank_list, sentence, share_of_run

_CLEAR_LEAD_NS = 1_500_000_000  # more than lies between the last flushes of ranks that were killed together
_MOST_KINDS = 3
_NEVER_OPENED = {
    "--region": "No region that --region and --instances select was opened.",
    "--start-paused": "With --start-paused, the program has to resume recording itself.",
    "start_paused": "With start_paused, the program has to call hpcprof.resume().",
    "--delay": "The program made no call in the time that --delay and --duration select.",
}


def describe(results: Results, report: Report) -> None:
    in_process = results.job.launch.files[0].info.in_process
    report["verdict"] = [*_health(report), *_outcome(report, in_process)]


def is_running(report: Report) -> bool:
    return any(rank["end_state"] == "running" for rank in report["ranks"])


def abnormal_end(report: Report) -> str | None:
    first = report["endings"][0]
    if first["normal"]:
        return None
    failed = [ending for ending in report["endings"] if not ending["normal"]]
    if any(ending["recording_stopped"] for ending in failed):
        return _ends_in_no_order(failed)
    aborted = first["inside"] == "MPI_Abort"
    alike = [first] if aborted else [ending for ending in failed if ending["how"] == first["how"]]
    ranks = [rank for ending in alike for rank in ending["ranks"]]
    how = "which called MPI_Abort" if aborted else first["how"]
    line = (
        f"The job did not end normally{'. First to go' if len(alike) < len(failed) else ''}: {rank_list(ranks)}, {how}."
    )
    if len(ranks) > 1 and (lead := _lead(report, first["first_rank"])) >= _CLEAR_LEAD_NS:
        line += f" Rank {first['first_rank']} went {duration(lead)} before any other."
    return line


def _ends_in_no_order(failed: list[Report]) -> str:
    ranks: dict[str, list[int]] = defaultdict(list)
    for ending in failed:
        ranks["which called MPI_Abort" if ending["inside"] == "MPI_Abort" else ending["how"]] += ending["ranks"]
    kinds = "; ".join(f"{rank_list(alike)}, {how}" for how, alike in list(ranks.items())[:_MOST_KINDS])
    line = f"The job did not end normally: {kinds}{'; and others' if len(ranks) > _MOST_KINDS else ''}."
    return f"{line} A recording stopped early, so which went first is not known." if len(ranks) > 1 else line


def gone_so_far(report: Report) -> Iterator[str]:
    """Of a job that is still running."""
    first = next(ending for ending in report["endings"] if ending["end_state"] != "lost")
    if first["end_state"] != "running":
        yield f"First to go: rank {first['first_rank']}, {first['how']}."


def _lead(report: Report, first: int) -> int:
    ends = {rank["rank"]: rank["end_ns"] for rank in report["ranks"] if not ended_well(rank) or rank["rank"] == first}
    own = ends.pop(first)
    return int(min(ends.values(), default=own) - own)


def hang_sentence(report: Report) -> str:
    hang = report["hang"]
    return f"It {'hangs' if is_running(report) else 'hung'} in {hang['call']}: {hang['headline']}."


def _health(report: Report) -> Iterator[str]:
    if is_running(report):
        yield "The job is still running; this is what it has done so far."
        yield from gone_so_far(report)
    elif ending := abnormal_end(report):
        yield ending
    if (
        report["missing_ranks"] != report["unselected_ranks"]
        or report["unreadable_files"]
        or report["damaged_files"]
        or report["recording"]["dropped"]
    ):
        yield "The data is incomplete."


def _outcome(report: Report, in_process: bool) -> Iterator[str]:
    parts = [part for part in report["time"] if part["part"] != "paused"]
    recorded = sum(part["total_ns"] for part in parts)
    if not report["recording"]["events"]:
        yield f"No events were recorded. {_why_empty(report, in_process)}"
    elif report["hang"]:
        yield hang_sentence(report)
    elif report["findings"]:
        yield from _losses(report)
    elif report["summary"]:
        parts = [{**part, "label": part["part"]} for part in report["summary"]["time"] if part["part"] != "paused"]
        recorded = sum(part["total_ns"] for part in parts)
        yield "No stall stands out in the time that was kept as a summary."
    elif any(clock["method"] == "none" for clock in report["clocks"]):
        yield "Some ranks' clocks could not be aligned, so no wait for them is counted."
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
        if not report["gpu"] or largest["total_ns"] < recorded:  # else there is only device work to speak of
            yield f"The largest part of the time, {share}, is '{largest['label']}'."
        yield from _device_use(report)


def _losses(report: Report) -> Iterator[str]:
    """The costliest finding, and the costliest straggler if that is another."""
    top = report["findings"][0]
    straggler = next((found for found in report["findings"] if found["kind"] == "straggler"), top)
    for found in (top,) if straggler is top else (top, straggler):
        cost = found["cost_ns"]
        yield sentence(f"{found['title']}, which cost {duration(cost)} ({share_of_run(cost, report)})")
    if straggler["kind"] == "straggler":
        yield from stragglers.cause(report, straggler["rank"])


def _device_use(report: Report) -> Iterator[str]:
    times = {part["part"]: part["total_ns"] for part in report["gpu"]}
    if times.get("span") and not report["summary"] and not report["shared_devices"]:
        compute, comm, idle = (percent(times[part], times["span"]) for part in ("compute", "comm", "idle"))
        communicated = f", communicated for {comm}," if times["comm"] else ""
        yield f"Devices computed for {compute} of their span{communicated} and were idle for {idle}."


def _why_empty(report: Report, in_process: bool) -> str:
    if report["recording"]["dropped"]:
        return "All were dropped."
    for cause, reason in _NEVER_OPENED.items():
        if all(cause in rank["paused_by"] for rank in report["ranks"]):
            return reason
    if not any(map(ended_well, report["ranks"])):
        return "The program had not yet made an MPI, device or marker call that hpcprof could see."
    if in_process:
        return "The program made no MPI, device or marker call that the Collector could see before it stopped."
    return (
        "The program made no MPI, device or marker call that hpcprof could see. It may be statically linked, or be "
        "started by a script or container that clears LD_PRELOAD; or --trace left out what it uses."
    )
