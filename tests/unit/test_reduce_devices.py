"""RCCL and NCCL operations, and the report's device tables, on jobs small enough to work out by hand."""

import numpy as np
import pytest
from support.handmade_job import HandmadeJob, caused, waited

from hpcprof.report.render import as_text
from hpcprof.store.schema import Direction, MemoryAction, Role

COMM = 0xABCDEF


def call(rank, group, name="ncclAllReduce", role=Role.ALL_TO_ALL, size=2, **columns):
    known = {"comm": COMM, "comm_rank": rank.rank, "comm_size": size, "seq": 0, "bytes": 4000, "device": 0}
    rank.add("rccl_api", name, group, group + 1, role=role, correlation=group, **{**known, **columns})


def kernel(rank, group, start, end, device=0, name="ncclDevKernel_Generic(ncclDevComm*)"):
    rank.add("kernel_dispatch", name, start, end, collective=group, device=device)


def device_waits(report):
    return [rank["gpu_comm_wait_ns"] for rank in report["ranks"]]


def test_a_collective_arrives_when_its_kernel_starts(tmp_path):
    job = HandmadeJob(tmp_path, 3)
    for rank, group, start in zip(job, (30, 20, 10), (100, 200, 600), strict=True):  # the last to call is the first
        call(rank, group, size=3, bytes=3000)
        kernel(rank, group, start, 700, device=rank.rank)
    report = job.report()
    assert (device_waits(report), caused(report), waited(report)) == ([500, 400, 0], [0, 0, 900], [0, 0, 0])
    (entry,) = report["device_collectives"]
    assert (entry["calls"], entry["timed"], entry["transfer_ns"], entry["up_to_bytes"]) == (3, 1, 100, 4096)
    assert entry["bus_bytes_per_second"] == 40 * 10**9  # 3,000 bytes times 2 (3 - 1) / 3, in 100 ns
    assert "40.0 GB/s" in as_text(report)


@pytest.mark.parametrize(
    ("name", "bus_bytes"), [("ncclAllGather", 3000), ("ncclReduceScatter", 3000), ("ncclReduce", 1000)]
)
def test_bus_bandwidth_follows_nccl_tests(tmp_path, name, bus_bytes):
    job = HandmadeJob(tmp_path, 4)
    for rank in job:
        call(rank, 10, name, size=4, bytes=1000)
        kernel(rank, 10, 100, 200)
    assert job.report()["device_collectives"][0]["bus_bytes_per_second"] == bus_bytes * 10**7


def test_the_root_is_a_rank_of_the_communicator(tmp_path):
    job = HandmadeJob(tmp_path, 3)
    for rank, place, start in ((job[2], 0, 400), (job[0], 1, 100)):
        call(rank, 10, "ncclBroadcast", Role.FROM_ROOT, comm_rank=place, root=0)
        kernel(rank, 10, start, 500)
    assert caused(job.report()) == [0, 0, 300]


