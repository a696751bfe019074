import gzip

import numpy as np
import pytest
from support.damage import flipped, overwritten, truncated
from support.fuzzing import fuzz
from support.nsight_exports import START_NS, Export, global_id
from support.traces import imported, trace

from hpcprof.errors import TraceError
from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.store.schema import Special

MS = 1_000_000
HASH = 0xF123456789ABCDEF


def table(run, category, *columns, rank=0):
    events = run.events(category, rank=rank)
    return list(zip(*(events[name].tolist() for name in columns), strict=True))


def lengths(events):
    return events["end"] - events["start"]


def load(tmp_path, *exports):
    for number, export in enumerate(exports):
        export.save(tmp_path / f"in/report{number}.sqlite")
    run, outcome = imported(tmp_path / "out", tmp_path / "in")
    return run, " ".join(warning for file in outcome.files for warning in file.warnings)


def report(tmp_path):
    return reduce_locally(tmp_path / "out", 1, None, None)


def test_two_h100_processes_are_two_ranks_on_one_clock(tmp_path):
    run, _ = imported(tmp_path / "out", trace("nsys-sqlite/h100-2gpu.sqlite"))
    kernels = [lengths(run.events("kernel_dispatch", rank=rank)) for rank in run.ranks]
    assert [(len(times), times.sum()) for times in kernels] == [(1721, 22_385_163), (1721, 22_444_359)]
    assert [clock["ranks"] for clock in report(tmp_path)["clocks"]] == [[0, 1]]
    assert "aten::view" in run.events("marker_api", rank=0)["name"]


def test_the_older_schema_has_its_mpi_calls_among_the_markers(tmp_path):
    packed = tmp_path / "saxpy.sqlite.gz"
    packed.write_bytes(gzip.compress(trace("nsys-sqlite/saxpy-mpi.sqlite").read_bytes(), 1))
    run, outcome = imported(tmp_path / "out", packed)
    kernels = run.events("kernel_dispatch", rank=0)
    assert (len(kernels["name"]), lengths(kernels).sum()) == (5, 88_573_480)
    calls = ["MPI_Init", *["MPI_Send", "MPI_Send", "MPI_Recv"] * 5, "MPI_Finalize"]
    assert run.events("mpi_api", rank=0)["name"].tolist() == calls
    assert run.events("marker_api", rank=0)["name"].tolist() == ["saxpy"] * 5
    assert table(run, "cuda_api", "name", "waits").count(("cudaMemcpy", 1)) == 15  # each also has a backtrace's row
    assert outcome.ranks[0].rank_from == "trace"


def cuda_export():
    export = Export()
    launch = export.call("cudaLaunchKernel_ptsz_v7000", 1000, 1100)
    shape = {"gridX": 50, "gridY": 4, "gridZ": 1, "blockX": 256, "blockY": 2, "blockZ": 1}
    export.kernel("step(int)", 1200, 2201, mangledName=export.string("_Z4stepi"), correlationId=launch, **shape)
    export.call("cuMemcpyDtoH_v2", 1300, 2500)
    export.call("cudaMemcpyAsync_v3020", 2600, 2700)
    export.on_device("CUPTI_ACTIVITY_KIND_MEMCPY", 2300, 2400, bytes=1 << 33, copyKind=2)
    export.on_device("CUPTI_ACTIVITY_KIND_MEMSET", 2800, 2900, bytes=64)
    export.on_device("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", 3000, 9000, graphId=2)
    for time, operation in ((10, 0), (9500, 1)):
        memory = {"address": -4096, "bytes": 512, "memKind": 2, "memoryOperationType": operation, "deviceId": 0}
        export.row("CUDA_GPU_MEMORY_USAGE_EVENTS", start=time, globalPid=global_id(100), **memory)
    for gpu in (0, 1):
        export.row("TARGET_INFO_GPU", id=gpu, name=f"GPU {gpu}", busLocation=f"0000:C{gpu}:00.0", cuDevice=gpu)
    export.row("TARGET_INFO_CUDA_DEVICE", pid=100, cudaId=0, gpuId=1)
    export.row("TARGET_INFO_SYSTEM_ENV", name="Hostname", value="node7")
    export.on_thread("OSRT_API", 5, 6)
    export.nvtx(59, None, 100, 5000, textId=export.string("solve"), domainId=2, category=4, doubleValue=0.5)
    export.nvtx(60, "load", 200, 300, int32Value=-3)
    export.nvtx(34, "now", 400)
    export.nvtx(59, "open", 500)
    export.nvtx(75, "solver", domainId=2)
    export.nvtx(33, "outer", domainId=2, category=4)
    export.pid = 101
    export.nvtx(59, "in a data loader", 1, 2)
    return export


