"""What the ROCm probe records, from a stand-in for each layout of rocprofiler-sdk."""

import signal
import subprocess

import pytest
from support.programs import HPCPROF, run, started, wait_until
from support.recorded import ranks_in
from support.rocm import (
    ALLOCATE,
    FLOAT,
    FREE,
    GPU,
    HIP,
    HOST,
    HSA,
    HSA_AMD,
    MARKER,
    RCCL,
    ROCDECODE,
    Script,
    install,
    words,
)

from hpcprof.store.schema import Direction, MarkerKind, MemoryAction, Role

VERSIONS = {"0.5.0": 500, "0.6.0": 600, "1.0.0": 10000}
each_layout = pytest.mark.parametrize("version", VERSIONS)
COMM = 0x5000


@pytest.fixture(scope="module")
def players(tmp_path_factory):
    return {name: install(tmp_path_factory.mktemp("rocm"), number, offload=True) for name, number in VERSIONS.items()}


@pytest.fixture
def record(players, tmp_path):
    def play(script, *flags, version="1.0.0", **options):
        result = run(HPCPROF, "-o", tmp_path, *flags, players[version], input=str(script), **options)
        (rank,) = ranks_in(tmp_path)
        rank.said = [int(line) for line in result.stdout.split()]
        return rank

    return play


def columns(rank, table, *names):
    return [tuple(getattr(row, name) for name in names) for row in rank.rows(table)]


def every_category():
    script = Script()
    script.add("kernel", 7, "saxpy.kd")
    script.add("say", 1)
    with script.inside(HIP, "hipMalloc"), script.inside(HSA_AMD, "hsa_amd_memory_pool_allocate"):
        script.add("memory", ALLOCATE, GPU + 1, 0x7000, 4096)
    script.add("memory", ALLOCATE, GPU, 0, 1 << 50)  # fails
    script.call(HIP, "hipGetDevice")
    script.call(MARKER, "roctxRangeStartA", "epoch", result=0)
    script.call(MARKER, "roctxRangePushA", "step")
    script.call(MARKER, "roctxMarkA", "here")
    with script.inside(HIP, "hipLaunchKernel"), script.inside(HSA, "hsa_signal_store_screlease"):
        kernel = script.dispatch(7, GPU + 1, queue=3, grid=(1024, 6, 2), block=(256, 3, 1))
    script.call(MARKER, "roctxRangeStop", 0)
    script.call(MARKER, "roctxRangePop")
    copies = []
    for number, ends in enumerate([(HOST, GPU + 1), (GPU + 1, HOST), (GPU, GPU), (GPU, GPU + 1)]):
        with script.inside(HIP, "hipMemcpyAsync" if number else "hipMemcpy"):
            copies.append(script.copy(*ends, 100 + number))
    script.join(COMM, 1, 4)
    arguments = 1, 2, *words("NiiP", 1000, FLOAT, 0, COMM)
    with script.inside(RCCL, "ncclAllReduce", *arguments), script.inside(HIP, "hipExtLaunchKernel"):
        collective = script.dispatch(8)
    script.call(HSA, "hsa_agent_get_info")
    script.call(HSA, "hsa_signal_wait_scacquire")
    for name in ("rocDecCreateDecoder", "rocDecDecodeFrame", "rocDecGetVideoFrame"):
        script.call(ROCDECODE, name)
    script.call(HIP, "hipDeviceSynchronize")
    with script.inside(HIP, "hipFree"):
        script.add("memory", FREE, 0, 0x7000, 0)
    # Records arrive in the reverse of the order in which their work ran.
    script.add("until", 1_000_000)
    for number, work in reversed(list(enumerate([kernel, *copies, collective]))):
        script.add("complete", work, 100_000 * number, 100_000 * number + 50_000)
    return script


