import numpy as np
import pytest
from support.handmade_job import NODE_ZERO, HandmadeJob, totals

from hpcprof.reduce.arrays import combine
from hpcprof.store.info import OpenCall
from hpcprof.store.schema import Direction, MemoryAction

SECOND = 10**9


def test_combined_keys_sort_as_tuples_however_wide():
    random = np.random.default_rng(0)
    keys = [
        random.choice(np.array([0, 2**63, 2**64 - 1], np.uint64), 500),
        random.choice([-(2**63), 0, 2**63 - 1], 500),
        random.integers(-(2**31), 2**31, 500).astype(np.int32) // 2**29,
        random.integers(0, 2**60, 500),
    ]
    assert np.argsort(combine(*keys)).tolist() == np.lexsort(keys[::-1]).tolist()


def test_the_parts_add_up_with_several_threads(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    job[0].add("mpi_api", "MPI_Init", 0, 50, tid=1)
    job[0].receive(100, 300, peer=1, tid=1)
    job[0].receive(150, 400, peer=1, tid=2, tag=1)
    job[1].send(250, 260, peer=0)
    job[1].send(280, 290, peer=0, tag=1)
    job[0].add("opencl_api", "clFinish", 350, 500, tid=1, waits=1)
    job[0].add("opencl_api", "clEnqueueNDRangeKernel", 480, 530, tid=2)
    job[0].add("mpi_api", "MPI_Barrier", 970, 1200, tid=1, unfinished=1)
    report = job.report()
    assert report["ranks"][0]["time"] == {
        "mpi_setup_ns": 50,
        "mpi_wait_ns": 180,
        "mpi_transfer_ns": 120,
        "device_wait_ns": 100,
        "device_calls_ns": 30,
        "mpi_unfinished_ns": 30,
        "outside_ns": 490,
        "paused_ns": 0,
        "summarised_ns": 0,
    }
    assert report["ranks"][1]["caused_wait_ns"] == 150 + 130


def test_device_times_over_many_chunks_equal_a_painted_timeline(tmp_path):
    random = np.random.default_rng(1)
    job = HandmadeJob(tmp_path, 2, end=10**6)
    painted = {}
    for table, name in (("kernel_dispatch", "gemm"), ("kernel_dispatch", "ncclDevKernel_Sum"), ("memory_copy", "copy")):
        start = np.sort(random.integers(0, 990_000, 40_000))
        start[-1] = 20_000  # arrives last, and reaches far back
        end = start + random.integers(0, 30, len(start))
        end[-1] = 200_000
        job[0].add(table, name, start, end)
        painted[name] = np.zeros(10**6, bool), start.min(), end.max()
        for first, last in zip(start, end, strict=True):
            painted[name][0][first:last] = True
    (compute, comm, copy), firsts, lasts = zip(*painted.values(), strict=True)
    report = job.report()
    span = max(lasts) - min(firsts)
    assert report["ranks"][0]["gpu"] == {
        "span_ns": span,
        "idle_ns": span - (compute | comm | copy).sum(),
        "compute_ns": compute.sum(),
        "comm_ns": comm.sum(),
        "overlap_ns": (compute & comm).sum(),
    }
    assert report["ranks"][1]["gpu"] is None


def test_totals_by_name(tmp_path):
    job = HandmadeJob(tmp_path, 3)
    job[2].add("kernel_dispatch", "other", 0, 1)
    for rank, length in enumerate([10, 40, 25]):
        job[rank].add("kernel_dispatch", "axpy", [100, 200], [100 + length, 200 + length])
    job[0].add("memory_copy", "copy", 0, 500, bytes=1000, direction=Direction.HOST_TO_DEVICE)
    job[0].add("memory_copy", "copy", 500, 600, bytes=1000, direction=Direction.DEVICE_TO_HOST)
    report = job.report()
    axpy = totals(report, "kernel_dispatch")["axpy"]
    assert [axpy[key] for key in ("count", "min_ns", "mean_ns", "max_ns", "max_rank")] == [6, 20, 50, 80, 1]
    copies = {entry["direction"]: entry["bytes_per_second"] for entry in report["totals"]["memory_copy"]["by_name"]}
    assert copies == {"host_to_device": 2 * 10**9, "device_to_host": 10**10}


def test_peak_memory_is_per_device_and_in_time_order(tmp_path):
    job = HandmadeJob(tmp_path, 1)
    allocate, free = MemoryAction.ALLOCATE, MemoryAction.FREE
    for start, device, action, size in (
        (10, 0, allocate, 100),
        (40, 0, allocate, 70),
        (30, 0, free, 100),
        (20, 0, allocate, 5),
        (25, 1, allocate, 90),
    ):
        job[0].add("memory_allocation", "call", start, start + 1, device=device, action=action, bytes=size)
    memory = job.report()["ranks"][0]["memory"]
    assert [(device["device"], device["peak_bytes"]) for device in memory["devices"]] == [(0, 105), (1, 90)]
    assert (memory["allocations"], memory["allocated_bytes"], memory["peak_bytes"]) == (4, 265, 105)


def killed_job(directory, open_for, usual=1000):
    """Ranks 0 and 2 are in their second MPI_Allreduce, for `open_for`, when all are killed."""
    entered = usual + SECOND
    job = HandmadeJob(directory, 4, end=entered + open_for, absent=[3])
    for rank in job:
        rank.collective(usual - 10 if rank.rank == 1 else 0, usual)
        rank.killed()
        if rank.rank != 1:
            rank.collective(entered, job.end, unfinished=1)
            rank.status["open_calls"] = [OpenCall("mpi_api", "MPI_Allreduce", NODE_ZERO + entered)]
    return job


def test_a_skipped_collective_is_a_hang(tmp_path):
    report = killed_job(tmp_path, open_for=5 * SECOND).report()
    hang = report["hang"]
    assert (hang["call"], hang["waiting_ranks"], hang["missing_ranks"]) == ("MPI_Allreduce", [0, 2], [1])
    assert report["findings"][0]["cost_ns"] == 5 * SECOND
    assert [(call["name"], call["start_ns"]) for call in report["ranks"][0]["open_calls"]] == [
        ("MPI_Allreduce", SECOND + 1000)
    ]


@pytest.mark.parametrize(("open_for", "usual"), [(SECOND // 10, 1000), (5 * SECOND, 6 * SECOND)])
def test_a_healthy_job_that_is_killed_is_not_hung(tmp_path, open_for, usual):
    report = killed_job(tmp_path, open_for, usual).report()
    assert report["hang"] is None
    assert "SIGKILL" in report["verdict"][0]


def test_waiting_for_a_rank_that_crashed_is_not_a_hang(tmp_path):
    job = killed_job(tmp_path, open_for=3 * SECOND)
    job[1].end = SECOND
    job[1].killed(signal=11)
    report = job.report()
    assert report["hang"] is None
    assert "rank 1, killed by SIGSEGV" in report["verdict"][0]
