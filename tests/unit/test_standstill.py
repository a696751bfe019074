"""Hangs and endings in jobs that are written event by event."""

import time

import numpy as np
import pytest
from support.handmade_job import NODE_ZERO, WORLD, HandmadeJob

from hpcprof.reduce.standstill import graph
from hpcprof.reduce.standstill.holds import Hold, Patience
from hpcprof.reduce.status import read_status
from hpcprof.report.render import print_status
from hpcprof.store.info import Status
from hpcprof.store.reader import RankReader
from hpcprof.store.schema import RequestState, Role, Special

SECOND = 10**9


def killed(directory, size, seconds=6, **options):
    """After one healthy collective."""
    job = HandmadeJob(directory, size, end=seconds * SECOND, **options)
    for rank in job:
        rank.collective(0, 1000, "MPI_Barrier", pid=1, tid=1)
        rank.killed()
    return job


def stuck(rank, name, start=SECOND, **columns):
    rank.add("mpi_api", name, start, rank.end, unfinished=1, **{"pid": 1, "tid": 1, **columns})


def stuck_in_collective(rank, name="MPI_Allreduce", role=Role.ALL_TO_ALL, comm=WORLD, **columns):
    stuck(rank, name, role=role, comm=comm, seq=rank.next(comm), **columns)


def stuck_receiving(rank, peer, **columns):
    stuck(rank, "MPI_Recv", **rank.message(Role.RECEIVE, peer), **columns)


def status_of(job):
    job.close()
    return read_status(job.directory, jobs=1)


def named(job):
    hang = status_of(job)["hang"]
    return hang and (hang["kind"], hang["call"], hang["waiting_ranks"], hang["missing_ranks"])


def test_a_cycle_of_sends_and_the_rank_behind_it(tmp_path):
    job = killed(tmp_path, 3)
    for rank in (0, 1):
        stuck(job[rank], "MPI_Send", **job[rank].message(Role.SEND, 1 - rank))
    stuck_in_collective(job[2])
    hang = status_of(job)["hang"]
    assert (hang["kind"], hang["call"], hang["cycle"]) == ("cycle", "MPI_Send", [0, 1])
    assert hang["behind"] == [{"call": "MPI_Allreduce", "waiting_ranks": [2], "missing_ranks": [0, 1]}]


def test_like_cycles_are_one_hang(tmp_path):
    job = killed(tmp_path, 4)
    for rank in job:
        stuck_receiving(rank, rank.rank ^ 1)
    hang = status_of(job)["hang"]
    assert (hang["waiting_ranks"], hang["cycle"]) == ([0, 1, 2, 3], [0, 1])


def test_a_long_transfer_is_no_cycle(tmp_path):
    job = killed(tmp_path, 2)
    stuck(job[0], "MPI_Send", **job[0].message(Role.SEND, 1))
    stuck_receiving(job[1], 0)
    assert named(job) is None


def test_collectives_on_two_communicators_in_opposite_orders(tmp_path):
    job = killed(tmp_path, 2)
    job.communicator(7, [0, 1])
    stuck_in_collective(job[0])
    stuck_in_collective(job[1], "MPI_Barrier", comm=7)
    assert named(job) == ("cycle", "MPI_Allreduce", [0], [1])


def test_a_different_collective_that_has_returned(tmp_path):
    job = killed(tmp_path, 3)
    job[0].collective(2000, 3000, "MPI_Bcast", Role.FROM_ROOT, root=0, pid=1, tid=1)
    for rank in job:
        stuck_in_collective(rank)
    assert named(job) == ("different_collectives", "MPI_Allreduce", [1, 2], [0])


def test_roots_that_differ(tmp_path):
    job = killed(tmp_path, 2)
    for rank in job:
        stuck_in_collective(rank, "MPI_Bcast", Role.FROM_ROOT, root=1 - rank.rank)
    calls = [entry["call"] for entry in status_of(job)["hang"]["different"]]
    assert calls == ["MPI_Bcast with root 1", "MPI_Bcast with root 0"]


