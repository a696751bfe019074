"""The matrix, bandwidths and slow links, on jobs whose answers are worked out by hand."""

import pytest
from support.handmade_job import HandmadeJob

from hpcprof.reduce import traffic
from hpcprof.report.render import as_text
from hpcprof.store.schema import Role

MS = 10**6
MIB = 1 << 20


def ring(folder, took, size=4, **options):
    """Ten times, each rank sends 1 MiB to the next, which is waiting. `took` gives a sender's milliseconds."""
    job = HandmadeJob(folder, size, end=200 * MS, **options)
    for turn in range(10):
        for rank in range(size):
            sent, peer = turn * 20 * MS + 1, (rank + 1) % size
            job[rank].send(sent, sent + 1, peer, bytes=MIB)
            job[peer].receive(sent - 1, sent + took(rank, turn) * MS, rank, bytes=MIB, tid=1)
    return job


def cells(matrix):
    return list(zip(*(matrix[key] for key in ("source", "target", "bytes", "messages")), strict=True))


def test_a_slow_link_is_named_with_what_it_cost(tmp_path):
    report = ring(tmp_path, lambda rank, turn: 11 if rank == 2 else 1).report()
    communication = report["communication"]
    assert cells(communication["matrix"]) == [(rank, (rank + 1) % 4, 10 * MIB, 10) for rank in range(4)]
    (rate,) = communication["bandwidth"]
    assert (rate["timed"], rate["bus_bytes_per_second"]) == (40, 40 * MIB * 1000 // 140)
    (found,) = report["findings"]
    assert (found["title"], found["cost_ns"]) == ("Messages from rank 2 to rank 3 were slow", 100 * MS)
    assert max(map(len, as_text(report).splitlines())) <= 80


def test_the_rank_behind_a_slow_link_is_no_straggler(tmp_path):
    job = ring(tmp_path, lambda rank, turn: 11 if rank == 2 else 1)
    for turn in range(10):
        for rank in job:
            rank.collective((turn * 20 + (12 if rank.rank == 3 else 2)) * MS, (turn * 20 + 13) * MS)
    report = job.report()
    assert report["stragglers"][0]["rank"] == 3
    assert [found["kind"] for found in report["findings"]] == ["slow_link"]


def test_many_ranks_are_grouped_and_their_links_join_nodes(tmp_path, monkeypatch):
    monkeypatch.setattr(traffic, "MOST_GROUPS", 3)
    job = ring(tmp_path, lambda rank, turn: 11 if rank == 3 else 1, 8, info=lambda rank: {"host": f"n{rank // 2}"})
    report = job.report()
    counts = {(source, target): count for source, target, _, count in cells(report["communication"]["matrix"])}
    assert counts == {(0, 0): 20, (0, 3): 10, (3, 3): 20, (3, 6): 10, (6, 6): 10, (6, 0): 10}
    assert report["findings"][0]["title"] == "Messages from n1 to n2 were slow"


@pytest.mark.parametrize(
    ("took", "info"),
    [
        (lambda rank, turn: 11 if rank == 2 and turn else 1, lambda rank: {}),
        (lambda rank, turn: 11 if rank % 4 == 3 else 1, lambda rank: {"host": f"n{rank // 4}"}),
        (lambda rank, turn: 4 if rank == 2 else 1, lambda rank: {"host": f"n{rank}", "clock": f"n{rank}"}),
    ],
    ids=["it was fast once", "the network is slower than memory", "within the clock error"],
)
def test_no_link_is_slow_where(tmp_path, took, info):
    assert ring(tmp_path, took, 12, info=info).report()["communication"]["slow_links"] == []


def test_only_transfer_is_timed(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    job[0].send(10, 11, 1)  # shares its MPI_Waitall with a late one
    job[0].send(90, 91, 1)
    for request in (1, 2):
        job[1].request(5, 100, Role.RECEIVE, 0, "MPI_Irecv", request=request, posted=request)
    job[0].send(110, 111, 1)  # there long before its receive
    job[1].receive(190, 191, 0)
    for seq, sent, waited_from in ((3, 210, 290), (4, 310, 311)):  # the first sender computes meanwhile
        job[0].send(sent, sent + 1, 1, "MPI_Isend", request=seq, seq=seq)
        job[0].request(waited_from, sent + 85, Role.SEND, 1, "MPI_Isend", request=seq, seq=seq, posted=sent)
        job[1].request(sent - 5, sent + 88, Role.RECEIVE, 0, "MPI_Irecv", request=seq, posted=sent - 6)
    communication = job.report()["communication"]
    assert cells(communication["matrix"]) == [(0, 1, 40, 5)]
    assert [(entry["timed"], entry["transfer_ns"]) for entry in communication["bandwidth"]] == [(1, 88)]


@pytest.mark.parametrize(
    ("call", "recorded", "bus_bytes"),
    [("MPI_Allreduce", 4000, 6000), ("MPI_Allgather", 1000, 3000), ("MPI_Alltoall", 4000, 3000)],
)
def test_bus_bandwidth_of_mpi_collectives_leaves_out_the_wait(tmp_path, call, recorded, bus_bytes):
    job = HandmadeJob(tmp_path, 4)
    for rank in job:
        rank.collective(100 * rank.rank, 400, call, bytes=recorded)
    (entry,) = job.report()["communication"]["bandwidth"]
    assert (entry["call"], entry["transfer_ns"], entry["bus_bytes_per_second"]) == (call, 100, bus_bytes * 10**7)
