"""--trace and --level, on a program with MPI, OpenCL and NVTX calls."""

import sys

import pytest
from support.programs import HPCPROF, run

import hpcprof

SCRIPT = """
import numpy as np, nvtx, pyopencl as cl
from mpi4py import MPI
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)
kernel = cl.Kernel(cl.Program(context, "kernel void zero(global int* a) { *a = 0; }").build(), "zero")
with nvtx.annotate("step"):
    kernel(queue, (1,), None, buffer)
    cl.enqueue_copy(queue, np.empty(64, np.uint8), buffer)
    MPI.COMM_WORLD.Ibarrier().Wait()
"""
ESSENTIAL = {"kernel_dispatch", "mpi_api"}


@pytest.mark.parametrize(
    ("options", "level", "categories"),
    [
        (["--level", "0"], "0", ESSENTIAL),
        ([], "1", ESSENTIAL | {"memory_copy", "memory_allocation", "marker_api", "opencl_api"}),
        (["--trace", "memory_copy,marker_api"], "3", {"memory_copy", "marker_api"}),
    ],
)
def test_only_what_was_asked_for_is_recorded(tmp_path, options, level, categories):
    run(HPCPROF, "-o", tmp_path, *options, sys.executable, "-c", SCRIPT)
    recorded = hpcprof.open(tmp_path)
    assert set(recorded.categories) == categories
    assert recorded.info(0).level == level
    assert len(recorded.events("mpi_requests")) == ("mpi_api" in categories)
    assert (recorded.info(0).mpi_size, recorded.report()["recording"]["dropped"]) == (1, 0)


def test_an_unknown_category_lists_the_known(tmp_path):
    message = run(HPCPROF, "--trace", "mpi_api,kernels", "true", status=2, cwd=tmp_path).stderr
    assert "'mpi_api,kernels'" in message and "kernel_dispatch" in message and "rocdecode_api" in message
