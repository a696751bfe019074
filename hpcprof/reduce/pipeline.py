"""The reducer's stages, in order: align clocks, scan each rank, match, trace the waits. Then the analyses report."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from hpcprof.errors import RankFileError
from hpcprof.reduce.analyses import ANALYSES
from hpcprof.reduce.analyses.origins import times_by_name
from hpcprof.reduce.analyses.ranks import RankScan
from hpcprof.reduce.clock_errors import ClockErrors
from hpcprof.reduce.critical_path.activities import ActivityScan, plan_slices
from hpcprof.reduce.critical_path.walk import begin_path
from hpcprof.reduce.device_endpoints import DeviceEndpointScan
from hpcprof.reduce.endpoints import EndpointScan
from hpcprof.reduce.event_clocks import align_by_events, needs_events
from hpcprof.reduce.exchange import Mail, Workers
from hpcprof.reduce.job import Job, Survey, open_job, survey
from hpcprof.reduce.matching import Matcher, Matching
from hpcprof.reduce.origins import Facts, find_origins
from hpcprof.reduce.parallel.local import local_workers
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import BATCH_FILES, Plan, ScanType, Summaries, scan_job
from hpcprof.reduce.timeline import detail
from hpcprof.reduce.timeline.grid import Grid
from hpcprof.reduce.traffic import Layout, Traffic
from hpcprof.reduce.waits import Waits, analyse_period, plan_periods, slice_edges

_MOST_DEFAULT_JOBS = 8  # each needs some hundred MB, and a login node is shared


def reduce_locally(
    directory: Path,
    jobs: int | None = None,
    partitions: int | None = None,
    scratch: Path | None = None,
    channels: frozenset[str] | None = None,
) -> Report:
    """The report of the newest launch under `directory`, made by this node's processes."""
    with local_workers(jobs or default_jobs(), scratch) as workers:
        return reduce_directory(directory, workers, partitions, scratch, channels)


def default_jobs() -> int:
    return min(len(os.sched_getaffinity(0)), _MOST_DEFAULT_JOBS)


def reduce_directory(
    directory: Path,
    workers: Workers,
    partitions: int | None = None,
    scratch: Path | None = None,
    channels: frozenset[str] | None = None,
) -> Report:
    job = open_job(directory, partial(survey_all, workers))
    partitions = partitions or job.default_partitions
    if needs_events(job):
        job = align_by_events(job, workers, partitions, scratch)
    has_regions = job.rows("marker_api") > 0
    recorded = np.array([file.info.rank for file in job.launch.files])
    plan = Plan(recorded, partitions, has_regions, channels, scratch, job.ended_well, path_edges=plan_slices(job))
    plan.grid = Grid.of(job)
    summaries = _scan(job, workers, plan)
    mailed = summaries.of(EndpointScan)[None] + summaries.of(DeviceEndpointScan)[None]
    errors, layout, edges = ClockErrors(job), Layout(job), slice_edges(mailed.samples)

    matching = Matching(Traffic.none(layout))
    matcher = Matcher(errors, layout, list(summaries.failed), edges, has_regions)
    for matched in workers.map("matching", matcher, range(partitions)):
        matching.absorb(matched)

    path = None
    if plan.path_edges is not None:
        path = begin_path(workers, summaries, plan.path_edges, edges, has_regions, job.launch.size)

    waits = Waits.none(job.launch.size)
    periods = plan_periods(matching.waits_per_slice)
    for found in workers.map("tracing waits", partial(analyse_period, errors, edges, has_regions, plan.grid), periods):
        waits.absorb(found)

    results = Results(job, summaries, mailed, matching, waits, plan.grid, layout, channels)
    facts = _facts(results, [period.own.start for period in periods], Plan(recorded, partitions, scratch=scratch))
    results.origins = find_origins(job, workers, waits, facts, times_by_name(summaries))
    results.path = path() if path else None
    report: Report = {}
    for analysis in ANALYSES:
        analysis.describe(results, report)
    detail.describe(results, report, workers, edges, has_regions)
    return report


def _facts(results: Results, periods: list[int], plan: Plan) -> Facts:
    ranks = results.summaries.of(RankScan)
    has_gaps, slack = np.zeros(results.job.launch.size, bool), np.zeros(results.job.launch.size, np.int64)
    end = max(rank["end_ns"] for rank in ranks.values())
    for number, rank in ranks.items():
        has_gaps[number], slack[number] = bool(rank["dropped"]), end - rank["end_ns"]
    return Facts(periods, has_gaps, slack, plan)


def survey_all(workers: Workers, paths: Sequence[Path]) -> Iterator[Survey | RankFileError]:
    size = min(1 + len(paths) // _MOST_DEFAULT_JOBS, BATCH_FILES)
    batches = [paths[first : first + size] for first in range(0, len(paths), size)]
    for surveys in workers.map("opening rank files", _survey_batch, batches):
        yield from surveys


def _survey_batch(paths: Sequence[Path], mail: Mail) -> list[Survey | RankFileError]:
    return [survey(path) for path in paths]


def _scan(job: Job, workers: Workers, plan: Plan) -> Summaries:
    scans: list[ScanType] = [
        EndpointScan,
        DeviceEndpointScan,
        *([] if plan.path_edges is None else [ActivityScan]),
        *(analysis.scan for analysis in ANALYSES if analysis.scan and (plan.has_regions or not analysis.needs_regions)),
    ]
    return scan_job(job, workers, plan, scans, "reading events")
