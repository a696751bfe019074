import pytest
from support.handmade_job import WALL_ZERO, WORLD, HandmadeJob, caused, totals, waited

from hpcprof.store.schema import RequestState, Role, Special


def test_a_receive_waits_until_its_send_begins(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    job[0].receive(100, 320, peer=1)
    job[1].send(300, 310, peer=0)
    job[1].send(400, 410, peer=0)
    job[0].receive(500, 510, peer=1)
    job[0].receive(600, 610, peer=Special.NULL_PROCESS)
    report = job.report()
    assert (waited(report), caused(report)) == ([200, 0], [0, 200])
    assert report["ranks"][0]["time"]["mpi_transfer_ns"] == 40
    assert (report["matching"]["messages"], report["matching"]["unmatched_endpoints"]) == (2, {})
    assert [(entry["rank"], entry["caused_wait_ns"]) for entry in report["stragglers"]] == [(1, 200)]


def test_a_waitall_waits_as_long_as_its_latest_sender(tmp_path):
    job = HandmadeJob(tmp_path, 3)
    for sender, sent in ((1, 200), (2, 350)):
        job[0].add("mpi_api", "MPI_Irecv", sender, sender + 1, role=Role.RECEIVE, request=sender, bytes=999)
        job[0].request(100, 400, Role.RECEIVE, sender, "MPI_Irecv", request=sender, posted=sender)
        job[sender].send(sent, sent + 5, peer=0)
    job[0].add("mpi_api", "MPI_Waitall", 100, 400)
    report = job.report()
    assert (waited(report), caused(report)) == ([250, 0, 0], [0, 0, 250])
    assert totals(report, "mpi_api")["MPI_Irecv"]["bytes"] == 16


def test_a_wildcard_receive_gets_the_message_that_its_posting_earned(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    job[1].send(50, 60, peer=0, bytes=1)
    job[1].send(300, 310, peer=0, bytes=2)
    job[0].receive(100, 320, peer=1, seq=0, bytes=2)
    job[0].request(400, 410, Role.RECEIVE, 1, "MPI_Irecv", seq=1, bytes=1, request=1, posted=10)
    report = job.report()
    assert (report["matching"]["messages"], waited(report)) == (2, [200, 0])


def test_a_matched_probe_does_the_waiting_and_its_receive_moves_the_bytes(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    job[1].send(300, 310, peer=0, bytes=2)
    job[0].receive(100, 320, peer=1, name="MPI_Mprobe", bytes=2)
    job[0].add("mpi_api", "MPI_Mrecv", 400, 410, bytes=2)
    report = job.report()
    assert (report["matching"]["messages"], waited(report)) == (1, [200, 0])
    assert [totals(report, "mpi_api")[name]["bytes"] for name in ("MPI_Mprobe", "MPI_Mrecv")] == [0, 2]


def test_a_probe_waits_for_the_send_that_a_later_receive_takes(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    job[1].send(300, 305, peer=0)
    job[0].add("mpi_api", "MPI_Probe", 100, 310, role=Role.PROBE, comm=WORLD, peer=1, tag=0, seq=0)
    job[0].receive(320, 330, peer=1)
    report = job.report()
    assert (report["matching"]["messages"], waited(report), caused(report)) == (1, [200, 0], [0, 200])


def test_a_send_waits_for_its_receive_unless_it_was_buffered(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    job[0].send(10, 20, peer=1)
    job[1].receive(50, 60, peer=0)
    job[0].send(100, 320, peer=1)
    job[1].receive(300, 330, peer=0)
    job[0].send(400, 410, peer=1, name="MPI_Isend", request=1)
    job[0].request(500, 700, Role.SEND, 1, "MPI_Isend", seq=2, request=1, posted=400)
    job[1].request(800, 810, Role.RECEIVE, 0, "MPI_Irecv", request=1, posted=650)
    report = job.report()
    assert (waited(report), caused(report)) == ([350, 0], [0, 350])
    assert [(entry["call"], entry["kind"], entry["wait_ns"]) for entry in report["waits"]["by_call"]] == [
        ("MPI_Send", "late_receiver", 200),
        ("MPI_Isend", "late_receiver", 150),
    ]
    assert report["matching"]["causality_violations"] == 0


def test_a_cancelled_persistent_send_gives_way_to_the_next(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    job[1].add("mpi_api", "MPI_Send_init", 1, 2, bytes=8)
    for start, posted, state in (
        (10, 10, RequestState.STARTED),
        (20, 10, RequestState.CANCELLED),
        (300, 300, RequestState.STARTED),
        (310, 300, RequestState.COMPLETED),
    ):
        job[1].request(start, start + 5, Role.SEND, 0, "MPI_Send_init", state, seq=0, request=1, posted=posted)
    job[0].receive(100, 320, peer=1)
    report = job.report()
    assert (report["matching"]["messages"], report["matching"]["unmatched_endpoints"]) == (1, {})
    assert waited(report) == [200, 0]
    assert totals(report, "mpi_api")["MPI_Send_init"]["bytes"] == 8


def test_sendrecv_is_both_ends_and_a_freed_receive_takes_its_message(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    for rank, start in ((0, 100), (1, 250)):
        job[rank].send(start, 300, peer=1 - rank, name="MPI_Sendrecv")
        job[rank].request(start, 300, Role.RECEIVE, 1 - rank, "MPI_Sendrecv")
    job[0].request(400, 410, Role.RECEIVE, 1, "MPI_Irecv", RequestState.FREED, bytes=64, request=1, posted=390)
    job[1].send(900, 910, peer=0)
    report = job.report()
    assert (report["matching"]["messages"], waited(report)) == (3, [150, 0])
    assert report["matching"]["causality_violations"] == 0
    assert totals(report, "mpi_api")["MPI_Sendrecv"]["bytes"] == 32


def test_what_cannot_be_matched_is_counted_and_causes_no_wait(tmp_path):
    job = HandmadeJob(tmp_path, 3, absent=[2])
    job[0].receive(0, 900, peer=1, tag=1, bytes=4)
    job[1].send(800, 810, peer=0, tag=1, bytes=5)
    job[0].receive(0, 900, peer=1, tag=2)
    job[1].send(800, 810, peer=0, tag=2, seq=0)
    job[1].send(820, 830, peer=0, tag=2, seq=0)
    job[0].receive(0, 900, peer=1, tag=3)
    job[0].receive(0, 900, peer=1, tag=4, unfinished=1)
    job[1].send(800, 810, peer=0, tag=4)
    job[0].receive(0, 900, peer=1, tag=5, seq=Special.NONE)
    job[0].receive(0, 900, peer=1, comm=0)
    job[0].receive(0, 900, peer=2)
    job[0].receive(0, 900, peer=Special.OUTSIDE)
    report = job.report()
    assert report["matching"]["unmatched_endpoints"] == {
        "sizes_differ": 2,
        "duplicate_sequence_number": 3,
        "no_send": 1,
        "no_receive": 1,
        "no_sequence_number": 1,
        "unknown_communicator": 1,
        "peer_not_recorded": 1,
        "peer_outside_job": 1,
    }
    assert (report["matching"]["messages"], waited(report), report["missing_ranks"]) == (0, [0, 0], [2])


@pytest.mark.parametrize(
    ("role", "root", "waits", "charges"),
    [
        (Role.ALL_TO_ALL, Special.NONE, [300, 100, 0, 200], [0, 0, 600, 0]),
        (Role.LOOSE, Special.NONE, [300, 100, 0, 200], [0, 0, 600, 0]),
        (Role.FROM_ROOT, 1, [200, 0, 0, 100], [0, 300, 0, 0]),
        (Role.TO_ROOT, 3, [0, 0, 0, 200], [0, 0, 200, 0]),
        (Role.PREFIX, Special.NONE, [200, 0, 0, 0], [0, 200, 0, 0]),
    ],
)
def test_each_role_waits_for_the_members_that_it_needs(tmp_path, role, root, waits, charges):
    job = HandmadeJob(tmp_path, 4)
    job.communicator(5, [3, 1, 0, 2])
    for rank, arrival in enumerate([100, 300, 400, 200]):
        job[rank].collective(arrival, 450, role=role, comm=5, root=root)
    report = job.report()
    assert (waited(report), caused(report), report["matching"]["collectives"]) == (waits, charges, 1)


@pytest.mark.parametrize(("role", "violations"), [(Role.LOOSE, 0), (Role.ALL_TO_ALL, 1)])
def test_leaving_before_the_peer_arrives_is_no_wait(tmp_path, role, violations):
    job = HandmadeJob(tmp_path, 2)
    job[0].collective(100, 200, role=role)
    job[1].collective(300, 310, role=role)
    report = job.report()
    assert (waited(report), report["matching"]["causality_violations"]) == ([0, 0], violations)


def test_a_nonblocking_collective_waits_only_in_the_call_that_completes_it(tmp_path):
    job = HandmadeJob(tmp_path, 3)
    operation = {"role": Role.ALL_TO_ALL, "comm": WORLD, "seq": 0, "request": 1}
    for rank, posted, wait in ((0, 10, 200), (1, 20, 600), (2, 500, None)):
        job[rank].add("mpi_api", "MPI_Iallreduce", posted, posted + 5, **operation)
        if wait:
            job[rank].add("mpi_api", "MPI_Wait", wait, 700)
            job[rank].add("mpi_requests", "MPI_Iallreduce", wait, 700, state=1, posted=posted, **operation)
    report = job.report()
    assert (waited(report), caused(report), report["matching"]["collectives"]) == ([300, 0, 0], [0, 0, 300], 1)


def test_collectives_that_disagree_or_lack_members(tmp_path):
    job = HandmadeJob(tmp_path, 3, absent=[2])
    job[0].collective(0, 100, name="MPI_Barrier")
    job[1].collective(90, 100, name="MPI_Allreduce")
    job[0].collective(200, 300)
    job[1].collective(250, 300)
    job[0].collective(400, 500, seq=2)
    job[0].collective(410, 500, seq=2, tid=2)
    job[1].collective(490, 500, seq=2)
    report = job.report()
    assert (report["matching"]["inconsistent_collectives"], report["matching"]["incomplete_collectives"]) == (2, 1)
    assert waited(report) == [50, 0]
    assert any("lower bound" in warning for warning in report["warnings"])


def test_set_up_makes_no_straggler(tmp_path):
    job = HandmadeJob(tmp_path, 2, end=10**9)
    job[0].collective(0, 9 * 10**8, name="MPI_Init")
    job[1].collective(8 * 10**8, 9 * 10**8, name="MPI_Init_thread")
    report = job.report()
    assert (report["stragglers"], report["findings"], waited(report)) == ([], [], [0, 0])
    (entry,) = report["waits"]["by_call"]
    assert (entry["call"], entry["kind"], entry["wait_ns"], entry["late_rank"]) == ("MPI_Init", "setup", 8 * 10**8, 1)


def test_tasks_with_their_own_world_are_never_matched(tmp_path):
    job = HandmadeJob(tmp_path, 2, info=lambda rank: {"mpi_size": 1})
    job[0].collective(0, 100)
    job[1].collective(90, 100)
    report = job.report()
    assert (waited(report), report["matching"]["collectives"]) == ([0, 0], 0)
    assert any("MPI_COMM_WORLD had one member" in warning for warning in report["warnings"])


@pytest.mark.parametrize(("lateness", "named"), [(10**6, []), (10**8, [1])])
def test_a_rank_is_named_only_beyond_the_clock_error(tmp_path, lateness, named):
    job = HandmadeJob(tmp_path, 2, end=10**9, info=lambda rank: {"clock": f"c{rank}", "start_wall_ns": WALL_ZERO})
    job[0].collective(0, lateness + 10)
    job[1].collective(lateness, lateness + 10)
    report = job.report()
    assert report["clocks"][1]["method"] == "wall"
    assert 10**6 < report["ranks"][1]["clock_error_ns"] < 10**8
    assert (caused(report), [entry["rank"] for entry in report["stragglers"]]) == ([0, lateness], named)