def test_a_group_of_sends_and_receives_waits_once(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    for rank, start in zip(job, (100, 350), strict=True):
        call(rank, 10, "ncclSend", Role.SEND, peer=1 - rank.rank)
        call(rank, 10, "ncclRecv", Role.RECEIVE, peer=1 - rank.rank)
        kernel(rank, 10, start, 400)
    report = job.report()
    assert (report["matching"]["messages"], device_waits(report), caused(report)) == (2, [250, 0], [0, 250])


def test_one_process_drives_several_devices(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    for rank, starts in zip(job, ((100, 150), (200, 500)), strict=True):
        for device, start in enumerate(starts):
            call(rank, 10, size=4, comm_rank=2 * rank.rank + device, device=device)
            kernel(rank, 10, start, 600, device)
    report = job.report()
    assert (report["matching"]["collectives"], caused(report)) == (1, [0, 400 + 350])
    assert [(device["rank"], device["device"], device["comm_ns"]) for device in report["devices"]] == [
        (0, 0, 500),
        (0, 1, 450),
        (1, 0, 400),
        (1, 1, 100),
    ]


def test_what_has_no_certain_kernel_is_counted_and_not_matched(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    for rank in job:
        call(rank, 10)  # captured in a graph
        kernel(rank, 0, 100 + 50 * rank.rank, 200)
        call(rank, 20, seq=1)
        call(rank, 20, comm=COMM + 1)
        kernel(rank, 20, 300 + 50 * rank.rank, 400)
        kernel(rank, 20, 400, 500)
    report = job.report()
    assert (report["matching"]["device_operations_without_kernel"], caused(report)) == (6, [0, 0])
    assert "could not be tied to a kernel" in " ".join(report["warnings"])


def test_calls_and_kernels_meet_across_chunks(tmp_path):
    job = HandmadeJob(tmp_path, 2, end=10**8)
    step = np.arange(40_000)
    for rank in job:
        known = {"role": Role.ALL_TO_ALL, "comm": COMM, "comm_rank": rank.rank, "comm_size": 2}
        rank.add("rccl_api", "ncclAllReduce", 10 * step, 10 * step + 5, correlation=step + 1, seq=step, **known)
        rank.add(
            "kernel_dispatch", "ncclDevKernel", 1000 * step + 9 + 7 * rank.rank, 1000 * step + 99, collective=step + 1
        )
    report = job.report(partitions=3)
    assert (report["matching"]["collectives"], device_waits(report)) == (40_000, [7 * 40_000, 0])


def test_a_shared_device_with_its_sensors_copies_and_memory(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    for rank in job:
        bus_id = rank.writer.intern("0000:c1:00.0")
        rank.writer.append("devices", {"device": rank.rank, "name": rank.writer.intern("GPU"), "bus_id": bus_id})
        rank.writer.append("device_samples", {"bus_id": bus_id, "clock_mhz": [1200, 1800], "power_mw": -1})
        kernel(rank, 0, 100, 200, rank.rank, "relax")
        for name, start in (("a", 300), ("b", 400)):
            rank.add(
                "memory_copy", name, start, start + 50, device=rank.rank, bytes=100, direction=Direction.DEVICE_TO_HOST
            )
        rank.add("memory_allocation", "malloc", [10, 20], [11, 21], bytes=[500, 70 * (rank.rank + 1)])
        rank.add("memory_allocation", "free", 30, 31, bytes=500, action=MemoryAction.FREE)
    report = job.report()
    device = report["devices"][0]
    assert (device["shared_with"], device["idle_ns"], device["power_mw"]) == ([1], 150, None)
    assert device["clock_mhz"] == {"min": 1200, "mean": 1500, "max": 1800}
    assert report["copies"] == [
        {"direction": "device_to_host", "count": 4, "bytes": 400, "total_ns": 200, "bytes_per_second": 2 * 10**9}
    ]
    text = " ".join(as_text(report).split())
    assert "Never freed: 210 B in 2 allocations; the most, 140 B, on rank 1." in text
    assert "clock 1,200 to 1,800 MHz" in text
    assert "shared among ranks 0-1" in text


def test_a_pause_is_not_idle_time(tmp_path):
    job = HandmadeJob(tmp_path, 1)
    job[0].add("kernel_dispatch", "k", [100, 200, 700], [150, 320, 800], device=0)
    job[0].add("pauses", "MPI_Pcontrol", [0, 300, 900], [90, 650, 1000], pid=7, unfinished=[0, 0, 1])
    job[0].add("pauses", "--start-paused", 0, 1000, pid=8, unfinished=1)  # a worker that never resumes
    (rank,) = job.report()["ranks"]
    assert rank["gpu"] == {"span_ns": 370, "idle_ns": 100, "compute_ns": 270, "comm_ns": 0, "overlap_ns": 0}
    assert (rank["paused_ns"], rank["time"]["paused_ns"], rank["time"]["outside_ns"]) == (540, 540, 460)
