import pytest
from support.mpis import OPEN_MPI
from support.recorded import ranks_in

from hpcprof.store.schema import RequestState


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return OPEN_MPI.build(
        tmp_path_factory.mktemp("unusual"), "mpi_unusual.cpp", "-DOMPI_SKIP_MPICXX", "-lstdc++", "-ldl"
    )


@pytest.fixture
def record(program, tmp_path):
    def rank_of(case):
        result = OPEN_MPI.record(tmp_path, 1, program, case, cwd=tmp_path)
        (rank,) = ranks_in(tmp_path)
        rank.output = result.stdout
        return rank

    return rank_of


def test_an_exception_loses_only_the_call_that_it_left(record):
    rank = record("exception")
    assert (rank.counts("mpi_api")["MPI_Barrier"], rank.status.dropped, rank.status.open_calls) == (10, 1, [])


def test_an_exception_from_one_kind_of_wrapper_does_not_silence_the_other(record):
    rank = record("exceptions_in_turn")
    calls = rank.counts("mpi_api")
    assert (calls["MPI_Scan"], calls["MPI_Barrier"], rank.status.dropped, rank.status.open_calls) == (1, 1, 2, [])


def test_calls_from_a_callback(record):
    assert record("callback").counts("mpi_api") == {"MPI_Init_thread": 1, "MPI_Barrier": 10, "MPI_Finalize": 1}


def test_a_communicator_freed_during_a_receive(record):
    assert [(row.peer, row.seq) for row in record("freed_while_receiving").rows("mpi_api", name="MPI_Recv")] == [(0, 0)]


def test_a_receive_behind_many_cancelled_ones_gets_the_first_message(record):
    assert [row.seq for row in record("many_cancels").rows("mpi_requests", state=RequestState.COMPLETED)] == [0]


def test_a_thread_that_gets_no_ring_counts_its_loss(record):
    assert record("no_descriptors_left").status.dropped == 10


def test_a_short_read_has_the_bytes_that_came(record):
    assert [row.bytes for row in record("short_read").rows("mpi_api", name="MPI_File_read_at")] == [8]


def test_dladdr_finds_the_mpi_library(record):
    assert "/libmpi.so" in record("own_library").output
