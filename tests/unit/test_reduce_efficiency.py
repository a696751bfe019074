"""Efficiencies and steps, on jobs whose answers are worked out by hand."""

import numpy as np
import pytest
from support.handmade_job import WORLD, HandmadeJob

from hpcprof.reduce import step_scan
from hpcprof.report.render import as_text
from hpcprof.store.schema import Role

MS = 10**6


def stepping(folder, work, marker=None, start=100, **options):
    """`work` has each rank's milliseconds for each step. A sum, which takes 1 ms, ends a step."""
    work = np.array(work) * MS
    ends = start * MS + np.cumsum(work.max(axis=1) + MS)
    starts = np.append(start * MS, ends[:-1])
    job = HandmadeJob(folder, work.shape[1], end=int(ends[-1]) + 10 * MS, **options)
    for rank in job:
        rank.add("mpi_api", "MPI_Init", 0, start * MS)
        arrivals, seq = starts + work[:, rank.rank], np.arange(len(ends))
        rank.add("mpi_api", "MPI_Allreduce", arrivals, ends, role=Role.ALL_TO_ALL, comm=WORLD, seq=seq, bytes=8)
        for step in seq if marker else ():
            rank.add("marker_api", marker.format(step), starts[step], ends[step])
    return job


def pop(entry):
    return pytest.approx([entry[key] for key in ("load_balance", "communication", "parallel")], abs=1e-4)


def test_the_run_the_steady_state_and_a_region_each_have_their_efficiencies(tmp_path):
    report = stepping(tmp_path, [[50, 50]] + [[3, 9]] * 10, "step").report()
    assert [rank["useful_ns"] for rank in report["ranks"]] == [90 * MS, 150 * MS]
    assert pop(report["efficiency"]) == [120 / 150, 150 / 261, 120 / 261]
    assert pop(report["regions"]["tree"][0]["efficiency"]) == [110 / 140, 140 / 151, 110 / 151]
    steps = report["steps"]
    assert (steps["source"], steps["count"], steps["warm_up_steps"], steps["slow"]) == ("marker", 11, 1, [])
    assert (steps["steady_start_ns"], steps["median_ns"], steps["after_ns"]) == (151 * MS, 10 * MS, 10 * MS)
    assert pop(steps["efficiency"]) == [6 / 9, 9 / 10, 6 / 10] and steps["efficiency"]["max_rank"] == 1
    assert "steady state 60.0% 66.7% 90.0% 1" in " ".join(as_text(report).split())


def test_a_gpu_ranks_useful_time_is_the_union_of_its_compute_kernels(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    for rank, length in zip(job, (200, 400), strict=True):
        rank.add("marker_api", "launch", 0, 10)
        rank.add("hip_api", "hipLaunchKernel", 1, 2, correlation=1)
        rank.add("kernel_dispatch", "gemm", [100, 100], [100 + length, 150], correlation=1)
        rank.add("kernel_dispatch", "ncclDevKernel_Generic", 250, 600, correlation=1)
        rank.add("mpi_api", "MPI_Waitall", 550, 700)
    report = job.report()
    assert pop(report["efficiency"]) == [0.75, 0.4, 0.3]
    assert pop(report["regions"]["tree"][0]["efficiency"]) == [350 / 450, None, None]
    assert [rank["exposed_communication_ns"] for rank in report["ranks"]] == [400, 200]
    assert report["communication"]["total_ns"] == 2 * 450


@pytest.mark.parametrize(("marker", "first"), [("ProfilerStep#{}", 0), ("advance", 0), (None, 1)])
def test_steps_that_are_slow_on_every_rank_are_a_finding(tmp_path, marker, first):
    report = stepping(tmp_path, [[49, 49] if step % 10 == 5 else [9, 9] for step in range(30)], marker).report()
    assert [entry["step"] + first for entry in report["steps"]["slow"]] == [5, 15, 25]
    (found,) = report["findings"]
    assert (found["kind"], found["cost_ns"], found["at_ns"], found["rank"]) == ("slow_steps", 120 * MS, 150 * MS, None)
    assert "One step in every 10" in found["evidence"]


def test_a_step_that_one_rank_held_up_is_told_once(tmp_path):
    report = stepping(tmp_path, [[9, 9, 99] if step == 7 else [9, 9, 9] for step in range(12)], "step").report()
    (slow,) = report["steps"]["slow"]
    assert (slow["step"], slow["excess_ns"], slow["cause"], slow["rank"]) == (7, 90 * MS, "some_ranks", 2)
    assert [found["rank"] for found in report["findings"]] == [2]


def test_one_call_made_three_times_in_a_step_makes_no_slow_steps(tmp_path):
    report = stepping(tmp_path, [[1, 1], [4, 4], [22, 22]] * 12).report()
    steps = report["steps"]
    assert (steps["occurrences_per_step"], steps["median_ns"], steps["slow"]) == (3, 30 * MS, [])
    assert report["findings"] == []


def test_collectives_at_no_regular_distance_are_not_compared(tmp_path):
    report = stepping(tmp_path, [[2**step] * 2 for step in range(12)]).report()
    assert (report["steps"]["comparable"], report["steps"]["slow"], report["findings"]) == (False, [], [])


def test_a_long_loop_is_kept_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(step_scan, "MOST_INTERVALS", 3000)
    steps = stepping(tmp_path, [[3, 9]] * 40_001).report()["steps"]  # several chunks
    assert (steps["count"], steps["occurrences_per_step"], steps["median_ns"]) == (2500, 16, 160 * MS)
    assert pop(steps["efficiency"]) == [6 / 9, 9 / 10, 6 / 10]


def test_a_pause_is_neither_a_slow_step_nor_useful(tmp_path):
    job = stepping(tmp_path, [[9, 9]] * 6 + [[509, 509]] + [[9, 9]] * 6)
    for rank in job:
        rank.add("pauses", "hpcprof_pause", 161 * MS, 661 * MS)
    report = job.report()
    assert report["steps"]["slow"] == [] and pop(report["steps"]["efficiency"]) == [1, 0.9, 0.9]
    assert pop(report["efficiency"]) == [1, 127 / 240, 127 / 240]


def test_ranks_that_are_absent_or_dropped_events_are_left_out(tmp_path):
    job = stepping(tmp_path, [[3, 9, 1, 1]] * 10, absent=[3])
    job[2].status = {"dropped": 5}
    report = job.report()
    assert (report["efficiency"]["ranks"], report["steps"]["ranks"]) == (2, 2)
    assert "known for 2 of 4 ranks" in " ".join(as_text(report).split())
