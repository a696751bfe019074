"""The pass that places the clocks which samples did not, from the job's messages and collectives."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

import numpy as np

from hpcprof.clock.events.evidence import MEETING, ORDER, Digest, Evidence, Outline, Question
from hpcprof.clock.events.placing import MISMATCH, TOO_LITTLE, EventAligner
from hpcprof.reduce.arrays import combine
from hpcprof.reduce.device_endpoints import DeviceEndpointScan
from hpcprof.reduce.endpoints import COLLECTIVES, FOR_CLOCKS, RECEIVES, SENDS, EndpointScan
from hpcprof.reduce.exchange import Mail, Topic, Workers
from hpcprof.reduce.job import Job, open_job
from hpcprof.reduce.parallel.local import local_workers
from hpcprof.reduce.precedence import find_evidence
from hpcprof.reduce.scan import Plan, scan_job
from hpcprof.store.codec import Array

_ORDERS, _MEETINGS = Topic("orders", ORDER), Topic("meetings", MEETING)
_ACTIVITY = "aligning clocks"


def needs_events(job: Job) -> bool:
    unplaced = any(clock.method not in ("reference", "samples") for clock in job.clocks.values())
    return unplaced and not any(file.info.clock_option == "wall" for file in job.launch.files)


def open_aligned(directory: Path) -> Job:
    """The newest launch, on the timeline that its report has."""
    job = open_job(directory)
    if not needs_events(job):
        return job
    with local_workers(1) as workers:
        return align_by_events(job, workers, job.default_partitions)


def align_by_events(job: Job, workers: Workers, partitions: int, scratch: Path | None = None) -> Job:
    aligner = EventAligner(job.evidence, job.clocks)
    if not job.rows("mpi_api", "rccl_api"):
        return replace(job, clocks=aligner.refuse(TOO_LITTLE))
    ranks = np.array([file.info.rank for file in job.launch.files])
    clock_of, counted_late = np.zeros(job.launch.size, np.int32), np.zeros(job.launch.size, bool)
    clock_of[ranks] = [aligner.numbers[file.info.clock] for file in job.launch.files]
    counted_late[ranks] = [job.evidence[file.info.clock].counted_late for file in job.launch.files]

    plan = Plan(ranks, partitions, scratch=scratch, for_clocks=True)
    failed = scan_job(job, workers, plan, [EndpointScan, DeviceEndpointScan], "reading events for the clocks").failed
    # Where ranks may have begun to count at different operations, one disagreement shows that they did.
    if any(list(workers.map(_ACTIVITY, _Prover(clock_of, counted_late, list(failed)), range(partitions)))):
        return replace(job, clocks=aligner.refuse(MISMATCH))

    def ask(question: Question) -> Digest:
        digests = workers.map(_ACTIVITY, partial(_answer, question), range(partitions))
        return reduce(lambda total, digest: question.shrink(total + digest), digests)

    return replace(job, clocks=aligner.align(ask(Outline()), ask))


@dataclass
class _Prover:
    """Mails a partition's evidence to itself. True if a rank that counted late disagrees about a collective."""

    clock_of: Array
    counted_late: Array
    failed: list[int]

    def __call__(self, partition: int, mail: Mail) -> bool:
        own = range(partition, partition + 1)
        endpoints = (mail.receive(FOR_CLOCKS[topic], own) for topic in (SENDS, RECEIVES, COLLECTIVES))
        sends, receives, calls = (rows[~np.isin(rows["rank"], self.failed)] for rows in endpoints)
        evidence, disagreeing = find_evidence(sends, receives, calls, self.clock_of)
        for topic, rows in ((_ORDERS, evidence.orders), (_MEETINGS, evidence.meetings)):
            mail.send(topic, np.full(len(rows), partition, np.min_scalar_type(partition)), rows)
        return bool(self.counted_late[disagreeing].any())


def _answer(question: Question, partition: int, mail: Mail) -> Digest:
    orders, meetings = (mail.receive(topic, range(partition, partition + 1)) for topic in (_ORDERS, _MEETINGS))
    order = np.argsort(combine(meetings["comm"], meetings["seq"], meetings["clock"]), kind="stable")
    return question(Evidence(orders, meetings.take(order)))