def test_cuda_and_nvtx_fill_the_columns_of_a_recording(tmp_path):
    run, outcome = imported(tmp_path / "out", cuda_export().save(tmp_path / "report.sqlite"))
    assert run.ranks == [0]
    assert table(run, "kernel_dispatch", "name", "grid_x", "grid_y", "block_x", "correlation", "graph") == [
        ("step(int)", 12800, 8, 256, 1, 0),
        ("CUDA graph 2", 0, 0, 0, 0, 2),
    ]
    assert lengths(run.events("kernel_dispatch", rank=0)).tolist() == [1001, 6000]
    calls = [("cudaLaunchKernel", 0), ("cuMemcpyDtoH", 1), ("cudaMemcpyAsync", 0)]
    assert table(run, "cuda_api", "name", "waits") == calls
    assert table(run, "memory_copy", "direction", "bytes") == [
        ("device_to_host", 1 << 33),
        ("fill", 64),
    ]
    assert table(run, "memory_allocation", "name", "action", "address") == [
        ("device memory", action, 2**64 - 4096) for action in ("allocate", "free")
    ]
    assert table(run, "marker_api", "name", "domain", "category", "kind", "scope", "unfinished") == [
        ("solve", "solver", "outer", "range", "thread", 0),
        ("load", "", "", "range", "detached", 0),
        ("now", "", "", "mark", "thread", 0),
        ("open", "", "", "range", "thread", 1),
    ]
    assert table(run, "marker_api", "payload_type", "payload")[:2] == [
        ("real", 0.5),
        ("signed", -3),
    ]
    (device,) = report(tmp_path)["devices"]
    assert (device["host"], device["name"], device["bus_id"]) == ("node7", "GPU 1", "0000:c1:00.0")
    (file,) = outcome.files
    assert file.skipped == {"calls to the C library": 1, "events of processes that use neither a GPU nor MPI": 1}
    assert "--cuda-graph-trace=node" in file.warnings[0]


def test_sessions_are_placed_by_their_start_on_the_wall_clock(tmp_path):
    exports = [Export(100, START_NS), Export(200, START_NS + 3 * MS + 1)]
    for export in exports:
        export.kernel("k", 1000, 2000)
    run, _ = load(tmp_path, *exports)
    first, second = (run.events("kernel_dispatch", rank=rank)["start"][0] for rank in (0, 1))
    assert second - first == 3 * MS + 1


def mpi_job(rank, export, init_at=0):
    """Rank 1 is 5 ms late for a message and 7 ms late for an allreduce."""
    export.pid = 100 + rank
    export.start_mpi(rank, 2, init_at)
    message = {"remoteRank": 1 - rank, "size": 800}
    if rank == 0:
        export.mpi("P2P", "MPI_Irecv", MS, MS + 10, tag=4, requestHandle=11, **message)
        export.mpi("P2P", "MPI_Recv_init", MS + 20, MS + 30, tag=4, requestHandle=12, **message)
        export.mpi("START_WAIT", "MPI_Start", MS + 40, MS + 50, requestHandle=12)
        for handle in (11, 12):
            export.mpi("START_WAIT", "MPI_Waitall", 2 * MS, 8 * MS, requestHandle=handle)
    else:
        for start in (6 * MS, 7 * MS):
            export.mpi("P2P", "MPI_Send", start, start + 10, tag=4, **message)
    export.mpi("COLLECTIVES", "MPI_Allreduce", (10 + 7 * rank) * MS, 18 * MS, size=8)
    for _ in range(2):
        export.mpi("P2P", "MPI_Sendrecv", 19 * MS, 20 * MS, tag=1, **message)
    # A communicator in the opposite order.
    export.communicator(0x84000000, rank, 1 - rank, 2, root=1, uid=1, at=21 * MS)
    export.mpi("COLLECTIVES", "MPI_Bcast", 22 * MS, 23 * MS, commHandle=0x84000000, rootRank=0, size=8)
    name = ("MPI_Send", "MPI_Recv")[rank]
    export.mpi("P2P", name, 24 * MS, 25 * MS, commHandle=0x84000000, remoteRank=rank, tag=0, size=4)
    return export


def test_mpi_in_one_file_is_matched(tmp_path):
    run, warnings = load(tmp_path, mpi_job(0, mpi_job(1, Export())))
    found = report(tmp_path)
    assert (found["matching"]["messages"], found["matching"]["collectives"], warnings) == (5, 2, "")
    assert [(late["rank"], late["caused_wait_ns"]) for late in found["stragglers"]] == [(1, 12 * MS)]
    assert table(run, "mpi_api", "name").count(("MPI_Waitall",)) == 1
    assert table(run, "mpi_api", "name", "peer", "root")[-2:] == [("MPI_Bcast", -1, 1), ("MPI_Send", 1, -1)]


def test_a_file_for_each_rank_leaves_out_the_peers_that_it_cannot_place(tmp_path):
    run, warnings = load(tmp_path, mpi_job(1, Export()), mpi_job(0, Export()))
    matching = report(tmp_path)["matching"]
    assert (matching["messages"], matching["collectives"]) == (4, 2)
    assert table(run, "mpi_api", "name", "peer", "seq")[-1] == ("MPI_Send", Special.NONE, Special.NONE)
    assert "does not list the members" in warnings


