"""Kernels and waits by region, in real OpenCL and MPI programs with NVTX ranges."""

import sys
import sysconfig
from pathlib import Path

from support.mpis import WHEEL
from support.programs import APPS, HPCPROF, build, missing, run
from support.recorded import ranks_in
from support.regions import column

from hpcprof.reduce.pipeline import reduce_locally

POCL = Path("/etc/OpenCL/vendors/pocl.icd")


def test_kernels_are_charged_to_the_regions_that_launched_them(tmp_path):
    headers = list(Path(sysconfig.get_path("platlib")).glob("nvidia/*/include/nvtx3"))
    if not headers or not Path("/usr/include/CL/cl.h").exists() or not POCL.exists():
        missing("nvidia-nvtx, ocl-icd-opencl-dev or pocl-opencl-icd")
    program = build(tmp_path / "regions", "regions_opencl.c", f"-I{headers[0].parent}", "-lOpenCL", "-ldl")
    run(HPCPROF, "-o", tmp_path / "out", program, env={"OCL_ICD_VENDORS": POCL, "POCL_CACHE_DIR": tmp_path / "cache"})
    (rank,) = ranks_in(tmp_path / "out")
    kernels = rank.rows("kernel_dispatch")
    assert kernels[0].start > max(row.end for row in rank.rows("marker_api"))

    def time_of(*regions):
        return sum(row.end - row.start for row in kernels if row.name.removeprefix("in_") in regions)

    report = reduce_locally(tmp_path / "out", jobs=1)
    assert column(report, "kernels") == {"step": 21, "step/solve": 18, "step/solve/smooth": 12, "output": 1}
    assert column(report, "kernel_ns") == {
        "step": time_of("step", "solve", "smooth"),
        "step/solve": time_of("solve", "smooth"),
        "step/solve/smooth": time_of("smooth"),
        "output": time_of("output"),
    }
    assert (column(report, "copies"), column(report, "device_wait_ns")) == ({"output": 1}, {})
    (finish,) = rank.rows("opencl_api", name="clFinish")
    outside = report["regions"]["outside"]
    assert (outside["kernel_ns"], outside["device_wait_ns"]) == (time_of("none"), finish.end - finish.start)
    assert not any(report["regions"]["unplaced"].values())


def test_waits_are_charged_to_the_regions_in_which_they_fell(tmp_path):
    WHEEL.record(tmp_path, 2, sys.executable, APPS / "regions_mpi.py")
    first, second = ranks_in(tmp_path)
    sums = zip(*(rank.rows("mpi_api", name="MPI_Allreduce") for rank in (first, second)), strict=True)
    in_sum = sum(abs(one.start - other.start) for one, other in sums)
    halos = zip(
        first.rows("mpi_api", name="MPI_Send"),
        *(second.rows("mpi_api", name=call) for call in ("MPI_Irecv", "MPI_Wait")),
        strict=True,
    )
    in_halo = sum(
        max(0, send.start - wait.start) + (post.start - send.start) * (send.start < post.start <= send.end)
        for send, post, wait in halos
    )
    waits = column(reduce_locally(tmp_path, jobs=1), "mpi_wait_ns")
    assert waits == {"step": in_sum + in_halo, "step/sum": in_sum, "step/halo": in_halo}
