"""pytest itself is the recorded MPI program here, and reads its own run while that is being written.

`make test` runs these as `mpiexec -n 3 hpcprof -o DIR pytest --with-mpi tests/ranks`.
"""

import os
import time

import numpy as np
import pytest
from mpi4py import MPI
from support.programs import wait_until

import hpcprof

pytestmark = pytest.mark.mpi(min_size=3)
WORLD = MPI.COMM_WORLD


def flushed_run():
    """The run, once it holds all that any rank has done so far."""
    mark = WORLD.bcast(time.monotonic_ns() % 10_000)
    WORLD.Sendrecv_replace(np.zeros(1), MPI.PROC_NULL, mark, MPI.PROC_NULL, mark)

    def caught_up():
        try:
            run = hpcprof.open(os.environ["HPCPROF_OUTPUT"])
        except hpcprof.errors.HpcprofError:  # the recorders are still starting
            return None
        events = run.events("mpi_api", columns=["name", "tag"])
        marked = events["rank"][(events["name"] == "MPI_Sendrecv_replace") & (events["tag"] == mark)]
        return len(set(marked)) == WORLD.size and run

    run = wait_until(caught_up)
    gather_gently()
    return run


def gather_gently():
    request = WORLD.Ibarrier()
    wait_until(request.Test)


def test_each_rank_finds_its_own_messages():
    right, left = (WORLD.rank + 1) % WORLD.size, (WORLD.rank - 1) % WORLD.size
    request = WORLD.Isend(np.zeros(100 + WORLD.rank), right, tag=20_001)
    WORLD.Recv(np.empty(200), MPI.ANY_SOURCE, tag=20_001)
    request.Wait()
    table = flushed_run().events("mpi_api", rank=WORLD.rank).to_pandas().query("tag == 20_001")
    assert table[["name", "peer", "bytes"]].values.tolist() == [
        ["MPI_Isend", right, 8 * (100 + WORLD.rank)],
        ["MPI_Recv", left, 8 * (100 + left)],
    ]


def test_ranks_agree_on_a_communicators_identity():
    half = WORLD.Split(WORLD.rank % 2)
    half.Exscan(np.zeros(3), np.zeros(3))
    events = flushed_run().events("mpi_api", rank=WORLD.rank)
    ids = WORLD.allgather(int(events["comm"][events["name"] == "MPI_Exscan"][-1]))
    assert ids[0] == ids[2] != ids[1]


def test_the_rank_that_is_late_with_a_python_object_is_named():
    if WORLD.rank == 1:
        time.sleep(1.5)
        WORLD.send({"late": True}, dest=0)
    elif WORLD.rank == 0:
        assert WORLD.recv(source=1) == {"late": True}
    gather_gently()
    waits = {entry["call"]: entry for entry in flushed_run().report()["waits"]["by_call"]}
    assert (waits["MPI_Mprobe"]["kind"], waits["MPI_Mprobe"]["late_rank"]) == ("late_sender", 1)
    assert waits["MPI_Mprobe"]["wait_ns"] > 0.5e9