@each_layout
def test_every_category(record, version):
    rank = record(every_category(), version=version)
    assert rank.info.libraries["rocm"] == f"rocprofiler-sdk {version}"
    assert rank.status.dropped == 0
    assert columns(rank, "hip_api", "name", "waits") == [
        ("hipMalloc", 0),
        ("hipLaunchKernel", 0),
        ("hipMemcpy", 1),
        *[("hipMemcpyAsync", 0)] * 3,
        ("hipExtLaunchKernel", 0),
        ("hipDeviceSynchronize", 1),
        ("hipFree", 1),
    ]
    calls = rank.rows("hip_api")
    assert len({call.correlation for call in calls} - {0}) == len(calls)
    assert columns(rank, "hsa_api", "name", "waits") == [("hsa_signal_wait_scacquire", 1)]

    kernel, collective = rank.rows("kernel_dispatch")
    assert (kernel.name, kernel.device, kernel.stream, kernel.collective, kernel.graph) == ("saxpy", 1, 3, 0, 0)
    assert [getattr(kernel, f"{size}_{axis}") for size in ("grid", "block") for axis in "xyz"] == [
        1024,
        6,
        2,
        256,
        3,
        1,
    ]
    assert (kernel.correlation, kernel.tid) == (calls[1].correlation, calls[1].tid)
    assert (kernel.start - rank.said[0], kernel.end - rank.said[0]) == pytest.approx((0, 50_000), abs=10_000)
    assert sorted(columns(rank, "devices", "device", "name", "api", "bus_id")) == [
        (0, "AMD Instinct MI300X", "rocm", "0000:11:00.0"),
        (1, "AMD Instinct MI300X", "rocm", "0000:21:00.0"),
    ]
    assert columns(rank, "memory_copy", "direction", "bytes", "device", "correlation") == [
        (Direction.HOST_TO_DEVICE, 100, 1, calls[2].correlation),
        (Direction.DEVICE_TO_HOST, 101, 1, calls[3].correlation),
        (Direction.DEVICE_TO_DEVICE, 102, 0, calls[4].correlation),
        (Direction.PEER_TO_PEER, 103, 0, calls[5].correlation),
    ]

    _, reduction = rank.rows("rccl_api")
    assert (reduction.name, reduction.bytes, reduction.comm_rank, reduction.comm_size) == ("ncclAllReduce", 4000, 1, 4)
    assert (collective.name, collective.correlation) == ("(unnamed kernel)", calls[6].correlation)
    assert collective.collective == reduction.correlation != 0

    epoch, step, here = rank.rows("marker_api", unfinished=0)
    assert (epoch.name, step.name, here.name, here.kind, here.depth) == ("epoch", "step", "here", MarkerKind.MARK, 1)
    assert here.start <= calls[1].start <= epoch.end <= step.end

    if version == "0.5.0":
        (warning,) = rank.info.warnings
        assert "ROCm 6.4" in warning
        return
    assert rank.info.warnings == []
    assert columns(rank, "memory_allocation", "name", "action", "address", "bytes", "device", "correlation") == [
        ("hipMalloc", MemoryAction.ALLOCATE, 0x7000, 4096, 1, calls[0].correlation),
        ("hipFree", MemoryAction.FREE, 0x7000, 4096, 1, calls[-1].correlation),
    ]
    assert columns(rank, "hsa_api", "name") == [("hsa_signal_wait_scacquire",)]
    assert columns(rank, "rocdecode_api", "name", "waits") == [("rocDecDecodeFrame", 0), ("rocDecGetVideoFrame", 1)]


@pytest.mark.parametrize(
    ("flags", "counts"),
    [
        (["--level", "0"], [0, 0, 0, 0, 0, 2, 2]),
        (["--level", "2"], [10, 1, 3, 4, 3, 2, 2]),
        (["--level", "3"], [10, 4, 3, 4, 3, 2, 2]),
        (["--trace", "kernel_dispatch"], [0, 0, 0, 0, 0, 0, 2]),
    ],
)
def test_levels(record, flags, counts):
    rank = record(every_category(), *flags)
    tables = "hip_api", "hsa_api", "rocdecode_api", "memory_copy", "marker_api", "rccl_api", "kernel_dispatch"
    assert [len(rank.rows(table)) for table in tables] == counts
    assert [bool(kernel.collective) for kernel in rank.rows("kernel_dispatch")] == [False, True]


