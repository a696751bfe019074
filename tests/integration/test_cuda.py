"""The CUDA probe, loaded by a stand-in for the driver. NVIDIA's own libcupti walks every buffer."""

import os
import signal
import time

import pytest
from support.cuda import NEWEST, RELEASES, release
from support.programs import APPS, HPCPROF, ROOT, build, run, started, wait_until
from support.recorded import ranks_in

from hpcprof.errors import HpcprofError
from hpcprof.store.schema import Direction, HostMemory, MemoryAction

ALLOCATE, FREE = MemoryAction.ALLOCATE, MemoryAction.FREE


@pytest.fixture(scope="module")
def cuda():
    return release(RELEASES[-1])


@pytest.fixture(scope="module", params=RELEASES)
def everything(request, tmp_path_factory):
    return release(request.param).record(tmp_path_factory.mktemp("cuda"), "everything")


def calls_of(rank):
    calls = rank.rows("cuda_api")
    by_correlation = {call.correlation: call for call in calls}
    assert len(by_correlation) == len(calls)
    return by_correlation


def kernels_of(rank):
    return [row.name for row in rank.rows("kernel_dispatch")]


@pytest.mark.parametrize("name", [*RELEASES, NEWEST])
def test_declarations_agree_with_the_headers(name):
    release(name).compile(APPS / "cuda_declarations.cpp", "-fsyntax-only", f"-I{ROOT / 'src_cpp'}")


def test_kernels(everything):
    calls, kernels = calls_of(everything), everything.rows("kernel_dispatch")
    assert [(row.name, calls[row.correlation].name, row.device, row.graph) for row in kernels] == [
        ("first", "cudaLaunchKernel", 0, 0),
        ("by_driver", "cuLaunchKernelEx", 1, 0),
        ("by_inner_call", "cudaLaunchKernelExC", 0, 0),
        ("node_a", "cudaGraphLaunch", 0, 5),
        ("node_b", "cudaGraphLaunch", 0, 5),
    ]
    for row in kernels:
        assert (row.grid_x, row.grid_y, row.grid_z, row.block_x, row.block_y, row.block_z) == (2**36, 12, 2, 64, 4, 1)
        assert (row.stream, row.collective, row.end - row.start) == (7, 0, 1500)
        assert calls[row.correlation].start <= row.start <= calls[row.correlation].end


def test_copies(everything):
    calls, copies = calls_of(everything), everything.rows("memory_copy")
    assert [(row.name, row.direction, row.bytes, row.device) for row in copies] == [
        ("Memcpy HtoD", Direction.HOST_TO_DEVICE, 5_000_000_000, 0),
        ("Memcpy DtoH", Direction.DEVICE_TO_HOST, 200, 0),
        ("Memcpy DtoD", Direction.DEVICE_TO_DEVICE, 300, 0),
        ("Memcpy HtoA", Direction.HOST_TO_DEVICE, 400, 0),
        ("Memcpy PtoP", Direction.PEER_TO_PEER, 500, 1),
        ("Memset", Direction.FILL, 600, 0),
        ("Unified memory HtoD", Direction.HOST_TO_DEVICE, 4096, 1),
        ("Unified memory DtoD", Direction.PEER_TO_PEER, 8192, 1),
        ("Unified memory DtoH", Direction.DEVICE_TO_HOST, 12288, 0),
    ]
    assert [row.host_memory for row in copies] == [HostMemory.PAGEABLE, HostMemory.PINNED, *[HostMemory.UNKNOWN] * 7]
    assert [(calls[row.correlation].name, calls[row.correlation].waits) for row in copies if row.correlation] == [
        ("cudaMemcpy", 1),
        ("cudaMemcpyAsync", 0),
        ("cuMemcpyDtoD", 0),
        ("cuMemcpyHtoA", 1),
        ("cudaMemcpyPeer", 0),
        ("cudaMemset", 0),
    ]
    assert {row.end - row.start for row in copies} == {700}


def test_allocations(everything):
    calls, rows = calls_of(everything), everything.rows("memory_allocation")
    assert [
        (calls[row.correlation].name, row.name, row.action, row.address, row.bytes, row.device) for row in rows
    ] == [
        ("cudaMalloc", "device memory", ALLOCATE, 0x1000, 1024, 1),
        ("cudaHostAlloc", "pinned host memory", ALLOCATE, 0x2000, 64, -1),
        ("cudaMallocAsync", "pool memory", ALLOCATE, 0x3000, 256, 0),
        ("cudaFreeAsync", "pool memory", FREE, 0x3000, 256, 0),
        ("cudaFree", "device memory", FREE, 0x1000, 1024, 1),
        ("cudaMallocManaged", "managed memory", ALLOCATE, 0x5000, 8192, 0),
    ]