def test_a_capture_that_began_late_numbers_no_mpi_call(tmp_path):
    run, warnings = load(tmp_path, mpi_job(0, Export(), init_at=-MS))
    assert set(run.events("mpi_api", rank=0)["seq"]) == {Special.NONE}
    assert "begins after MPI_Init" in warnings


def test_what_may_have_taken_a_channels_message_ends_its_numbering(tmp_path):
    export = Export()
    export.start_mpi(0, 4)
    any_source, null_process = -2, -1  # MPICH's
    calls = [(1, 5, 0), (null_process, 5, -1), (1, 5, 1), (any_source, 5, -1), (1, 5, -1), (1, 6, 0), (2, 7, -1)]
    for time, (source, tag, _) in enumerate(calls, 1):
        export.mpi("P2P", "MPI_Recv", time * MS, time * MS + 1, remoteRank=source, tag=tag, size=4)
    for peer in (2, 3):
        export.mpi("P2P", "MPI_Sendrecv", 500, 600, remoteRank=peer, tag=7, size=4)
    run, warnings = load(tmp_path, export)
    assert run.events("mpi_api", rank=0)["seq"][2:].tolist() == [seq for _, _, seq in calls]
    assert "wildcard" in warnings
    assert "MPI_Sendrecv" in warnings


def nccl_job(rank, export, made=True):
    """Rank 1's allreduce kernel starts 4 ms late."""
    export.pid = 100 + rank
    export.start_nccl()
    if made:
        export.nccl("ncclCommInitRank", 10, 500, HASH, 2, rank, 0)
        export.call("cudaMalloc_v3020", 20, 30)
    export.nccl("ncclAllReduce", 1000, 2000, HASH, 4096, 0)
    launch = export.call("cuLaunchKernelEx", 1500, 1600)
    export.kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL", (1 + 4 * rank) * MS, 6 * MS, correlationId=launch)
    export.kernel("compute", 6 * MS, 7 * MS, correlationId=export.call("cudaLaunchKernel", 2100, 2200))
    export.nccl("ncclGroupStart", 3000, 3010)
    export.nccl("ncclSend", 3020, 3030, HASH, 64, 1 - rank)
    export.nccl("ncclRecv", 3040, 3050, HASH, 64, 1 - rank)
    export.nccl("ncclGroupEnd", 3060, 4000)
    export.kernel("ncclDevKernel_SendRecv", 7 * MS, 8 * MS, correlationId=export.call("cuLaunchKernelEx", 3100, 3200))
    export.nccl("ncclCommDestroy", 9 * MS, 10 * MS, HASH, 2, rank, 0)
    return export


def test_nccl_ranges_are_tied_to_their_kernels_and_matched(tmp_path):
    run, warnings = load(tmp_path, nccl_job(1, nccl_job(0, Export())))
    found = report(tmp_path)
    assert (found["matching"]["messages"], found["matching"]["collectives"], warnings) == (2, 1, "")
    assert [(late["rank"], late["caused_wait_ns"]) for late in found["stragglers"]] == [(1, 4 * MS)]
    assert table(run, "rccl_api", "name", "bytes", "comm", "comm_rank", rank=1)[1] == ("ncclAllReduce", 4096, HASH, 1)
    assert np.count_nonzero(run.events("kernel_dispatch", rank=0)["collective"]) == 2
    assert table(run, "marker_api", "name") == []


def test_nccl_calls_on_a_communicator_from_before_the_capture_are_not_numbered(tmp_path):
    export = nccl_job(0, Export(), made=False)
    export.nccl("ncclCommInitRank", 10, 500, HASH, 2, 0, 0)
    run, warnings = load(tmp_path, export)
    assert set(run.events("rccl_api", rank=0)["seq"]) == {Special.NONE}
    assert "making of their communicator" in warnings


@pytest.mark.parametrize("suffix", [".nsys-rep", ".qdrep"])
def test_a_report_is_told_how_to_be_exported(tmp_path, suffix):
    (tmp_path / "in").mkdir()
    path = tmp_path / f"in/my run{suffix}"
    path.write_bytes(b"NVIDIA Tegra Profiler Report")
    with pytest.raises(TraceError, match=f"nsys export --type sqlite .*'{path}'"):
        imported(tmp_path / "out", path)
    cuda_export().save(path.with_suffix(".sqlite"))
    assert imported(tmp_path / "out", path.parent)[0].ranks == [0]


def test_damaged_exports_are_read_or_refused(tmp_path):
    def changed_values(data, chance):
        data = bytearray(data)
        for _ in range(chance.choice([3, 30])):
            at = min(chance.randrange(len(data)) | 0x180, len(data) - 1)  # a page's rows are at its end
            data[at] = chance.choice([0, 1, 0x7F, 0x80, 0xFF])
        return bytes(data)

    exports = (cuda_export(), mpi_job(0, mpi_job(1, Export())), nccl_job(0, Export()))
    samples = [export.save(tmp_path / f"{number}.sqlite") for number, export in enumerate(exports)]
    read, refused = fuzz(samples, tmp_path, 60, mutations=(changed_values, flipped, overwritten, truncated))
    assert read
    assert refused
