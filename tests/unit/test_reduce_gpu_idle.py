"""Why devices were idle, and the findings about how they were fed."""

from collections import Counter

import numpy as np
import pytest
from support.handmade_devices import kinds, launched, use_gpu
from support.handmade_job import HandmadeJob
from support.traces import imported, trace

from hpcprof.reduce.analyses import gpu_idle
from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.store.schema import Direction, HostMemory

US, MS = 10**3, 10**6
UP = {"table": "memory_copy", "direction": Direction.HOST_TO_DEVICE}


def test_each_gap_is_split_by_what_went_on(tmp_path):
    job = HandmadeJob(tmp_path, 1)
    rank = job[0]
    launched(rank, (0, 5), (10, 100))
    launched(rank, (6, 9), (103, 200))  # queued: 3
    rank.add("mpi_api", "MPI_Barrier", 190, 230)  # 30
    launched(rank, (240, 250), (255, 300))  # the host: 20, queued: 5
    launched(rank, (260, 270), (307, 400), stream=2)  # another stream: 7
    launched(rank, (410, 500), (421, 480), waits=1, **UP)  # the host: 10, a copy: 11
    rank.add("kernel_dispatch", "orphan", 520, 600, device=0)  # unknown: 40
    rank.add("pauses", "pause", 610, 700)
    launched(rank, (710, 720), (720, 800))  # the host: 30
    (found,) = job.report()["ranks"]
    assert found["gpu_idle"] == {"host_ns": 60, "mpi_ns": 30, "dependency_ns": 18, "queued_ns": 8, "unknown_ns": 40}
    assert found["gpu"]["idle_ns"] == 156


def test_a_long_trace_agrees_with_a_walk_over_every_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_idle, "_BATCH_ROWS", 1)
    random, count = np.random.default_rng(7), 50_000
    called = np.cumsum(random.integers(10, 60, count))
    start = called + random.integers(5, 90, count)
    end, stream = start + random.integers(0, 40, count), random.integers(0, 2, count)
    job = HandmadeJob(tmp_path, 1, end=int(end.max()) + 10)
    launched(job[0], (called, called + 4), (start, end), stream=stream)
    job[0].add("mpi_api", "MPI_Test", called + 5, called + 8)
    in_mpi = {time + offset for time in called.tolist() for offset in (5, 6, 7)}
    expected, last = Counter(), None
    for row in np.argsort(start, kind="stable").tolist():
        for time in range(end[last], start[row]) if last is not None else ():
            if time < called[row] + 4:
                expected["mpi_ns" if time in in_mpi else "host_ns"] += 1
            else:
                expected["queued_ns" if stream[row] == stream[last] else "dependency_ns"] += 1
        last = row if last is None or end[row] >= end[last] else last
    (found,) = job.report()["ranks"]
    assert found["gpu_idle"] == {**expected, "unknown_ns": 0}
    assert expected.total() == found["gpu"]["idle_ns"]


def launch_loop(rank, period, length, count=1000, offset=0):
    start = offset + 10 * US + period * np.arange(count)
    launched(rank, (start - 8 * US, start - 2 * US), (start, start + length))


@pytest.mark.parametrize(
    ("period", "length", "costs"),
    [(20 * US, 5 * US, [999 * 15 * US]), (500 * US, 490 * US, []), (900 * US, 5 * US, [])],
    ids=["launch-bound", "long kernels", "the host works between them"],
)
def test_launch_bound(tmp_path, period, length, costs):
    job = HandmadeJob(tmp_path, 1, end=1001 * period)
    launch_loop(job[0], period, length)
    assert [(one["kind"], one["cost_ns"]) for one in job.report()["findings"]] == [("launch_bound", c) for c in costs]


@pytest.mark.parametrize("coupled", [False, True])
def test_a_loss_on_all_ranks_is_not_summed(tmp_path, coupled):
    job = HandmadeJob(tmp_path, 3, end=21 * MS)
    for rank in job:
        launch_loop(rank, 20 * US, 5 * US)
        if coupled:
            rank.collective(20 * MS + 500, 20 * MS + 900)
    assert [finding["cost_ns"] for finding in job.report()["findings"]] == [999 * 15 * US]


def test_nothing_is_gained_on_ranks_that_wait_anyway(tmp_path):
    job = HandmadeJob(tmp_path, 3, end=61 * MS)
    launched(job[0], (0, 1), (2, 60 * MS))
    for rank in job:
        if rank.rank:
            launch_loop(rank, 20 * US, 5 * US)
        rank.collective(21 * MS if rank.rank else 60 * MS, 60 * MS + 900)
    assert kinds(job.report()["findings"]) == ["straggler"]


def test_a_kernel_that_stays_queued_for_long_is_not_explained(tmp_path):
    job = HandmadeJob(tmp_path, 1, end=9 * MS)
    launched(job[0], ([0, 2], [1, 3]), ([10, 5 * MS], [MS, 6 * MS]))
    assert job.report()["ranks"][0]["gpu_idle"]["unknown_ns"] == 4 * MS