def test_devices_and_versions(everything):
    assert sorted((row.device, row.name, row.api, row.bus_id) for row in everything.rows("devices")) == [
        (0, "Stand-in GPU 0", "cuda", "0000:c1:00.0"),
        (1, "Stand-in GPU 1", "cuda", "0000:c2:00.0"),
    ]
    assert "libcupti.so.1" in everything.info.libraries["cuda"]
    assert (everything.info.warnings, everything.status.dropped, everything.result.stderr) == ([], 0, "")


def test_each_level_adds_to_the_last(cuda, tmp_path):
    ranks = [cuda.record(tmp_path / level, "everything", "--level", level) for level in "0123"]
    calls = [set(rank.counts("cuda_api")) for rank in ranks]
    assert [len(kernels_of(rank)) for rank in ranks] == [5] * 4
    assert calls[0] == set() and not ranks[0].rows("memory_copy") and not ranks[0].rows("memory_allocation")
    assert {"cuStreamSynchronize", "cudaDeviceSynchronize"} < calls[1] < calls[2] < calls[3]
    assert calls[2] - calls[1] == {"cudaStreamWaitEvent"}
    assert calls[3] - calls[2] == {"cuModuleLoadData", "Overhead: CUPTI instrumentation"}
    (overhead,) = ranks[3].rows("cuda_api", name="Overhead: CUPTI instrumentation")
    assert (overhead.end - overhead.start, overhead.tid) == (900, overhead.pid)


def test_one_category_alone(cuda, tmp_path):
    rank = cuda.record(tmp_path, "everything", "--trace", "memory_copy")
    assert len(rank.rows("memory_copy")) == 9
    assert not rank.rows("kernel_dispatch") and not rank.rows("cuda_api") and not rank.info.warnings


@pytest.mark.parametrize("name", [RELEASES[0], NEWEST])
def test_functions_are_told_by_their_names(name, tmp_path):
    cuda = release(name)
    everything = cuda.record(tmp_path / "3", "every_function", "--level", "3", "--ignore-pauses")
    assert len(everything.rows("cuda_api")) == len(cuda.callbacks) + 1
    waits = {
        row.name: row.waits for row in cuda.record(tmp_path / "1", "every_function", "--ignore-pauses").rows("cuda_api")
    }
    for function in ("cudaEventSynchronize", "cuCtxSynchronize", "cudaMemcpy2D", "cuMemcpyDtoH", "cudaMemcpyToSymbol"):
        assert waits[function] == 1
    for function in ("cuGraphLaunch", "cudaLaunchCooperativeKernel", "cuMemAlloc", "cuMemCreate", "cuMemcpyHtoDAsync"):
        assert waits[function] == 0
    assert not {"cudaGetDevice", "cudaEventQuery", "cudaGraphAddMemcpyNode", "cuMemGetInfo"} & set(waits)
    assert not [function for function in waits if "_" in function]


@pytest.mark.parametrize(("level", "mode"), [(0, "BLOCKING"), (1, "BLOCKING"), (1, "NON_BLOCKING")])
def test_a_kernel_knows_its_collective(cuda, tmp_path, level, mode):
    nccl = build(tmp_path / "libnccl.so.2", "cuda_collective.c", "-shared", "-fPIC", "-pthread", f"-D{mode}")
    rank = cuda.record(tmp_path / "out", "collective", "--level", level, env={"TEST_NCCL": nccl})
    (call,) = rank.rows("rccl_api")
    assert call.correlation not in {0, *calls_of(rank)}
    assert [(row.name, row.collective) for row in rank.rows("kernel_dispatch")] == [
        ("before", 0),
        ("ncclDevKernel_AllReduce", call.correlation),
        ("after", 0),
    ]


def test_exit_with_full_buffers_out_of_order(cuda, tmp_path):
    rank = cuda.record(tmp_path, "full_buffers")
    calls, kernels = calls_of(rank), rank.rows("kernel_dispatch")
    assert rank.counts("kernel_dispatch") == {"even": 20_000, "odd": 20_000}
    assert {row.correlation for row in kernels} == set(calls)
    assert all(calls[row.correlation].start <= row.start <= calls[row.correlation].end for row in kernels)
    assert rank.status.dropped == 0