def test_rccl_groups_roots_and_failures(record):
    script = Script()
    script.join(COMM, 0, 4)
    script.call(RCCL, "ncclGroupStart")
    script.call(RCCL, "ncclSend", 1, *words("NiiP", 10, FLOAT, 3, COMM))
    script.call(RCCL, "ncclRecv", 1, *words("NiiP", 20, FLOAT, 1, COMM))
    with script.inside(RCCL, "ncclGroupEnd"):
        script.run_kernel()
    script.call(RCCL, "ncclReduce", 1, 2, *words("NiiiP", 30, FLOAT, 0, 2, COMM))
    script.call(RCCL, "ncclAllGather", 1, 2, *words("NiP", 40, FLOAT, COMM), result=4)
    rank = record(script)
    assert [row for row in columns(rank, "rccl_api", "name", "role", "bytes", "peer", "root") if row[2]] == [
        ("ncclSend", Role.SEND, 40, 3, -1),
        ("ncclRecv", Role.RECEIVE, 80, 1, -1),
        ("ncclReduce", Role.TO_ROOT, 120, -1, 2),
        ("ncclAllGather", Role.NONE, 160, -1, -1),
    ]
    assert columns(rank, "kernel_dispatch", "collective") == [(rank.rows("rccl_api", name="ncclSend")[0].correlation,)]


def test_graphs_and_launches_through_hsa(record):
    script = Script()
    for graph in (0xA0, 0xB0, 0xA0):
        with script.inside(HIP, "hipGraphLaunch", graph):
            script.dispatch(1), script.dispatch(1)
    with script.inside(HSA, "hsa_signal_store_screlease"):
        script.dispatch(1)
    script.dispatch(1)
    for work in range(8):
        script.add("complete", work, 1000 * work, 1000 * work + 500)
    rank = record(script)
    first, second, third, doorbell = (row.correlation for row in rank.rows("hip_api") + rank.rows("hsa_api"))
    expected = [(1, first)] * 2 + [(2, second)] * 2 + [(1, third)] * 2 + [(0, doorbell), (0, 0)]
    assert columns(rank, "kernel_dispatch", "graph", "correlation") == expected


@pytest.mark.parametrize(
    ("variables", "device"),
    [
        ({"ROCR_VISIBLE_DEVICES": "2"}, 0),
        ({"HIP_VISIBLE_DEVICES": "3,2"}, 1),
        ({"ROCR_VISIBLE_DEVICES": "2,1,0", "CUDA_VISIBLE_DEVICES": "1,2,0"}, 2),
        ({"ROCR_VISIBLE_DEVICES": "0,GPU-4f2a"}, 1),
    ],
)
def test_devices_are_numbered_as_hip_does(record, variables, device):
    script = Script()
    script.run_kernel(agent=GPU + 2)
    rank = record(script, env=variables)
    assert columns(rank, "devices", "device", "bus_id") == [(device, "0000:31:00.0")]
    assert columns(rank, "kernel_dispatch", "device") == [(device,)]


def test_times_follow_a_drifting_clock(record):
    script = Script()
    work = script.dispatch(1)
    for stamp in (0, 1):
        script.add("until", 300_000_000 * (stamp + 1))
        script.add("say", 0), script.add("stamp", stamp), script.add("say", 0)
    script.add("until", 750_000_000)
    script.add("complete_stamped", work)
    rank = record(script, env={"STANDIN_DRIFT": 50_000})  # 15 ms over this kernel
    (kernel,) = rank.rows("kernel_dispatch")
    assert rank.said[0] - 50_000 <= kernel.start <= rank.said[1] + 50_000
    assert rank.said[2] - 50_000 <= kernel.end <= rank.said[3] + 50_000


@each_layout
def test_dropped_records_are_counted_once(record, version):
    script = Script()
    for dropped in (5, 0, 7):
        script.add("drop", dropped)
        script.run_kernel()
        script.add("flush")
    script.add("complete", script.dispatch(1), 2000, 1000)  # ends before it starts
    rank = record(script, version=version)
    assert (len(rank.rows("kernel_dispatch")), rank.status.dropped) == (3, 13)


@each_layout
def test_exit_with_full_buffers(record, version):
    script = Script()
    for kernel in range(3000):  # more names than have a slot in a ring
        script.add("kernel", kernel + 1, f"k{kernel}.kd")
    for number in range(21_000):
        script.run_kernel(number % 3000 + 1)
    rank = record(script, version=version)
    assert rank.counts("kernel_dispatch") == {f"k{kernel}": 7 for kernel in range(3000)}
    assert set(columns(rank, "kernel_dispatch", "correlation")) == set(columns(rank, "hip_api", "correlation"))


@each_layout
def test_a_forked_child_repeats_nothing(record, version):
    script = Script()
    script.run_kernel()
    script.add("fork", 2)
    script.call(MARKER, "roctxMarkA", "child")
    script.run_kernel()
    rank = record(script, version=version)
    (mark,), kernels = rank.rows("marker_api"), rank.rows("kernel_dispatch")
    assert [kernel.pid != mark.pid for kernel in kernels] == [True, True]


