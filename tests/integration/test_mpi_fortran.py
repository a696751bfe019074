import pytest
from support import mpis
from support.recorded import ranks_in


@pytest.mark.parametrize("interface", [1, 2, 3], ids=["mpif.h", "use mpi", "use mpi_f08"])
@pytest.mark.parametrize("mpi", mpis.SYSTEM, ids=lambda mpi: mpi.name)
def test_each_call_is_recorded_once(tmp_path, mpi, interface):
    program = mpi.build(tmp_path, "fortran_calls.F90", f"-DINTERFACE={interface}", "-fallow-argument-mismatch")
    mpi.record(tmp_path / "out", 2, program)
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
            ("Finalize", 0),
        ]
        assert [row.bytes for row in rank.rows("mpi_requests", name="MPI_Irecv")] == [24]
        (executable,) = rank.rows("modules", path=str(program))
        assert [row.name for row in calls if not executable.low <= row.site < executable.high] == []