@pytest.mark.parametrize("works", [False, True])
def test_any_source_hangs_only_when_no_rank_can_send(tmp_path, works):
    job = killed(tmp_path, 3)
    stuck_receiving(job[0], Special.ANY)
    stuck_receiving(job[1], 0)
    if works:
        job[2].add("marker_api", "step", 5 * SECOND, 5 * SECOND + 10)
    else:
        stuck_receiving(job[2], 0)
    assert named(job) == (None if works else ("cycle", "MPI_Recv", [0, 1, 2], [0, 1, 2]))


def test_ranks_that_all_wait_for_any_source(tmp_path):
    job = killed(tmp_path, 2)
    for rank in job:
        stuck_receiving(rank, Special.ANY)
    hang = status_of(job)["hang"]
    assert (hang["cycle"], hang["headline"]) == ([0, 1], "ranks 0-1 waited for each other")


def test_a_manager_waits_long_for_its_workers(tmp_path):
    job = killed(tmp_path, 3, seconds=30)
    stuck_receiving(job[0], Special.ANY)
    status = status_of(job)
    assert status["hang"] is None and status["waiting"]["missing_ranks"] == [1, 2]


def test_a_peer_that_has_exited(tmp_path):
    job = killed(tmp_path, 2)
    stuck_receiving(job[0], 1)
    job[1].end = SECOND
    job[1].writer.info.end_state, job[1].writer.info.exit_code = "exited", 0
    status = status_of(job)
    assert (status["hang"]["kind"], status["hang"]["missing_ranks"]) == ("ended", [1])
    assert status["verdict"][0].endswith("First to go: rank 1, exited without calling MPI_Finalize.")


def test_a_wait_is_for_the_requests_that_have_not_completed(tmp_path):
    job = killed(tmp_path, 4)
    for request, peer in enumerate((1, 2), 1):
        job[0].receive(2000, 2100, peer, "MPI_Irecv", request=request, pid=1, tid=1)
    job[0].add("mpi_requests", "MPI_Irecv", 3000, 3100, state=RequestState.COMPLETED, request=1, pid=1)
    job[0].send(4000, 4100, 3, "MPI_Isend", request=3, pid=1, tid=1)  # short, so it has left
    stuck(job[0], "MPI_Waitall")
    assert named(job) == ("silent", "MPI_Waitall", [0], [2])


def test_sendrecv_waits_for_the_source_that_it_had_before(tmp_path):
    job = killed(tmp_path, 3)
    job[0].send(2000, 2100, 1, "MPI_Sendrecv", pid=1, tid=1)
    job[0].request(2000, 2100, Role.RECEIVE, 2, "MPI_Sendrecv", pid=1)
    stuck(job[0], "MPI_Sendrecv", **job[0].message(Role.SEND, 1))
    assert named(job) == ("silent", "MPI_Sendrecv", [0], [2])


def test_ranks_that_all_poll_for_each_other(tmp_path):
    job = killed(tmp_path, 2)
    seconds = np.arange(1, 6) * SECOND
    for rank in job:
        rank.receive(2000, 2100, 1 - rank.rank, "MPI_Irecv", request=1, pid=1, tid=1)
        rank.add("mpi_api", "MPI_Test", seconds, seconds + SECOND - 10, polls=10**6, pid=1, tid=1)
        stuck(rank, "MPI_Test", rank.end - 5)
    assert named(job) == ("cycle", "MPI_Test", [0, 1], [0, 1])


@pytest.mark.parametrize(("seconds", "hung"), [(30, False), (100, True)])
def test_absent_ranks_and_mpi_finalize_are_given_a_minute(tmp_path, seconds, hung):
    absent, ending = killed(tmp_path / "absent", 3, seconds, absent=[2]), killed(tmp_path / "ending", 2, seconds)
    for rank in absent:
        stuck_in_collective(rank)
    stuck_in_collective(ending[1], "MPI_Finalize", Role.LOOSE)
    found = status_of(absent)["hang" if hung else "waiting"]
    assert (found["missing_ranks"], found["unrecorded_ranks"]) == ([], [2])
    assert named(ending) == (("silent", "MPI_Finalize", [1], [0]) if hung else None)


