"""What `hpcprof status` shows: the part of the report that needs only the end of each rank file."""

import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from hpcprof.reduce.analyses import hang, ranks, stops, verdict
from hpcprof.reduce.analyses.stacks import group_stacks
from hpcprof.reduce.job import Job, open_job
from hpcprof.reduce.parallel.local import local_workers
from hpcprof.reduce.pipeline import default_jobs, survey_all
from hpcprof.reduce.results import Report
from hpcprof.reduce.scan import Plan, scan_job
from hpcprof.reduce.standstill.position import PositionScan
from hpcprof.reduce.wording import counted, duration, rank_list, sentence

_HEARTBEAT_SECONDS = 1.5


def read_status(directory: Path, jobs: int | None = None) -> Report:
    """Of the newest launch under `directory`, to which it writes nothing."""
    with local_workers(jobs or default_jobs()) as workers:
        second_look = time.monotonic() + _HEARTBEAT_SECONDS
        job = open_job(directory, partial(survey_all, workers))
        # This machine's wall clock may be far from the job's. The scan sees whether a file has moved on meanwhile.
        if any(file.info.end_state == "lost" for file in job.launch.files):
            time.sleep(max(0, second_look - time.monotonic()))
        plan = Plan(np.array([file.info.rank for file in job.launch.files]), 1, ended_well=job.ended_well)
        summaries = scan_job(job, workers, plan, [ranks.RankScan, PositionScan], "reading the ranks' last events")
    report: Report = {}
    ranks.describe_ranks(job, summaries, report)
    stops.describe_stops(job, summaries, report)
    files = {file.info.rank: file for file in job.launch.files}
    for rank in report["ranks"]:
        rank["heartbeat_age_ns"] = max(0, time.time_ns() - files[rank["rank"]].last_wall_ns)
    hang.describe_standstill(summaries, report)
    report["stacks"] = group_stacks(job.launch.files)
    report["verdict"] = list(_verdict(report))
    report["warnings"] = list(_warnings(job, report))
    return report


def _verdict(report: Report) -> Iterator[str]:
    lost = [rank for rank in report["ranks"] if rank["end_state"] == "lost"]
    if verdict.is_running(report):
        yield "The job is running." + ("" if report["hang"] else " No hang was found.")
        yield from verdict.gone_so_far(report)
    elif len(lost) < len(report["ranks"]):
        yield verdict.abnormal_end(report) or "The job has ended normally."
    if lost:
        age = duration(min(rank["heartbeat_age_ns"] for rank in lost))
        yield (
            f"No heartbeat from {rank_list(rank['rank'] for rank in lost)} for {age}: killed, suspended, or cut off "
            "from the file system. This is where they were then."
        )
    if report["hang"]:
        yield verdict.hang_sentence(report)


def _warnings(job: Job, report: Report) -> Iterator[str]:
    if older := report["launch"]["older"]:
        yield f"The folder holds {len(older) + 1} launches. This is the newest, {job.launch.key}."
    yield from stops.about_stops(report)
    if unreadable := report["unreadable_files"]:
        first = unreadable[0]
        yield sentence(f"Left out {counted(len(unreadable), 'file')}, such as {first['path']}: {first['reason']}")
    if report["missing_ranks"]:
        yield f"No data from {rank_list(report['missing_ranks'])}."
    if dropped := [rank["rank"] for rank in report["ranks"] if rank["dropped"]]:
        yield f"Events were dropped on {rank_list(dropped)}."
    ranks_by_text = defaultdict(list)
    for file in job.launch.files:
        for text in dict.fromkeys(file.info.warnings):
            ranks_by_text[text].append(file.info.rank)
    yield from (sentence(f"{rank_list(alike)}: {text}") for text, alike in ranks_by_text.items())