def test_dropped_events_leave_the_causes_unknown(tmp_path):
    job = HandmadeJob(tmp_path, 1, end=21 * MS)
    launch_loop(job[0], 20 * US, 5 * US)
    job[0].status["dropped"] = 1
    report = job.report()
    assert (report["findings"], report["ranks"][0]["gpu_idle"]["unknown_ns"]) == ([], 999 * 15 * US)


def test_a_shared_device_is_idle_only_when_no_rank_uses_it(tmp_path):
    job = HandmadeJob(tmp_path, 2, end=41 * MS)
    for rank in job:
        use_gpu(rank, "0000:01:00.0")
        launch_loop(rank, 40 * US, 19 * US, offset=20 * US * rank.rank)
    report = job.report()
    (device,) = report["shared_devices"]
    assert (device["ranks"], device["span_ns"], device["idle_ns"]) == ([0, 1], 39_999 * US, 1999 * US)
    assert (report["findings"], report["gpu_idle"], kinds(report["notes"])) == ([], [], ["shared_gpu"])


@pytest.mark.parametrize("hidden", [False, True])
def test_small_copies_cost_only_where_nothing_else_runs(tmp_path, hidden):
    job = HandmadeJob(tmp_path, 1, end=11 * MS)
    start = 10 * US * np.arange(1, 1001)
    launched(job[0], (start - 4 * US, start + 3 * US), (start, start + 2 * US), waits=1, bytes=64, **UP)
    if hidden:
        launched(job[0], (0, 1), (2, 11 * MS), stream=5)
    found = [(finding["kind"], finding["cost_ns"]) for finding in job.report()["findings"]]
    assert found == ([] if hidden else [("small_copies", 9992 * US)])


@pytest.mark.parametrize("has_pinned", [False, True])
def test_pageable_copies_have_a_cost_where_pinned_ones_show_it(tmp_path, has_pinned):
    job = HandmadeJob(tmp_path, 1, end=100 * MS)
    launched(job[0], (0, 1), (10 * MS, 50 * MS), bytes=10**8, host_memory=HostMemory.PAGEABLE, **UP)
    other = HostMemory.PINNED if has_pinned else HostMemory.UNKNOWN
    launched(job[0], (2, 3), (50 * MS, 55 * MS), bytes=5 * 10**7, host_memory=other, **UP)
    report = job.report()
    found = [(finding["kind"], finding["cost_ns"], finding["at_ns"]) for finding in report["findings"]]
    assert found == [("pageable_copies", 30 * MS, 10 * MS)] * has_pinned
    assert kinds(report["notes"]) == ["pageable_copies"] * (not has_pinned)


@pytest.mark.parametrize("freed", [False, True])
def test_allocations_cost_only_if_they_are_freed_again(tmp_path, freed):
    job = HandmadeJob(tmp_path, 1, end=300 * MS)
    start = 10 * MS * np.arange(1, 22)
    launched(job[0], (start - US, start), (start, start + 5 * MS))
    job[0].add("cuda_api", "cudaMalloc", start[1:] - 3 * MS, start[1:] - MS)
    if freed:  # it first waits for the kernel, which is no loss
        job[0].add("cuda_api", "cudaFree", start[:-1] + MS, start[:-1] + 6 * MS, waits=1)
    found = [(finding["kind"], finding["cost_ns"]) for finding in job.report()["findings"]]
    assert found == [("allocations_in_loop", 20 * 3 * MS)] * freed


@pytest.mark.parametrize(("size", "costs"), [(1000, [10 * 3 * MS]), (2000, [])])
def test_a_kernel_is_slower_on_one_device_only_at_the_same_size(tmp_path, size, costs):
    job = HandmadeJob(tmp_path, 1, end=100 * MS)
    start = 9 * MS * np.arange(10)
    for device, length, items in ((0, 5 * MS, 1000), (1, 8 * MS, size), (2, 5 * MS, 1000)):
        job[0].add("kernel_dispatch", "stencil", start, start + length, device=device, grid_x=items)
    report = job.report()
    assert [(one["kind"], one["cost_ns"]) for one in report["findings"]] == [("slow_device", cost) for cost in costs]
    assert [(slow["device"], slow["kernel"]) for slow in report["slow_devices"]] == [(1, "stencil")] * len(costs)


@pytest.mark.parametrize(
    ("name", "pageable", "pinned"),
    [("nsys-sqlite/h100-2gpu.sqlite", 4, 450), ("nsys-sqlite/saxpy-mpi.sqlite", 15, 0)],
)
def test_real_traces(tmp_path, name, pageable, pinned):
    """The counts are from an SQL query of each file."""
    run, _ = imported(tmp_path, trace(name))
    found = Counter(kind for rank in run.ranks for kind in run.events("memory_copy", rank=rank)["host_memory"].tolist())
    assert (found["pageable"], found["pinned"]) == (pageable, pinned)
    for rank in reduce_locally(tmp_path, jobs=1)["ranks"]:
        assert not rank["gpu"] or sum(rank["gpu_idle"].values()) == rank["gpu"]["idle_ns"]
