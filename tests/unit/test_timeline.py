"""The data behind the page's timeline."""

import numpy as np
import pytest
from support.handmade_job import HandmadeJob

from hpcprof.reduce.timeline import detail
from hpcprof.reduce.timeline.grid import BINS, Grid
from hpcprof.store.schema import MemoryAction

MS = 10**6


def test_intervals_are_spread_exactly():
    random = np.random.default_rng(0)
    rank, start = random.integers(0, 6, 300), random.integers(-50, 7 * BINS + 50, 300)
    end = start + random.integers(0, 200, 300)
    expected = np.zeros((3, BINS), np.int64)
    for who, first, last in zip(rank, start, end, strict=True):
        for moment in range(max(first, 0), min(last, 7 * BINS)):
            expected[who // 2, moment // 7] += 1
    assert (Grid(2, 3, 7).spread(rank, start, end) == expected).all()


def test_shares_are_of_the_recorded_time(tmp_path):
    job = HandmadeJob(tmp_path, 3, end=2000, absent=[2])
    job[0].receive(100, 135, 1)
    job[1].send(125, 126, 0)
    job[1].add("kernel_dispatch", "work", [0, 2], [4, 5])
    job[1].add("kernel_dispatch", "ncclDevKernel", 200, 205)
    job[1].add("pauses", "--delay", 205, 300)
    for start, size, action in ((12, 500, "ALLOCATE"), (31, 300, "ALLOCATE"), (33, 500, "FREE")):
        job[0].add("memory_allocation", "memory", start, start, bytes=size, action=MemoryAction[action])
    timeline = job.report()["timeline"]
    shares = timeline["permille"]
    assert timeline["bin_ns"] == 10
    assert shares["mpi_wait"][0][9:15] == [0, 1000, 1000, 500, 0, 0]
    assert shares["mpi"][0][9:15] == [0, 1000, 1000, 1000, 500, 0]
    assert (shares["compute"][1][:2], shares["comm"][1][19:22]) == ([500, 0], [0, 1000, None])
    assert set(shares["mpi"][2]) == {None} and "comm_wait" not in shares
    assert timeline["memory"]["max_bytes"][:6] == [0, 500, 500, 800, 300, 300]
    assert [len(rank["start_ns"]) for rank in timeline["ranks"]] == [1, 5]
    assert [(each["left_out"], each["end_ns"]) for each in timeline["windows"]] == [(0, 2000)]


@pytest.mark.parametrize("whole_run", [True, False])
def test_detail_is_bounded_and_has_the_worst_instance(tmp_path, monkeypatch, whole_run):
    for name, value in (("_RUN_EVENTS", 480), ("_WINDOW_EVENTS", 240), ("_MOST_RUN_ROWS", 10**6 * whole_run)):
        monkeypatch.setattr(detail, name, value)
    job = HandmadeJob(tmp_path, 20, end=700 * MS)
    ends = np.arange(1, 301) * MS + (np.arange(300) >= 200) * 300 * MS
    for rank in job:
        starts = ends - 1000 - np.arange(300)
        starts[200] -= 0 if rank.rank == 13 else 300 * MS
        rank.collective(starts, ends, seq=np.arange(300))
    report = job.report()
    timeline, (finding,) = report["timeline"], report["findings"]
    (focus,) = timeline["focus"]
    assert (focus["ranks"], focus["late"], focus["start_ns"]) == ([13], True, finding["at_ns"])
    assert focus["end_ns"] == focus["start_ns"] + 300 * MS == ends[200] - 1200
    assert len(timeline["ranks"]) == 12 and 13 in [rank["rank"] for rank in timeline["ranks"]]
    assert sum(len(rank["start_ns"]) for rank in timeline["ranks"]) <= 480 * whole_run + 2 * 240
    waits = timeline["waits"]
    assert [late for late, ns in zip(waits["late"], waits["length_ns"], strict=True) if ns == 300 * MS] == [13] * 11
    for window in timeline["windows"]:  # all that is longer than it admits to leaving out is there
        inside = (ends >= window["start_ns"]) & (ends - 1300 <= window["end_ns"])
        promised = set(ends[inside & (1000 + np.arange(300) > window["longest_left_out_ns"])].tolist())
        for rank in timeline["ranks"]:
            assert promised <= set(np.add(rank["start_ns"], rank["length_ns"]).tolist())


def test_a_finding_without_a_rank_leads_to_the_one_that_was_late_then(tmp_path):
    job = HandmadeJob(tmp_path, 4, end=400 * MS)
    ends = np.arange(1, 9) * 50 * MS
    for rank in job:
        late = np.arange(8) % 4 == rank.rank
        rank.collective(
            ends - np.where(late, 1, 30 + 10 * (np.arange(8) == 6) - rank.rank) * MS, ends, seq=np.arange(8)
        )
    report = job.report()
    assert [finding["rank"] for finding in report["findings"]] == [None]
    expected = {"finding": 0, "start_ns": 310 * MS, "end_ns": 349 * MS, "ranks": [2], "late": True}
    assert report["timeline"]["focus"] == [expected]


def test_twins_stay_two_and_a_dead_rank_holds_no_share(tmp_path):
    job = HandmadeJob(tmp_path, 2, end=2000)
    job[1].end = 1000
    for rank in job:
        rank.add("kernel_dispatch", "twin", [5, 5], [9, 9], stream=[1, 2])
        rank.add("memory_allocation", "memory", 0, 0, bytes=100)
    timeline = job.report()["timeline"]
    assert timeline["ranks"][0]["start_ns"] == [5, 5]
    assert set(timeline["memory"]["min_bytes"]) == set(timeline["memory"]["mean_bytes"]) == {100}
