"""What the rank files cannot say of themselves: that they end too early, and what is absent for that."""

from collections import defaultdict
from collections.abc import Iterator

from hpcprof.reduce.job import Job
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Summaries
from hpcprof.reduce.standstill.position import PositionScan
from hpcprof.reduce.wording import counted, duration, rank_list
from hpcprof.store.stops import reason_for, stops_in

# A recorder flushes once a second, and a launcher ends a job's ranks within a few seconds of each other.
_EARLY_NS = 3 * 10**9
_DEVICE_TABLES = {"kernel_dispatch", "memory_copy", "cuda_api", "hip_api", "opencl_api"}


def describe(results: Results, report: Report) -> None:
    describe_stops(results.job, results.summaries, report)


def describe_stops(job: Job, summaries: Summaries, report: Report) -> None:
    """Corrects the ranks' entries, so it comes before all that reads them."""
    files = job.launch.files
    homes = {file.info.rank: file.path.parent for file in files}
    ranks = {rank["rank"]: rank for rank in report["ranks"]}
    found = {
        stop.rank: stop
        for folder in sorted(set(homes.values()))
        for stop in stops_in(folder)
        if homes.get(stop.rank, folder) == folder
    }
    report["stopped_recordings"] = []
    for number, stop in sorted(found.items()):
        rank = ranks.get(number)
        report["stopped_recordings"].append(
            {
                "rank": number,
                "cause": stop.cause,
                "recorded_ns": rank["elapsed_ns"] if rank else 0,
                "lost": stop.lost,
                "lost_is_final": stop.end_state is not None,
            }
        )
        if rank:
            rank["dropped"] += stop.lost
            # It went on from where it was last seen, so that says nothing of a hang or of how it ended.
            rank["open_calls"] = []
            summaries.of(PositionScan).pop(number, None)
            if stop.end_state:
                rank["end_state"], rank["exit_code"] = stop.end_state, stop.exit_code


def add_warnings(results: Results, report: Report) -> None:
    report["warnings"][:0] = [*about_stops(report), *_about_silence(report)]
    report["warnings"] += _about_devices(results, report)


def about_stops(report: Report) -> Iterator[str]:
    by_cause = defaultdict(list)
    for stop in report["stopped_recordings"]:
        by_cause[stop["cause"]].append(stop)
    for cause, stops in by_cause.items():
        first = min(stop["recorded_ns"] for stop in stops)
        when = f"after {duration(first)}" if first else "at the start"
        lost = counted(sum(stop["lost"] for stop in stops), "event")
        final = all(stop["lost_is_final"] for stop in stops)
        yield (
            f"Recording stopped on {rank_list(stop['rank'] for stop in stops)}{', first' if len(stops) > 1 else ''} "
            f"{when} ({reason_for(cause)}). The job went on, with {'' if final else 'at least '}{lost} lost."
        )


def _about_silence(report: Report) -> Iterator[str]:
    """A recorder that is killed, or whose file system takes nothing more, leaves no note."""
    explained = {stop["rank"] for stop in report["stopped_recordings"]}
    lost = [rank for rank in report["ranks"] if rank["end_state"] == "lost" and rank["rank"] not in explained]
    last = max(rank["end_ns"] for rank in report["ranks"])
    # Where another rank ran to a good end, so most likely did these.
    margin = 0 if any(rank["exit_code"] == 0 for rank in report["ranks"]) else _EARLY_NS
    if early := [rank for rank in lost if last - rank["end_ns"] > margin]:
        gap = duration(last - min(rank["end_ns"] for rank in early))
        yield (
            f"The record of {rank_list(rank['rank'] for rank in early)} breaks off {'up to ' if len(early) > 1 else ''}"
            f"{gap} before the job's end: a recorder was killed or could not write, or a node failed. Later events "
            "are absent, and are not counted."
        )


def _about_devices(results: Results, report: Report) -> Iterator[str]:
    killed = (rank["rank"] for rank in report["ranks"] if rank["end_state"] in ("signaled", "lost"))
    if ranks := [rank for rank in killed if not _DEVICE_TABLES.isdisjoint(results.job.row_counts[rank])]:
        yield (
            f"The last kernels and copies of {rank_list(ranks)} may be absent, and are not counted: a process that is "
            "killed cannot collect them from the device."
        )
