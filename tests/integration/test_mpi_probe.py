"""What tests/apps/mpi_calls.c leaves in the rank files, on every MPI. The expected values are read off its source."""

from collections import Counter

import pytest
from support import mpis
from support.programs import need, run
from support.recorded import ranks_in

import hpcprof
from hpcprof.store.schema import RequestState, Role, Special


@pytest.fixture(scope="module", params=mpis.ALL, ids=lambda mpi: mpi.name)
def job(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calls")
    request.param.record(folder / "out", 4, request.param.build(folder, "mpi_calls.c"), folder / "data")
    return request.param, ranks_in(folder / "out")


@pytest.fixture
def ranks(job):
    return job[1]


def test_the_ranks_and_the_library_are_known(job):
    mpi, ranks = job
    assert [(r.info.rank, r.info.size, r.info.mpi_size, r.info.exit_code) for r in ranks] == [
        (n, 4, 4, 0) for n in range(4)
    ]
    for rank in ranks:
        assert rank.info.libraries["mpi"].endswith(f"({mpi.abi} ABI)")
        assert (rank.status.dropped, rank.status.open_calls, rank.info.warnings) == (0, [], [])


def test_blocking_messages(ranks):
    def messages(rank):
        rows = [row for row in ranks[rank].rows("mpi_api") if 10 <= row.tag <= 13]
        return [(row.name, row.role, row.peer, row.tag, row.seq, row.bytes) for row in rows]

    assert messages(0) == [
        ("MPI_Send", Role.SEND, 1, 10, 0, 12),
        ("MPI_Ssend", Role.SEND, 1, 10, 1, 16),
        ("MPI_Send", Role.SEND, 1, 11, 0, 20),
        ("MPI_Send", Role.SEND, 1, 12, 0, 24),
        ("MPI_Send", Role.SEND, Special.NULL_PROCESS, 13, Special.NONE, 0),
    ]
    assert messages(1) == [
        ("MPI_Recv", Role.RECEIVE, 0, 10, 0, 12),
        ("MPI_Recv", Role.RECEIVE, 0, 10, 1, 16),
        ("MPI_Probe", Role.PROBE, 0, 11, 0, 20),
        ("MPI_Recv", Role.RECEIVE, 0, 11, 0, 20),
        ("MPI_Mprobe", Role.RECEIVE, 0, 12, 0, 24),
        ("MPI_Recv", Role.RECEIVE, Special.NULL_PROCESS, 13, Special.NONE, 0),
    ]
    (received,) = ranks[0].rows("mpi_requests", tag=14)
    assert (received.name, received.peer, received.bytes) == ("MPI_Sendrecv", 3, 16)


@pytest.mark.parametrize(
    ("tag", "call"),
    list(enumerate(["Wait", "Waitall", "Waitany", "Waitsome", "Test", "Testall", "Testany", "Testsome"], 20)),
)
def test_each_request_completes_once(ranks, tag, call):
    for number, rank in enumerate(ranks):
        posted = {row.request: row for row in rank.rows("mpi_api", tag=tag)}
        completed = rank.rows("mpi_requests", tag=tag)
        assert sorted(row.request for row in completed) == sorted(posted)
        assert sorted((row.name, row.peer, row.seq, row.bytes) for row in completed) == [
            *(("MPI_Irecv", (number + 3) % 4, seq, 4 * (seq + 1)) for seq in range(3)),
            *(("MPI_Isend", (number + 1) % 4, seq, 4 * (seq + 1)) for seq in range(3)),
        ]
        calls = {(row.start, row.end) for row in rank.rows("mpi_api", name=f"MPI_{call}")}
        for row in completed:
            assert (row.start, row.end) in calls
            assert row.posted == posted[row.request].start
        if call == "Wait":  # in reverse, though the sends may share a handle
            assert [row.request for row in completed] == sorted(posted, reverse=True)


def test_persistent_requests(ranks):
    rows = ranks[1].rows("mpi_requests", tag=30)
    sent = [
        (row.seq, row.peer, row.bytes) for row in rows if (row.role, row.state) == (Role.SEND, RequestState.STARTED)
    ]
    got = [
        (row.seq, row.peer, row.bytes)
        for row in rows
        if (row.role, row.state) == (Role.RECEIVE, RequestState.COMPLETED)
    ]
    assert sent == [(seq, 2, 36) for seq in range(3)]
    assert got == [(seq, 0, 36) for seq in range(3)]
    assert len(rows) == 12


def test_a_cancel_or_a_failure_leaves_no_gap_in_a_channel(ranks):
    assert [(row.state, row.seq) for row in ranks[1].rows("mpi_requests", tag=31)] == [
        (RequestState.CANCELLED, 0),
        (RequestState.COMPLETED, 0),
    ]
    assert [(row.name, row.role, row.seq) for row in ranks[1].rows("mpi_api", tag=32)] == [
        ("MPI_Send", Role.NONE, Special.NONE),
        ("MPI_Sendrecv_replace", Role.SEND, 0),
    ]


def test_collectives_have_their_bytes_and_roots(ranks):
    for number, rank in enumerate(ranks):
        own = 4 * (number + 1)
        for name, size, root in [
            ("Bcast", 40, 2),
            ("Reduce", 12, 1),
            ("Scan", 8, -1),
            ("Gather", 8, 3),
            ("Scatterv", own, 3),
            ("Allgatherv", own, -1),
            ("Alltoall", 48, -1),
            ("Alltoallv", 40, -1),
            ("Alltoallw", 20, -1),
            ("Reduce_scatter", 40, -1),
            ("Iallreduce", 28, -1),
            ("Neighbor_alltoall", 40, -1),
            ("Put", 24, -1),
            ("File_write_at_all", 32, -1),
            ("File_read_at", 16, -1),
        ]:
            assert [(row.bytes, row.root) for row in rank.rows("mpi_api", name=f"MPI_{name}")] == [(size, root)], name


def test_the_calls_of_mpi_4(job):
    mpi, ranks = job
    large = [44] if mpi is not mpis.OPEN_MPI else []  # Open MPI 4 has none of them
    assert [row.bytes for row in ranks[0].rows("mpi_api", name="MPI_Allreduce")] == [8, *large]
    if not large:
        return
    starts = [rank.rows("mpi_requests", name="MPI_Bcast_init", state=RequestState.COMPLETED) for rank in ranks]
    comm = starts[0][0].comm
    assert [[(row.comm, row.seq, row.bytes) for row in rows] for rows in starts] == [[(comm, 0, 52), (comm, 1, 52)]] * 4


def members(rank, comm, remote=0):
    runs = rank.rows("communicator_members", comm=comm, remote=remote)
    return [run.first + step * run.stride for run in runs for step in range(run.count)]


def test_members_agree_on_each_communicator(ranks):
    expected = {4: [[0, 1, 2, 3]], 8: [[0, 1, 2, 3]], 12: [[2, 0], [3, 1]], 16: [[2, 0, 3, 1]], 20: [[3, 0, 1]]}
    ids = []
    for size, groups in expected.items():
        for group in groups:
            (comm,) = {row.comm for n in group for row in ranks[n].rows("mpi_api", name="MPI_Exscan", bytes=size)}
            assert [members(ranks[n], comm) for n in group] == [group] * len(group)
            ids.append(comm)
    assert len(set(ids) - {0, 1}) == len(ids)


def test_peers_are_world_ranks(ranks):
    assert [rank.rows("mpi_requests", tag=40)[0].peer for rank in ranks] == [2, 3, 0, 1]
    across = [rank.rows("mpi_api", tag=42)[0] for rank in ranks]
    assert [row.peer for row in across] == [1, 0, 3, 2]
    (comm,) = {row.comm for row in across}
    assert members(ranks[0], comm, remote=1) == [3, 1]
    assert [rank.rows("mpi_api", name="MPI_Put")[0].peer for rank in ranks] == [1, 2, 3, 0]


def test_each_collective_is_the_same_call_on_all_members(ranks):
    arrivals = Counter(
        (row.comm, row.seq, row.name)
        for rank in ranks
        for row in rank.rows("mpi_api")
        if Role.ALL_TO_ALL <= row.role <= Role.LOOSE
    )
    sizes = {row.comm: row.size + row.remote_size for rank in ranks for row in rank.rows("communicators")}
    assert {"MPI_Win_fence", "MPI_File_close", "MPI_Finalize"} < {name for _, _, name in arrivals}
    assert arrivals == {key: sizes[key[0]] for key in arrivals}


def test_call_sites_lead_to_the_source(ranks):
    (call,) = ranks[0].rows("mpi_api", name="MPI_Scan")
    (module,) = [row for row in ranks[0].rows("modules") if row.low <= call.site < row.high]
    found = run(need("addr2line"), "-fe", module.path, hex(call.site - 1 - module.base)).stdout
    assert found.startswith("collectives\n")
    assert module.build_id in run(need("readelf"), "-n", module.path).stdout


def test_the_merge_matches_everything(ranks):
    matching = hpcprof.open(ranks[0].path.parent).report()["matching"]
    # One way: 4. On each rank: 1 + 8 * 3 + 3 + 1 + 1 around the ring, and 2 on communicators of their own.
    assert matching.pop("messages") == 4 + 4 * 32
    assert matching.pop("collectives") > 30
    assert not any(matching.values()), matching
