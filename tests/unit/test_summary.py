"""What the recorder keeps of a long job, fed with generated rows."""

import tracemalloc

import numpy as np
import pytest
from support.handmade_job import NODE_ZERO, WORLD, HandmadeJob, totals

from hpcprof.record.bounded_file import BoundedFile
from hpcprof.record.summary.seconds import Seconds
from hpcprof.store.codec import join
from hpcprof.store.info import Status
from hpcprof.store.reader import RankReader
from hpcprof.store.schema import TABLES, Role

SECOND = 10**9
MS = 10**6


@pytest.mark.parametrize("seed", range(3))
def test_seconds_equal_a_count_of_microseconds(seed):
    random = np.random.default_rng(seed)
    length = 5_300_000
    seconds = Seconds(0, quota=100)
    busy = {}
    for layer in ("compute", "communication"):
        # Whole milliseconds for one layer: where both end inside a cell, their overlap there is not known.
        unit = 1000 if layer == "compute" else 1
        start, end = np.sort(random.choice(length // unit, 400, replace=False)).reshape(-1, 2).T * unit
        busy[layer] = np.zeros(length, bool)
        for first, last in zip(start, end, strict=True):
            busy[layer][first:last] = True
        for block in np.array_split(random.permutation(len(start)), 7):
            seconds.add(layer, start[block] * 1000, end[block] * 1000, length * 1000)
    rows = seconds.rows(length * 1000)
    expected = {
        "compute_ns": busy["compute"],
        "communication_ns": busy["communication"] & ~busy["compute"],
        "idle_ns": ~busy["communication"] & ~busy["compute"],
    }
    for name, microseconds in expected.items():
        assert rows[name].tolist() == (np.add.reduceat(microseconds, np.arange(0, length, 10**6)) * 1000).tolist()


def test_a_call_that_lasts_is_counted_once_and_rows_grow_longer():
    seconds, settled = Seconds(0, quota=50), []
    for now in range(1, 1001):
        seconds.add("communication", np.array([10 * SECOND]), np.array([min(now, 900) * SECOND]), now * SECOND, True)
        settled.append(seconds.take_settled(now * SECOND))
    seconds.add("communication", np.array([10 * SECOND]), np.array([900 * SECOND]), 1000 * SECOND)
    settled.append(seconds.rows(1000 * SECOND))
    rows = {name: np.concatenate([part[name] for part in settled]) for name in settled[0]}
    assert rows["communication_ns"].sum() == 890 * SECOND and rows["compute_ns"].sum() == 110 * SECOND
    assert rows["length_ns"][[0, 49, 50, 100]].tolist() == [SECOND, SECOND, 2 * SECOND, 4 * SECOND]
    assert (rows["time"][1:] == (rows["time"] + rows["length_ns"])[:-1]).all()


def block(table, start, end, **columns):
    rows = {column.name: np.full(len(start), column.default, column.dtype) for column in TABLES[table].columns}
    for name, values in {"start": NODE_ZERO + start, "end": NODE_ZERO + end, **columns}.items():
        rows[name][:] = values
    return rows


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr("hpcprof.record.bounded_file.now_ns", lambda: NODE_ZERO + 100 * SECOND)
    monkeypatch.setenv("HPCPROF_MAX_SIZE", "2M")


def test_a_slow_kernel_is_named_in_a_file_that_was_never_closed(tmp_path, monkeypatch, clock):
    monkeypatch.setenv("HPCPROF_SUMMARY", "1")
    job = HandmadeJob(tmp_path, 3)
    steps = np.arange(10000)
    for rank in job:
        file = BoundedFile(rank.writer, [b"", b"solve", b"ncclDevKernel_AllReduce"], pytest.fail)
        start = steps * MS + (steps > 4000) * 2 * SECOND
        arrival = start + 700_000 + (steps == 4000) * (rank.rank == 2) * 2 * SECOND
        times = np.stack([start, arrival, arrival, np.append(start[1:], start[-1] + MS) - 100_000], axis=1)
        for part in np.array_split(times, 9):
            file.add("kernel_dispatch", block("kernel_dispatch", *part.reshape(-1, 2).T, name=[1, 2] * len(part)))
        file.flush(Status(NODE_ZERO + 12 * SECOND), [], [])
        rank.writer._file.close()
    job.close = lambda: None
    report = job.report()
    assert {name: entry["count"] for name, entry in totals(report, "kernel_dispatch").items()} == {
        "solve": 30000,
        "ncclDevKernel_AllReduce": 30000,
    }
    parts = {part["part"]: part["total_ns"] for part in report["summary"]["time"]}
    assert parts == {"compute": 23 * SECOND, "communication": 10 * SECOND, "idle": 3 * SECOND, "paused": 0}
    (stall,) = report["summary"]["stalls"]
    assert (stall["late_ranks"], stall["late_in"], stall["waiting_ranks"]) == ([2], "solve", [0, 1])
    assert report["findings"][0]["title"] == "Rank 2 stalled at 4.00 s"


def test_ever_new_names_and_communicators_stay_within_the_budget(tmp_path, clock):
    job = HandmadeJob(tmp_path, 1, end=100 * SECOND)
    random = np.random.default_rng(0)
    texts, warnings = [b""], []
    file = BoundedFile(job[0].writer, texts, warnings.append)
    for second in range(60):
        names = np.arange(len(texts), len(texts) + 2000)
        texts += [random.bytes(20).hex().encode() for _ in names]
        start = second * SECOND + np.arange(2000) * 1000
        file.add("marker_api", block("marker_api", start, start + 500, name=names))
        file.add("mpi_api", block("mpi_api", start, start + 9, name=1, role=Role.NONE, comm=WORLD))
        comms = random.integers(1, 2**63, 5000).astype(np.uint64)
        file.add("communicators", {"comm": comms, "name": np.zeros(5000, np.uint32)})
        file.flush(Status(NODE_ZERO + (second + 1) * SECOND), [], [])
    file.close(Status(NODE_ZERO + 60 * SECOND))
    assert (tmp_path / "rank-0.h5").stat().st_size <= 2 << 20
    assert "communicators" in warnings[0]
    with RankReader(tmp_path / "rank-0.h5") as reader:
        left_out = reader.read("summary_totals")
        markers = left_out["count"][reader.names[left_out["category"]] == "marker_api"].sum()
        assert markers + reader.row_count("marker_api") == 120000


@pytest.mark.parametrize("pause_comes_first", [True, False])
def test_a_pause_is_no_stall(tmp_path, monkeypatch, clock, pause_comes_first):
    monkeypatch.setenv("HPCPROF_SUMMARY", "1")
    job = HandmadeJob(tmp_path, 1)
    file = BoundedFile(job[0].writer, [b"", b"step", b"hpcprof.pause"], pytest.fail)
    start = np.array([1, 2, 5007]) * MS
    blocks = [
        ("marker_api", block("marker_api", start, start, name=1)),
        ("pauses", block("pauses", np.array([5 * MS]), np.array([5005 * MS]), name=2, pid=7)),
    ]
    for table, rows in blocks[:: -1 if pause_comes_first else 1]:
        file.add(table, rows)
    file.close(Status(NODE_ZERO + 6 * SECOND))
    job.close = lambda: None
    report = job.report()
    assert [stall["length_ns"] for stall in report["summary"]["stalls"]] == [3 * MS]
    assert (report["ranks"][0]["paused_ns"], report["ranks"][0]["paused_by"]) == (5 * SECOND, ["hpcprof.pause"])


def test_a_long_suspension_takes_no_memory():
    seconds, back = Seconds(0, quota=1000), 3600 * SECOND
    seconds.add("communication", np.array([SECOND]), np.array([2 * SECOND]), 2 * SECOND, True)
    tracemalloc.start()
    seconds.add("communication", np.array([SECOND]), np.array([back]), back)
    rows = join([seconds.take_settled(back), seconds.rows(back + SECOND)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 << 20
    assert rows["length_ns"].sum() == back + SECOND and rows["paused_ns"].sum() == back - 3 * SECOND
    assert (rows["time"][1:] == (rows["time"] + rows["length_ns"])[:-1]).all()