def test_correlations_stay_unique_when_cuptis_wrap(cuda, tmp_path):
    rank = cuda.record(tmp_path, "wrapping_ids")
    assert len(calls_of(rank)) == 9
    assert [row.correlation for row in rank.rows("kernel_dispatch")] == list(calls_of(rank))


def test_dropped_and_untimed_records_are_counted(cuda, tmp_path):
    rank = cuda.record(tmp_path, "losses")
    assert kernels_of(rank) == ["first", "last"]
    assert rank.status.dropped == 11 + 100 + 2


def test_records_beyond_the_last_buffer_are_counted(cuda, tmp_path):
    assert cuda.record(tmp_path, "flood").status.dropped == 1_500_000


def test_a_forked_child_leaves_its_parents_records(cuda, tmp_path):
    rank = cuda.record(tmp_path, "forks")
    assert kernels_of(rank) == ["before", "after"]
    assert rank.info.warnings == []


def test_a_hang_shows_its_call_and_the_kernels_before_it(cuda, tmp_path):
    def flushed():
        try:
            return [rank for rank in ranks_in(tmp_path) if kernels_of(rank)]
        except (HpcprofError, AssertionError, OSError):  # the file is still being made
            return []

    with started(HPCPROF, "-o", tmp_path, cuda.program, "hangs", env={"HPCPROF_CUPTI": cuda.cupti}) as process:
        pid = int(process.stdout.readline())
        wait_until(flushed)
        os.kill(pid, signal.SIGKILL)
        process.wait(60)
    (rank,) = ranks_in(tmp_path)
    assert kernels_of(rank) == ["first"]
    assert [(row.name, row.waits) for row in rank.rows("cuda_api", unfinished=1)] == [("cudaStreamSynchronize", 1)]
    assert [row.bus_id for row in rank.rows("devices")] == ["0000:c1:00.0"]


def test_the_probes_thread_takes_no_signal(cuda, tmp_path):
    assert kernels_of(cuda.record(tmp_path, "waits_for_signal")) == ["first"]


def test_records_on_the_wall_clock_are_converted(cuda, tmp_path):
    before = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
    rank = cuda.record(tmp_path, "one", env={"STANDIN_FAIL": "cuptiActivityRegisterTimestampCallback"})
    (kernel,) = rank.rows("kernel_dispatch")
    assert before < kernel.start < time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)


def test_the_program_takes_cupti_over(cuda, tmp_path):
    before = time.time_ns()
    rank = cuda.record(tmp_path, "takes_over")
    name, start = rank.result.stdout.split()
    assert name == "theirs" and before < int(start) < time.time_ns()
    assert kernels_of(rank) == ["ours"]
    (warning,) = rank.info.warnings
    assert "took over CUPTI with cuptiSubscribe" in warning
    assert "took over CUPTI" in " ".join(run(HPCPROF, "merge", tmp_path).stdout.split())


def test_the_program_has_cupti_first(cuda, tmp_path):
    rank = cuda.record(tmp_path, "profiles_itself", env={"LD_LIBRARY_PATH": cuda.cupti.parent})
    assert rank.result.stdout.split()[0] == "theirs"
    (warning,) = rank.info.warnings
    assert "another tool holds CUPTI" in warning


def test_a_fatal_error_in_cupti(cuda, tmp_path):
    rank = cuda.record(tmp_path, "fatal_error")
    assert kernels_of(rank) == ["first"]
    (warning,) = rank.info.warnings
    assert "out of semaphores" in warning


@pytest.mark.parametrize(
    ("function", "kernels", "said"),
    [
        ("cuptiSubscribe", 0, "did not start (CUPTI_ERROR_UNKNOWN)"),
        ("cuptiActivityRegisterCallbacks", 0, "did not start"),
        ("cuptiActivityEnable", 0, "kernels are not recorded"),
        ("cuptiActivityFlushAll", 0, "may be missing"),
        ("cuptiGetCallbackName", 5, "runtime calls are not recorded"),
        ("cuptiActivityConfigureUnifiedMemoryCounter", 5, "unified memory are not recorded"),
    ],
)
def test_a_failure_in_cupti_is_a_warning(cuda, tmp_path, function, kernels, said):
    rank = cuda.record(tmp_path, "everything", env={"STANDIN_FAIL": function})
    assert len(kernels_of(rank)) == kernels
    assert any(said in warning for warning in rank.info.warnings)
