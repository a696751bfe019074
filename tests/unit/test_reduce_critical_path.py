"""The critical path of jobs small enough to work out by hand, and of a real GPU job."""

import gzip
import json

import pytest
from support.handmade_job import NODE_ZERO, HandmadeJob
from support.traces import imported, trace

from hpcprof.report.render import as_text
from hpcprof.store.schema import Role

MS = 10**6


def add(rank, table, name, start, end, **columns):
    rank.add(table, name, round(start * MS), round(end * MS), **columns)


def parts(report):
    """In milliseconds, by rank."""
    path = report["critical_path"]
    assert path["length_ns"] == report["elapsed_ns"]
    return {rank["rank"]: {key[:-3]: ns / MS for key, ns in rank["parts"].items()} for rank in path["ranks"]}


def named(report, key):
    return {entry["name"]: entry["time_ns"] / MS for entry in report["critical_path"][key]}


def test_a_delay_is_followed_down_a_chain_to_a_rank_that_started_late(tmp_path):
    job = HandmadeJob(tmp_path, 3, end=100 * MS, info=lambda rank: {"start_ns": NODE_ZERO + 5 * MS * (rank == 2)})
    add(job[2], "marker_api", "read input", 10, 50)
    job[2].send(60 * MS, 61 * MS, peer=1)
    job[1].receive(MS, 62 * MS, peer=2)
    job[1].send(70 * MS, 71 * MS, peer=0)
    job[0].receive(MS, 73 * MS, peer=1)
    report = job.report()
    assert parts(report) == {
        0: {"outside": 27, "mpi": 3},
        1: {"outside": 8, "mpi": 2},
        2: {"outside": 55, "not_started": 5},
    }
    assert (named(report, "calls"), named(report, "regions")) == ({"MPI_Recv": 5}, {"read input": 40})
    assert (report["critical_path"]["unexplained_ns"], report["critical_path"]["rank_changes"]) == (5 * MS, 2)
    text = " ".join(as_text(report).split())
    assert "Critical path 60.0% on rank 2, 30.0% on rank 0, 10.0% on rank 1." in text
    assert "region read input 40.0% 40.0 ms" in text


def test_a_kernel_that_the_host_did_not_wait_for_is_not_on_the_path(tmp_path):
    job = HandmadeJob(tmp_path, 1, end=100 * MS)
    for correlation, (name, launch, start, end) in enumerate(
        [("hidden", 1, 3, 20), ("a", 40, 42, 60), ("b", 43, 60, 90)]
    ):
        add(job[0], "cuda_api", "cudaLaunchKernel", launch, launch + 1, correlation=correlation + 1)
        add(job[0], "kernel_dispatch", name, start, end, correlation=correlation + 1)
    add(job[0], "cuda_api", "cudaDeviceSynchronize", 50, 91, waits=1)
    report = job.report()
    assert parts(report) == {0: {"outside": 39 + 9, "kernels": 48, "device_calls": 3, "launch": 1}}
    assert named(report, "kernels") == {"b": 30, "a": 18}


@pytest.mark.parametrize(("start", "cause"), [(50.005, "queued before"), (51, "on another stream")])
def test_a_kernel_follows_its_own_stream_unless_that_stood_still(tmp_path, start, cause):
    job = HandmadeJob(tmp_path, 1, end=100 * MS)
    add(job[0], "kernel_dispatch", "queued before", 10, 50, stream=1)
    add(job[0], "kernel_dispatch", "on another stream", 20, start - 0.002, stream=2)
    add(job[0], "kernel_dispatch", "last", start, 90, stream=1)
    assert set(named(job.report(), "kernels")) == {"last", cause}


def test_a_device_clock_that_is_a_little_ahead_loses_no_kernel(tmp_path):
    job = HandmadeJob(tmp_path, 1, end=100 * MS)
    add(job[0], "hip_api", "hipLaunchKernel", 10, 11, correlation=1)
    add(job[0], "kernel_dispatch", "relax", 11, 80.004, correlation=1)
    add(job[0], "hip_api", "hipStreamSynchronize", 12, 80, waits=1)
    assert named(job.report(), "kernels") == {"relax": 69}


def test_what_nothing_explains_is_named(tmp_path):
    job = HandmadeJob(tmp_path, 2, end=100 * MS, absent=[1])
    add(job[0], "pauses", "MPI_Pcontrol", 10, 30)
    add(job[0], "kernel_dispatch", "launched unseen", 35, 60, correlation=1)
    add(job[0], "hip_api", "hipDeviceSynchronize", 40, 60, waits=1)
    add(job[0], "mpi_api", "MPI_Recv", 70, 100, unfinished=1)
    report = job.report()
    assert parts(report) == {0: {"outside": 20, "not_recorded": 20, "device_idle": 5, "kernels": 25, "unfinished": 30}}
    assert report["critical_path"]["unexplained_ns"] == 55 * MS
    assert "It may miss waits, because of absent ranks." in as_text(report)


def test_ranks_that_seem_to_wait_for_each_other_at_one_moment_do_not_trap_the_path(tmp_path):
    job = HandmadeJob(tmp_path, 2, end=100 * MS)
    for rank in job:
        rank.receive(10 * MS, 50 * MS, peer=1 - rank.rank)
        rank.send(50 * MS, 51 * MS, peer=1 - rank.rank)
    assert parts(job.report()) == {0: {"outside": 59, "mpi": 41}}


def test_the_host_is_in_the_region_that_any_thread_entered_last(tmp_path):
    job = HandmadeJob(tmp_path, 2, end=100 * MS)
    add(job[0], "marker_api", "backward", 30, 70, tid=2)
    add(job[0], "marker_api", "step", 10, 90, tid=1)
    job[0].collective(95 * MS, 96 * MS, role=Role.LOOSE)
    assert named(job.report(), "regions") == {"step": 40, "backward": 40}


def test_one_rank_without_a_device_has_no_path(tmp_path):
    job = HandmadeJob(tmp_path, 1)
    job[0].collective(100, 200)
    report = job.report()
    assert report["critical_path"] is None
    assert "Critical path" not in as_text(report)


def test_the_mi300_job_is_held_up_by_the_host_of_rank_3(tmp_path):
    files = sorted(trace("kineto/amd-resnet-mi300-4rank").glob("*.json.gz"))
    report = imported(tmp_path, *files)[0].report()
    path = report["critical_path"]
    assert path["length_ns"] == report["elapsed_ns"]
    assert path["ranks"][0]["rank"] == 3
    assert path["ranks"][0]["time_ns"] > 0.95 * path["length_ns"]

    # Its device is mostly idle in the raw trace, so its launches are on the path and its kernels are not.
    events = json.loads(gzip.decompress(files[3].read_bytes()))["traceEvents"]
    assert sum(event["dur"] for event in events if event.get("cat") == "kernel") * 1000 < path["length_ns"] / 2
    launches = sum(event["dur"] for event in events if event["name"] == "hipLaunchKernel") / 1000
    assert named(report, "calls")["hipLaunchKernel"] == pytest.approx(launches, rel=0.02)
    assert sum(named(report, "kernels").values()) * MS < 0.02 * path["length_ns"]
