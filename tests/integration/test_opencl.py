"""The OpenCL probe, under C programs on the system's loader and PoCL."""

import signal
from collections import Counter
from itertools import pairwise
from pathlib import Path
from statistics import median

import pytest
from support.programs import APPS, HPCPROF, ROOT, build, missing, need, run
from support.recorded import ranks_in

from hpcprof.store.schema import Direction, MemoryAction

UP, DOWN, ACROSS = Direction.HOST_TO_DEVICE, Direction.DEVICE_TO_HOST, Direction.DEVICE_TO_DEVICE
PIXEL = 16


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if not Path("/usr/include/CL/cl.h").exists() or not Path("/etc/OpenCL/vendors/pocl.icd").exists():
        missing("ocl-icd-opencl-dev or pocl-opencl-icd")
    folder = tmp_path_factory.mktemp("opencl")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd")
        patch.setenv("POCL_CACHE_DIR", str(folder / "cache"))
        yield folder


@pytest.fixture(scope="module")
def program(folder):
    return build(folder / "cases", "opencl_cases.c", "-pthread", "-lOpenCL")


@pytest.fixture(scope="module")
def discrete(folder):
    return {"LD_PRELOAD": build(folder / "discrete.so", "opencl_discrete.c", "-shared", "-fPIC", "-ldl")}


def record(folder, *command, dropped=0, **options):
    result = run(HPCPROF, "-o", folder, *command, **options)
    (rank,) = ranks_in(folder)
    assert (rank.status.dropped, rank.info.warnings) == (dropped, [])
    rank.output = result.stdout
    return rank


def with_calls(rank, table):
    """Each row with the call that issued it, in the order of issue."""
    calls = {call.correlation: call for call in rank.rows("opencl_api")}
    return [(row, calls[row.correlation]) for row in sorted(rank.rows(table), key=lambda row: row.correlation)]


def check_causality(rank, table):
    """For a program in which each wait covers all that its thread issued before."""
    waits = rank.rows("opencl_api", waits=1)
    for row, call in with_calls(rank, table):
        wait = next(wait for wait in waits if wait.tid == call.tid and wait.start >= call.start)
        assert call.start <= row.start <= row.end <= wait.end
        assert row.tid == call.tid


@pytest.mark.usefixtures("folder")
def test_declarations_agree_with_the_headers():
    run(need("c++"), "-std=c++17", "-fsyntax-only", f"-I{ROOT / 'src_cpp'}", APPS / "opencl_declarations.cpp")


def test_kernels(program, tmp_path):
    rank = record(tmp_path, program, "kernels")
    assert [
        (call.name, row.name, (row.grid_x, row.grid_y, row.grid_z), (row.block_x, row.block_y, row.block_z))
        for row, call in with_calls(rank, "kernel_dispatch")
    ] == [
        ("clEnqueueNDRangeKernel", "spin", (8, 6, 4), (4, 3, 2)),
        ("clEnqueueNDRangeKernel", "spin", (5, 1, 1), (0, 0, 0)),
        ("clEnqueueTask", "spin", (1, 1, 1), (1, 1, 1)),
        ("clEnqueueNativeKernel", "(native kernel)", (1, 1, 1), (1, 1, 1)),
    ]
    check_causality(rank, "kernel_dispatch")
    once = "CreateContext CreateCommandQueue BuildProgram CreateBuffer EnqueueTask EnqueueNativeKernel Finish"
    assert rank.counts("opencl_api") == {"clEnqueueNDRangeKernel": 3, **{f"cl{name}": 1 for name in once.split()}}
    (device,) = rank.rows("devices")
    assert (device.name, device.api) == (rank.output.strip(), "opencl")
    assert {row.device for row in rank.rows("kernel_dispatch")} == {device.device}
    assert "Portable Computing Language" in rank.info.libraries["opencl"]
    (module,) = rank.rows("modules", path=str(program))
    assert all(module.low <= call.site < module.high for call in rank.rows("opencl_api"))


def test_copies(program, tmp_path):
    rank = record(tmp_path, program, "copies")
    copies = with_calls(rank, "memory_copy")
    assert all(row.name == call.name for row, call in copies)
    assert [(row.name.removeprefix("clEnqueue"), row.direction, row.bytes, call.waits) for row, call in copies] == [
        ("WriteBuffer", UP, 100, 0),
        ("ReadBuffer", DOWN, 101, 1),
        ("CopyBuffer", ACROSS, 102, 0),
        ("FillBuffer", Direction.FILL, 104, 0),
        ("WriteBufferRect", UP, 5 * 3 * 2, 1),
        ("ReadBufferRect", DOWN, 7 * 3 * 2, 0),
        ("CopyBufferRect", ACROSS, 9 * 3 * 2, 0),
        ("WriteImage", UP, 2 * 3 * PIXEL, 1),
        ("ReadImage", DOWN, 3 * 3 * PIXEL, 1),
        ("FillImage", Direction.FILL, 4 * 3 * PIXEL, 0),
        ("CopyImage", ACROSS, 5 * 3 * PIXEL, 0),
        ("CopyImageToBuffer", ACROSS, 6 * 3 * PIXEL, 0),
        ("CopyBufferToImage", ACROSS, 7 * 3 * PIXEL, 0),
        ("SVMMemcpy", UP, 200, 1),
        ("SVMMemcpy", DOWN, 201, 0),
        ("SVMMemcpy", ACROSS, 202, 0),
        ("SVMMemcpy", Direction.HOST_TO_HOST, 203, 0),
        ("SVMMemFill", Direction.FILL, 204, 0),
    ]
    check_causality(rank, "memory_copy")