@pytest.mark.parametrize("phase", [SECOND // 10, 10 * SECOND])
def test_a_compute_phase_that_the_job_has_shown_is_found_without_reading_all(tmp_path, monkeypatch, phase):
    job = killed(tmp_path, 2, seconds=20)
    starts = 2000 + 100 * np.arange(40 * 16384)
    starts[5 * 16384 + 7 :] += phase
    for rank in job:
        rank.add("mpi_api", "MPI_Put", starts, starts + 50, pid=1, tid=1)
    stuck_in_collective(job[0], start=12 * SECOND)
    read, original = set(), RankReader._read_chunk

    def noting(reader, table, columns, first, *rest):
        read.add((table, first))
        return original(reader, table, columns, first, *rest)

    monkeypatch.setattr(RankReader, "_read_chunk", noting)
    assert (named(job) is None) == (phase > SECOND)
    assert 0 < sum(table == "mpi_api" for table, _ in read) <= 15


def test_a_paused_rank_may_be_getting_on_unseen(tmp_path):
    job = killed(tmp_path, 2)
    stuck_in_collective(job[0])
    job[1].add("pauses", "--duration", 2000, job.end, unfinished=1)
    assert named(job) is None


def test_mpi_abort_comes_first_although_all_end_together(tmp_path):
    job = killed(tmp_path, 3, seconds=2)
    stuck(job[2], "MPI_Abort")
    assert status_of(job)["verdict"] == ["The job did not end normally. First to go: rank 2, which called MPI_Abort."]


def test_a_rank_that_works_for_a_while_and_then_crashes_did_not_hang(tmp_path):
    job = killed(tmp_path, 2)
    stuck_in_collective(job[0])
    job[1].killed(11)
    assert named(job) is None


def test_a_stale_heartbeat_is_not_a_running_job(tmp_path):
    job = HandmadeJob(tmp_path, 1, info=lambda rank: {"start_wall_ns": time.time_ns() - 101 * SECOND})
    job[0].writer.info.end_state = "running"
    job[0].writer.flush(Status(NODE_ZERO + SECOND))
    job[0].end = SECOND
    status = status_of(job)
    assert status["ranks"][0]["end_state"] == "lost" and status["ranks"][0]["heartbeat_age_ns"] >= 100 * SECOND
    assert status["verdict"][0].startswith("No heartbeat from rank 0 for 1")


def test_a_live_heartbeat_counts_whatever_the_wall_clocks_say(tmp_path, monkeypatch):
    job = HandmadeJob(tmp_path, 2)  # its wall clock is decades behind
    job[0].writer.info.end_state = "running"
    job[0].writer.flush(Status(NODE_ZERO + SECOND))
    job[1].killed(11)
    job[1].writer.close(Status(NODE_ZERO + SECOND))
    monkeypatch.setattr(time, "sleep", lambda seconds: job[0].writer.flush(Status(NODE_ZERO + 2 * SECOND)))
    verdict = read_status(tmp_path, jobs=1)["verdict"]
    job[0].writer.close(Status(NODE_ZERO + 2 * SECOND))
    assert verdict == ["The job is running. No hang was found.", "First to go: rank 1, killed by SIGSEGV."]


def test_many_ranks_read_like_few(tmp_path, capsys):
    lengths = []
    for size in (4, 12):
        job = killed(tmp_path / str(size), size)
        for rank in range(size - 1):
            stuck_receiving(job[rank], rank + 1)
        print_status(status_of(job))
        lengths.append(len((text := capsys.readouterr().out).splitlines()))
    assert lengths[0] == lengths[1] and "Held up in turn: ranks 0-9 in MPI_Recv" in text


def test_a_cycle_through_twenty_thousand_ranks():
    size = 20_000
    holds = [Hold("", "", [r], 0, 0, Patience.CERTAIN, frozenset([(r + 1) % size]), blocked=[r]) for r in range(size)]
    stuck_ranks = graph.stuck_graph(holds, range(size), ())
    assert [len(cause) for cause in graph.causes(stuck_ranks)] == [2 * size]
    assert graph.shortest_cycle(stuck_ranks, 0) == list(range(size))


def enqueue(rank, name="ncclAllReduce", comm=5, ends=False, role=Role.ALL_TO_ALL, **columns):
    number = rank.next("calls") + 1
    columns = {"seq": rank.next(comm, role, columns.get("peer")), "comm_size": 2, "comm_rank": rank.rank, **columns}
    rank.add("rccl_api", name, 2000 * number, 2000 * number + 10, role=role, comm=comm, correlation=number, **columns)
    if ends:
        rank.add("kernel_dispatch", "ncclDevKernel", 2000 * number + 20, 2000 * number + 90, collective=number)


def wait_for_devices(job):
    for rank in job:
        rank.add("hip_api", "hipStreamSynchronize", SECOND, rank.end, unfinished=1, waits=1)


def test_a_host_that_ran_ahead_does_not_make_the_other_late(tmp_path):
    job = killed(tmp_path, 2, seconds=20)
    for rank in job:
        enqueue(rank, ends=True)
        enqueue(rank, "ncclAllGather")
    enqueue(job[0])
    wait_for_devices(job)
    assert named(job) == ("unfinished", "ncclAllGather", [0, 1], [])


def test_device_collectives_on_two_communicators_in_opposite_orders(tmp_path):
    job = killed(tmp_path, 2)
    for rank in job:
        enqueue(rank, comm=5), enqueue(rank, comm=6)  # these ended, but their records are held back
        enqueue(rank, comm=5 + rank.rank)
    wait_for_devices(job)
    assert named(job) == ("cycle", "ncclAllReduce", [0], [1])


def test_a_watchdogs_abort_does_not_hide_the_hang(tmp_path):
    job = killed(tmp_path, 2, seconds=8)
    for rank in job:
        enqueue(rank, ends=True)
    enqueue(job[0])
    job[0].add("hip_api", "hipStreamSynchronize", SECOND, 7 * SECOND + 30, waits=1)
    job[0].add("rccl_api", "ncclCommAbort", 7 * SECOND, 7 * SECOND + 50)
    job[0].add("kernel_dispatch", "ncclDevKernel", 5000, 7 * SECOND + 20, collective=2)
    job[0].killed(6)
    hang = status_of(job)["hang"]
    assert (hang["waiting_ranks"], hang["missing_ranks"], hang["waited_ns"]) == ([0], [1], 6 * SECOND)


def test_device_collectives_of_different_sizes(tmp_path):
    job = killed(tmp_path, 2)
    for rank in job:
        enqueue(rank, bytes=8 << rank.rank)
    assert named(job) == ("different_collectives", "ncclAllReduce", [0], [1])


def test_a_cycle_of_device_receives(tmp_path):
    job = killed(tmp_path, 2)
    for rank in job:
        enqueue(rank, "ncclRecv", role=Role.RECEIVE, peer=1 - rank.rank)
    wait_for_devices(job)
    assert named(job) == ("cycle", "ncclRecv", [0, 1], [0, 1])


@pytest.mark.parametrize("why", ["the host does not wait", "a graph ran them", "the device was drained"])
def test_a_collective_without_a_kernel_is_not_always_stuck(tmp_path, why):
    job = killed(tmp_path, 2, seconds=20)
    for rank in job:
        enqueue(rank)
        if why == "a graph ran them":
            rank.add("kernel_dispatch", "ncclDevKernel", 5000, 6000, graph=1)
        if why == "the device was drained":
            rank.add("hip_api", "hipDeviceSynchronize", 5000, 6000, waits=1)
    if why != "the host does not wait":
        wait_for_devices(job)
    assert named(job) is None


@pytest.mark.parametrize(
    ("code", "told"),
    [
        (143, "ranks 0-1, killed by SIGTERM."),
        (139, "rank 1, killed by SIGTERM; rank 0, killed by SIGSEGV. A recording stopped early, so which went first"),
    ],
)
def test_a_rank_whose_recording_stopped_was_not_the_first_to_go(tmp_path, code, told):
    job = killed(tmp_path, 2, seconds=20)
    job[0].writer.info.exit_code, job[1].end = code, 2 * SECOND
    (tmp_path / "rank-1.stopped-ENOSPC.lost-7.signaled-143").touch()
    line = status_of(job)["verdict"][0]
    assert line.startswith(f"The job did not end normally: {told}") and "before any other" not in line
