import pytest
from support import mpis
from support.programs import run
from support.recorded import ranks_in


@pytest.mark.parametrize("interface", [1, 2, 3], ids=["mpif.h", "use mpi", "use mpi_f08"])
@pytest.mark.parametrize("mpi", mpis.SYSTEM, ids=lambda mpi: mpi.name)
def test_results_are_the_same_and_each_call_is_recorded_once(tmp_path, mpi, interface):
    program = mpi.build(tmp_path, "fortran_calls.F90", f"-DINTERFACE={interface}", "-fallow-argument-mismatch")
    printed = mpi.record(tmp_path / "out", 2, program, cwd=tmp_path).stdout
    assert (tmp_path / "by name").exists()
    assert printed.startswith("7 8 9 1 2 11 12 1 2 1 1 2 11 0 11 12 0 0 2 0 ")
    assert printed == run(*mpi.launch(2), program, cwd=tmp_path).stdout
    ranks = ranks_in(tmp_path / "out")
    assert len(ranks) == 2
    for rank in ranks:
        calls = rank.rows("mpi_api")
        assert [(row.name.removeprefix("MPI_"), row.bytes) for row in calls] == [
            ("Init", 0),
            ("Comm_dup", 0),
            *[("Allreduce", 4)] * 3,
            ("Irecv", 32),
            ("Isend", 24),
            ("Waitall", 0),
            ("Sendrecv", 16),
            ("Alltoallv", 16),
            ("Barrier", 0),
            ("Bcast", 12),
            ("Allgather", 8),
            ("Bcast", 16),
            ("Irecv", 32),
            ("Send", 12),
            ("Wait", 0),
            ("Irecv", 16),
            ("Send", 8),
            ("Waitany", 0),
            ("File_open", 0),
            ("File_close", 0),
            ("Finalize", 0),
        ]
        received = [(row.peer, row.tag, row.bytes) for row in rank.rows("mpi_requests", name="MPI_Irecv")]
        assert received == [(1 - rank.info.rank, tag, size) for tag, size in [(5, 24), (7, 12), (8, 8)]]
        (executable,) = rank.rows("modules", path=str(program))
        assert [row.name for row in calls if not executable.low <= row.site < executable.high] == []