def test_maps_of_host_memory_are_no_copies(program, tmp_path):
    rank = record(tmp_path, program, "maps")
    assert [call.waits for call in rank.rows("opencl_api", name="clEnqueueMapBuffer")] == [1, 1, 1]
    assert rank.rows("memory_copy") == []


def test_maps_of_device_memory_are_copies(program, discrete, tmp_path):
    rank = record(tmp_path, program, "maps", env=discrete)
    assert [(call.name, row.direction, row.bytes) for row, call in with_calls(rank, "memory_copy")] == [
        ("clEnqueueMapBuffer", DOWN, 100),
        ("clEnqueueMapBuffer", DOWN, 101),
        ("clEnqueueUnmapMemObject", UP, 101),
        ("clEnqueueUnmapMemObject", UP, 102),
        ("clEnqueueMapImage", DOWN, 2 * 3 * PIXEL),
        ("clEnqueueSVMMap", DOWN, 300),
        ("clEnqueueSVMUnmap", UP, 300),
    ]
    assert [device.bus_id for device in rank.rows("devices")] == ["0001:c1:02.3"]


def test_allocations(program, tmp_path):
    rank = record(tmp_path, program, "allocations")
    assert [(call.name, row.action, row.bytes) for row, call in with_calls(rank, "memory_allocation")] == [
        ("clCreateBuffer", MemoryAction.ALLOCATE, 1000),
        ("clReleaseMemObject", MemoryAction.FREE, 1000),
        ("clCreateImage", MemoryAction.ALLOCATE, 8 * 4 * PIXEL),
        ("clReleaseMemObject", MemoryAction.FREE, 8 * 4 * PIXEL),
        ("clCreateBuffer", MemoryAction.ALLOCATE, 2000),
        ("clSVMAlloc", MemoryAction.ALLOCATE, 3000),
        ("clSVMFree", MemoryAction.FREE, 3000),
        ("clSVMAlloc", MemoryAction.ALLOCATE, 4000),
        ("clEnqueueSVMFree", MemoryAction.FREE, 4000),
    ]
    for free in rank.rows("memory_allocation", action=MemoryAction.FREE):
        allocation, _ = rank.rows("memory_allocation", bytes=free.bytes)
        assert (allocation.action, allocation.address, allocation.device) == (MemoryAction.ALLOCATE, free.address, 0)
    (flush,) = rank.rows("opencl_api", name="clFlush")
    _, parent_freed = rank.rows("memory_allocation", bytes=1000)
    assert parent_freed.start >= flush.end  # its sub-buffer kept it alive


def test_the_application_sees_no_difference(program, tmp_path):
    alone = run(program, "observations").stdout
    assert "time -7 0" in alone
    assert "time 0 1" in alone
    rank = record(tmp_path, program, "observations")
    assert rank.output == alone
    assert len({row.stream for row in rank.rows("memory_copy")}) == 10


def test_no_event_is_leaked(program, tmp_path):
    assert int(record(tmp_path, program, "references").output) <= 2  # the program's own, and the latest event's


@pytest.mark.parametrize("rate", [1, 0.98, 1.02])
def test_times_on_a_device_clock_that_drifts(program, discrete, tmp_path, rate):
    rank = record(tmp_path, program, "timed", env={**discrete, "CLOCK_RATE": rate})
    check_causality(rank, "kernel_dispatch")
    kernels = [row for row, _ in with_calls(rank, "kernel_dispatch")]
    assert all(earlier.end <= later.start for earlier, later in pairwise(kernels))
    own = [int(end) - int(start) for start, end in map(str.split, rank.output.splitlines())]
    ratios = [(row.end - row.start) / length for row, length in zip(kernels, own, strict=True)]
    assert max(ratios) < 1.001
    assert median(ratios) > 0.999 / max(rate, 1)


def test_work_without_times_is_counted(program, discrete, tmp_path):
    rank = record(tmp_path, program, "kernels", env={**discrete, "CLOCK_RATE": 0}, dropped=4)
    assert rank.rows("kernel_dispatch") == []


@pytest.mark.parametrize("wait", ["finish", "waiting_on_another_queue", "blocking_read", "polling"])
def test_what_a_wait_saw_survives_a_kill(program, tmp_path, wait):
    rank = record(tmp_path, program, f"killed_after_{wait}", status=None)
    assert rank.info.exit_code == 128 + signal.SIGKILL
    assert rank.counts("memory_copy")["clEnqueueFillBuffer"] == 50


def test_exit_without_a_wait(program, tmp_path):
    assert record(tmp_path, program, "exit_after_callback").counts("memory_copy") == {"clEnqueueFillBuffer": 50}


def test_work_that_never_ran_is_counted_and_hides_none(program, tmp_path):
    assert record(tmp_path, program, "never_run", dropped=3).counts("memory_copy") == {"clEnqueueFillBuffer": 1}


def test_threads_that_share_a_queue(program, tmp_path):
    rank = record(tmp_path, program, "threads", status=None)
    assert rank.info.exit_code == 128 + signal.SIGKILL
    assert sorted(Counter(row.stream for row in rank.rows("memory_copy")).values()) == [550, 3 * 550]
    check_causality(rank, "memory_copy")


def test_a_forked_child_leaves_the_work_to_its_parent(program, tmp_path):
    assert record(tmp_path, program, "forked").counts("memory_copy") == {"clEnqueueFillBuffer": 1}


def test_dlopen_and_dlsym(folder, tmp_path):
    rank = record(tmp_path, build(folder / "dlopen", "opencl_dlopen.c", "-ldl"))
    assert [call.name for call in rank.rows("opencl_api")] == [
        "clCreateContext",
        "clCreateCommandQueueWithProperties",
        "clCreateBuffer",
        "clEnqueueWriteBuffer",
    ]
    assert [row.bytes for row in rank.rows("memory_copy")] == [5]
