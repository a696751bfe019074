from collections import namedtuple

import numpy as np
import pytest
from support.handmade_job import HandmadeJob, caused, waited

from hpcprof.reduce import waits as stage_three

Wait = namedtuple("Wait", "rank late start end collective")


def test_a_delay_relayed_down_a_chain_is_charged_to_its_origin(tmp_path):
    job = HandmadeJob(tmp_path, 4)
    job[0].send(500, 501, peer=1)
    job[1].receive(0, 505, peer=0)
    job[1].send(510, 511, peer=2)
    job[2].receive(10, 515, peer=1)
    job[2].send(700, 701, peer=3)  # rank 2 adds a delay of its own
    job[3].receive(0, 705, peer=2)
    report = job.report()
    assert (waited(report), caused(report)) == ([0, 500, 500, 700], [1500, 0, 200, 0])


def test_waiting_that_both_did_excuses_neither(tmp_path):
    job = HandmadeJob(tmp_path, 3)
    for rank, arrival in enumerate([0, 200, 400]):
        job[rank].collective(arrival, 410)
    job[0].send(700, 701, peer=1)
    job[1].receive(420, 705, peer=0)
    assert caused(job.report()) == [280, 0, 600]


def random_job(directory, seed, size=6, operations=400):
    """Messages and barriers between random ranks, and the waits in them."""
    random = np.random.default_rng(seed)
    job = HandmadeJob(directory, size)
    groups = {1: range(size), 2: [0, 1, 2], 3: [2, 4, 5]}
    for comm, members in groups.items():
        job.communicator(comm, members)
    now, waits = [0] * size, []
    for _ in range(operations):
        comm = random.choice([0, 1, 2, 3], p=[0.8, 0.04, 0.08, 0.08])
        members = groups[comm] if comm else random.choice(size, 2, replace=False).tolist()
        for rank in members:
            now[rank] += int(random.integers(1, 10**7))
        late = max(members, key=now.__getitem__) if comm else members[0]
        arrival = now[late]
        for rank in members:
            end = max(now[rank], arrival) + 10
            if comm:
                job[rank].collective(now[rank], end, comm=comm)
            elif rank == late:
                job[rank].send(now[rank], end, peer=members[1])
            else:
                job[rank].receive(now[rank], end, peer=late)
            if now[rank] < arrival:
                waits.append(Wait(rank, late, now[rank], arrival, bool(comm)))
            now[rank] = end
    for rank in job:
        rank.end = max(now)
    return job, waits


def reference_causes(waits, size):
    charge = {wait: wait.end - wait.start for wait in waits}
    result = [0.0] * size
    for wait in sorted(waits, key=lambda wait: -wait.end):
        mine = [other for other in waits if other.rank == wait.rank and other.end <= wait.start]
        theirs = [other for other in waits if other.rank == wait.late and other.end < wait.end]
        meetings = [other.end for other in mine if other.late == wait.late]
        meetings += [other.end for other in theirs if other.late == wait.rank and other.end <= wait.start]
        meetings += {other.end for other in mine if other.collective} & {other.end for other in theirs}
        since = max(meetings, default=-1)
        mine, theirs = ([other for other in side if other.end > since] for side in (mine, theirs))
        my_time, their_time = (sum(other.end - other.start for other in side) for side in (mine, theirs))
        share = min(1, max(0, (their_time - my_time) / (wait.end - wait.start)))
        for other in theirs:
            charge[other] += charge[wait] * share * (other.end - other.start) / their_time
        result[wait.late] += charge[wait] * (1 - share)
    return result


def waited_by_rank(waits, size):
    return [sum(wait.end - wait.start for wait in waits if wait.rank == rank) for rank in range(size)]


@pytest.mark.parametrize("seed", range(3))
def test_random_jobs_agree_with_a_plain_reference(tmp_path, seed):
    job, waits = random_job(tmp_path, seed)
    report = job.report(partitions=3)
    assert waited(report) == waited_by_rank(waits, job.size)
    assert caused(report) == pytest.approx(reference_causes(waits, job.size), abs=2)
    assert report["waits"]["cut_short_ns"] == 0


@pytest.mark.parametrize(("lookback", "cut_short"), [(10**6, False), (1, True)])
def test_periods_lose_no_wait_and_own_up_to_what_they_cut_short(tmp_path, monkeypatch, lookback, cut_short):
    monkeypatch.setattr("hpcprof.reduce.endpoints.SAMPLE_STRIDE", 1)
    for name, value in {"SAMPLE_STRIDE": 1, "SLICE_CALLS": 5, "PERIOD_WAITS": 30, "LOOKBACK_WAITS": lookback}.items():
        monkeypatch.setattr(stage_three, name, value)
    job, waits = random_job(tmp_path, seed=7)
    report = job.report()
    expected = waited_by_rank(waits, job.size)
    assert (waited(report), report["waits"]["total_ns"]) == (expected, sum(expected))
    assert sum(caused(report)) == pytest.approx(sum(expected), abs=200)
    assert any("To bound memory" in warning for warning in report["warnings"]) == cut_short
    if not cut_short:
        assert caused(report) == pytest.approx(reference_causes(waits, job.size), abs=50)
