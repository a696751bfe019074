"""The reducer's stages, in order: scan each rank, match across ranks, trace the waits. Then the analyses report."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from hpcprof.clock.alignment import ClockMap
from hpcprof.errors import HpcprofError, RankFileError
from hpcprof.reduce.analyses import ANALYSES
from hpcprof.reduce.device_endpoints import DeviceEndpointScan
from hpcprof.reduce.endpoints import EndpointScan
from hpcprof.reduce.exchange import Mail, Workers, local_workers
from hpcprof.reduce.job import Job, Survey, open_job, survey
from hpcprof.reduce.matching import ClockErrors, Matcher, Matching
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Plan, ScanType, Summaries, scan_ranks
from hpcprof.reduce.waits import Waits, analyse_period, plan_periods, slice_edges
from hpcprof.store.launches import RankFile

_BATCH_FILES = 32
_BATCH_ROWS = 1 << 20
_PARTITION_ROWS = 1 << 20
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
    partitions = partitions or 1 + job.rows("mpi_api", "mpi_requests", "rccl_api") // _PARTITION_ROWS
    has_regions = job.rows("marker_api") > 0
    recorded = np.array([file.info.rank for file in job.launch.files])
    summaries = _scan(job, workers, Plan(recorded, partitions, has_regions, channels, scratch, job.ended_well))
    mailed = summaries.of(EndpointScan)[None] + summaries.of(DeviceEndpointScan)[None]
    errors, edges = ClockErrors(job), slice_edges(mailed.samples)

    matching = Matching()
    for matched in workers.map(
        "matching", Matcher(errors, list(summaries.failed), edges, has_regions), range(partitions)
    ):
        matching.absorb(matched)

    waits = Waits.none(job.launch.size)
    periods = plan_periods(matching.waits_per_slice)
    for found in workers.map("tracing waits", partial(analyse_period, errors, edges, has_regions), periods):
        waits.absorb(found)

    results = Results(job, summaries, mailed, matching, waits, channels)
    report: Report = {}
    for analysis in ANALYSES:
        analysis.describe(results, report)
    return report


def survey_all(workers: Workers, paths: Sequence[Path]) -> Iterator[Survey | RankFileError]:
    batches = [paths[first : first + _BATCH_FILES] for first in range(0, len(paths), _BATCH_FILES)]
    for surveys in workers.map("opening rank files", _survey_batch, batches):
        yield from surveys


def _survey_batch(paths: Sequence[Path], mail: Mail) -> list[Survey | RankFileError]:
    return [survey(path) for path in paths]


def _scan(job: Job, workers: Workers, plan: Plan) -> Summaries:
    scans: list[ScanType] = [
        EndpointScan,
        DeviceEndpointScan,
        *(analysis.scan for analysis in ANALYSES if analysis.scan and (plan.has_regions or not analysis.needs_regions)),
    ]
    return scan_job(job, workers, plan, scans, "reading events")


def scan_job(job: Job, workers: Workers, plan: Plan, scans: Sequence[ScanType], activity: str) -> Summaries:
    summaries = Summaries()
    for batch in workers.map(activity, partial(scan_ranks, scans, plan), _batches(job)):
        summaries.absorb(batch)
    if len(summaries.failed) == len(job.launch.files):
        raise HpcprofError(str(summaries.failed[min(summaries.failed)]))
    return summaries


def _batches(job: Job) -> list[list[tuple[RankFile, ClockMap]]]:
    batches: list[list[tuple[RankFile, ClockMap]]] = [[]]
    rows = 0
    for file in job.launch.files:
        if len(batches[-1]) == _BATCH_FILES or rows >= _BATCH_ROWS:
            batches.append([])
            rows = 0
        batches[-1].append((file, job.clocks[file.info.clock]))
        rows += sum(job.row_counts[file.info.rank].values())
    return batches
