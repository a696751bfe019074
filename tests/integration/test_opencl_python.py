"""The OpenCL probe under mpi4py and pyopencl, which brings its own loader."""

import json
import sys
from statistics import median

import pytest
from support.mpis import WHEEL
from support.programs import APPS, ROOT
from support.recorded import ranks_in

from hpcprof.store.schema import Direction, MemoryAction


@pytest.fixture
def env(tmp_path):
    return {"XDG_CACHE_HOME": tmp_path / "cache"}


def test_the_files_hold_what_each_rank_issued(tmp_path, env):
    WHEEL.record(tmp_path / "run", 2, sys.executable, APPS / "opencl_ranks.py", tmp_path, env=env)
    ranks = ranks_in(tmp_path / "run")
    assert [rank.info.rank for rank in ranks] == [0, 1]
    for rank in ranks:
        issued = json.loads((tmp_path / f"{rank.info.rank}.json").read_text())
        assert [[row.name, row.grid_x] for row in rank.rows("kernel_dispatch")] == issued["kernels"]
        assert rank.counts("opencl_api")["clEnqueueNDRangeKernel"] == len(issued["kernels"])
        for direction in Direction:
            assert [row.bytes for row in rank.rows("memory_copy", direction=direction)] == issued.get(
                direction.name, []
            )
        for action in MemoryAction:
            assert [row.bytes for row in rank.rows("memory_allocation", action=action)] == issued["buffers"]
        assert rank.counts("mpi_api")["MPI_Barrier"] == 1
        assert (rank.status.dropped, rank.info.warnings) == (0, [])


def test_the_demo_has_one_slow_rank(tmp_path, env):
    WHEEL.record(tmp_path / "run", 4, sys.executable, ROOT / "analysis/demo.py", env=env)
    kernel_ns = {}
    for rank in ranks_in(tmp_path / "run"):
        assert rank.counts("marker_api")["step"] == 20
        kernel_ns[rank.info.rank] = median(row.end - row.start for row in rank.rows("kernel_dispatch", name="relax"))
    assert max(kernel_ns, key=kernel_ns.get) == 2