@each_layout
def test_a_global_may_use_the_gpu_in_its_destructor(record, version):
    script = Script(start=False)
    script.add("atexit"), script.add("start"), script.add("origin", 0)
    script.add("memory", ALLOCATE, GPU, 0x7000, 4096)
    script.run_kernel()
    script.add("exit")
    with script.inside(HIP, "hipMemcpy"):
        script.add("stamp", 0), script.add("stamp", 1)
        script.add("complete_stamped", script.copy(GPU, HOST, 4096))
    script.add("memory", FREE, 0, 0x7000, 0)
    rank = record(script, version=version)
    assert (columns(rank, "memory_copy", "bytes"), rank.status.dropped) == ([(4096,)], 0)
    if version != "0.5.0":
        assert columns(rank, "memory_allocation", "action") == [(MemoryAction.ALLOCATE,), (MemoryAction.FREE,)]


def test_exit_with_a_kernel_that_never_ends(record):
    script = Script()
    script.run_kernel()
    script.dispatch(1)
    rank = record(script)
    assert (len(rank.rows("kernel_dispatch")), rank.status.dropped) == (1, 1)


def test_exit_takes_both_halves_of_the_buffer(record):
    script = Script()
    script.run_kernel()
    script.add("straggle")
    script.run_kernel()
    assert len(record(script).rows("kernel_dispatch")) == 2


@pytest.mark.parametrize(("level", "traced"), [(1, 1), (2, 1), (3, 3)])
def test_hips_own_signals_cost_the_sdk_no_memory(tmp_path, level, traced):
    script = Script()
    with script.inside(HIP, "hipMemcpy"):
        script.call(HSA, "hsa_signal_store_screlease")
        script.call(HSA, "hsa_signal_wait_scacquire")
    script.add("ids")
    player = install(tmp_path / "rocm", 10000)
    assert int(run(HPCPROF, "-o", tmp_path / "out", "--level", str(level), player, input=str(script)).stdout) == traced


def test_a_child_may_be_the_first_to_use_the_gpu(record):
    script = Script()
    script.add("fork", 6)
    script.run_kernel()
    script.call(MARKER, "roctxMarkA", "parent")
    rank = record(script)
    (mark,), (kernel,), (device,) = rank.rows("marker_api"), rank.rows("kernel_dispatch"), rank.rows("devices")
    assert kernel.pid == device.pid != mark.pid


def test_a_hang_shows_its_call_and_a_crash_keeps_its_kernels(players, tmp_path):
    script = Script()
    script.run_kernel()
    script.add("enter", HIP, "hipStreamSynchronize")

    def flushed():
        ranks = ranks_in(tmp_path) if list(tmp_path.rglob("rank-*.h5")) else []
        return ranks and ranks[0].status.open_calls and ranks[0].rows("kernel_dispatch")

    with started(HPCPROF, "-o", tmp_path, players["1.0.0"], stdin=subprocess.PIPE) as process:
        process.stdin.write(str(script))
        process.stdin.flush()
        wait_until(flushed)
        process.communicate("abort\n", timeout=60)
    (rank,) = ranks_in(tmp_path)
    assert rank.info.exit_code == 128 + signal.SIGABRT
    assert columns(rank, "hip_api", "name", "unfinished") == [("hipLaunchKernel", 0), ("hipStreamSynchronize", 1)]
    assert len(rank.rows("kernel_dispatch")) == 1


@pytest.mark.parametrize(
    ("function", "calls", "kernels"),
    [
        ("create_context", 0, 0),
        ("create_buffer", 9, 0),
        ("flush_buffer", 9, 0),
        ("configure_callback_tracing_service", 0, 2),
        ("configure_external_correlation_id_request_service", 9, 2),
        ("query_available_agents", 9, 2),
    ],
)
def test_a_failure_in_the_sdk_costs_only_its_part(record, function, calls, kernels):
    rank = record(every_category(), env={"STANDIN_FAIL": f"rocprofiler_{function}"})
    assert (len(rank.rows("hip_api")), len(rank.rows("kernel_dispatch"))) == (calls, kernels)
    assert "rocprofiler-sdk failed" in rank.info.warnings[0]
