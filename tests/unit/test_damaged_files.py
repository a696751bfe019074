"""Rank files and a merge's outputs as bad input. The expected rows are those that the test gave the writer."""

import dataclasses
import json
import os
import random
import shutil
import signal
import sys
import warnings

import h5py
import numpy as np
import pytest
from support.damage import MUTATIONS, seeds
from support.handmade_job import NODE_ZERO, WORLD, HandmadeJob
from support.programs import run

import hpcprof
from hpcprof.cli.main import main
from hpcprof.errors import DamageWarning, RankFileError
from hpcprof.reduce.outputs import current_report
from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.report.page import as_html
from hpcprof.report.render import print_report
from hpcprof.store import tail
from hpcprof.store.info import OpenCall, Status
from hpcprof.store.reader import RankReader
from hpcprof.store.schema import CATEGORIES, TABLES

CHUNK = TABLES["mpi_api"].chunk_rows
COUNT = 2 * CHUNK + 500
END = 100 * COUNT
_random = np.random.default_rng(0)
CALLS = {
    "start": 100 * np.arange(COUNT) + _random.integers(0, 40, COUNT),
    "end": 100 * np.arange(COUNT) + _random.integers(50, 90, COUNT),
    "seq": np.arange(COUNT),
    "bytes": _random.choice([8, 4096], COUNT),
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Two jobs, in which rank 1 is the one to damage. In one of them its file was never closed."""
    closed, killed = tmp_path_factory.mktemp("closed"), tmp_path_factory.mktemp("killed")
    job = HandmadeJob(closed, 2, end=END)
    job[0].collective(CALLS["start"][:10], CALLS["end"][:10], seq=range(10))
    job[1].collective(**CALLS)
    job[1].writer.info.end_state = "running"
    for _ in tail.SLOTS:
        job[1].writer.flush(Status(NODE_ZERO + END))
    shutil.copy(closed / "rank-1.h5", killed)
    job[1].writer.info.end_state = "exited"
    job.close()
    shutil.copy(closed / "rank-0.h5", killed)
    return {"closed": closed, "killed": killed}


@pytest.fixture
def job(originals, tmp_path):
    return shutil.copytree(originals["closed"], tmp_path / "job")


def replace(path, data):
    path.write_bytes(data)
    os.utime(path, (0, 0))  # so that no reader waits for its writer


def events_of(directory, rank, category="mpi_api"):
    """None where the rank was left out, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        opened = hpcprof.open(directory)
        events = opened.events(category, rank) if rank in opened.ranks else None
    assert all(warning.category is DamageWarning for warning in caught)
    return events, [str(warning.message) for warning in caught]


def check_rank_1(directory):
    """Every row that comes back is right, and the lack of any other is told. Returns how many came back."""
    events, told = events_of(directory, 1)
    if events is not None:
        for name, values in CALLS.items():
            np.testing.assert_array_equal(events[name], values[events["seq"]])
        assert (np.diff(events["seq"]) > 0).all() and (events["comm"] == WORLD).all()
        assert set(events["name"]) <= {"MPI_Allreduce"} and (events["peer"] == -1).all()
    kept = len(events or ())
    assert len(told) == (kept < COUNT) and all("rank-1.h5" in text and "\n" not in text for text in told)
    assert events is None or kept == COUNT or f"{COUNT - kept:,} rows of mpi_api" in told[0]
    return kept


def check_report(directory):
    report = reduce_locally(directory, jobs=1)
    named = [file["path"] for file in report["unreadable_files"] + report["damaged_files"]]
    (total,) = report["totals"]["mpi_api"]["by_name"]
    lost = sum(file["lost_rows"].get("mpi_api", 0) for file in report["damaged_files"])
    assert total["count"] == 10 + (0 if report["unreadable_files"] else COUNT - lost)
    assert named in ([], ["rank-1.h5"]) and any("rank-1.h5" in text for text in report["warnings"]) == bool(named)
    return report


@pytest.mark.parametrize("state", ["closed", "killed"])
@pytest.mark.parametrize("mutate", MUTATIONS)
def test_damage_never_gives_a_wrong_row(originals, tmp_path, state, mutate):
    job = shutil.copytree(originals[state], tmp_path / "job")
    whole = (job / "rank-1.h5").read_bytes()
    kept = []
    for seed in seeds(12):
        print("seed", seed)
        replace(job / "rank-1.h5", mutate(whole, random.Random(seed)))
        kept.append(check_rank_1(job))
        if seed % 4 == 0:
            check_report(job)
    print(f"of {len(kept)}: {kept.count(COUNT)} whole, {kept.count(0)} with no rows")
    assert min(kept) < COUNT


def spoil_chunk(path, dataset, number):
    with h5py.File(path) as file:
        place = file[dataset].id.get_chunk_info(number)
    with path.open("r+b") as file:
        file.seek(place.byte_offset + place.size // 2)
        file.write(b"\xa5" * 4)


def test_a_damaged_chunk_costs_only_its_own_rows(job, capsys):
    spoil_chunk(job / "rank-1.h5", "mpi_api/bytes", 1)
    assert check_rank_1(job) == COUNT - CHUNK
    assert check_report(job)["damaged_files"] == [
        {"path": "rank-1.h5", "rank": 1, "reason": "a checksum fails", "lost_rows": {"mpi_api": CHUNK}}
    ]
    assert main(["merge", "-j1", str(job)]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "rank-1.h5 is damaged (a checksum fails), so 16,384 rows of mpi_api" in shown
    assert "The data is incomplete." in shown


def test_a_closed_file_that_is_cut_short_keeps_its_earlier_chunks(job):
    with h5py.File(job / "rank-1.h5") as file:
        cut = file["mpi_api/start"].id.get_chunk_info(2).byte_offset
    os.truncate(job / "rank-1.h5", cut)
    assert check_rank_1(job) == 2 * CHUNK
    assert check_report(job)["damaged_files"][0]["lost_rows"]["mpi_api"] == COUNT - 2 * CHUNK


def test_a_chunk_that_is_missing_is_not_taken_for_zeros(job):
    with h5py.File(job / "rank-1.h5", "r+") as file:
        file["mpi_api/bytes"].resize((CHUNK,))
        file["mpi_api/bytes"].resize((COUNT,))
    assert check_rank_1(job) == CHUNK


@pytest.mark.parametrize("dataset", ["chunk_index/least_start", "tail/0", "tail/1"])
def test_what_the_file_holds_twice_may_be_damaged_once(job, dataset):
    with h5py.File(job / "rank-1.h5", "r+") as file:
        file[dataset].id.write_direct_chunk((0,), b"\xa5" * 8192)
    assert check_rank_1(job) == COUNT
    assert not check_report(job)["damaged_files"]
    assert len(hpcprof.open(job).events("mpi_api", 1, start=100 * CHUNK, end=100 * CHUNK + 99)) == 1


def foreign(path, libver):
    with h5py.File(path, "w", libver=libver) as file:
        file["data"] = np.arange(10)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path, whole: path.touch(), "empty"),
        (lambda path, whole: path.mkdir(), "a folder, not a file"),
        (lambda path, whole: os.mkfifo(path), "not a regular file"),
        (lambda path, whole: path.symlink_to("nowhere"), "no such file"),
        (lambda path, whole: path.write_text("some text"), "damaged: not an HDF5 file"),
        (lambda path, whole: path.write_bytes(bytes(len(whole))), "damaged: it begins with zeros"),
        (lambda path, whole: path.write_bytes(whole[:1000]), "cut short by "),
        (lambda path, whole: foreign(path, "earliest"), "an HDF5 file, but not a rank file"),
        (lambda path, whole: foreign(path, "latest"), "an HDF5 file, but not a rank file"),
    ],
)
def test_what_is_no_rank_file_is_named(job, make, reason):
    whole = (job / "rank-1.h5").read_bytes()
    (job / "rank-1.h5").unlink()
    make(job / "rank-1.h5", whole)
    assert check_report(job)["unreadable_files"][0]["reason"].startswith(reason)
    assert check_rank_1(job) == 0


@pytest.mark.parametrize(
    "instead",
    [
        {"data": np.full(COUNT, 1.5), "chunks": (CHUNK,)},
        {"data": np.full(COUNT, b"text"), "chunks": (CHUNK,)},
        {"data": np.ones((COUNT, 2), "i8"), "chunks": (CHUNK, 1)},
        {"data": np.ones(2, "i8"), "chunks": (2,)},
        {"data": 7},
        {"shape": (2**50,), "dtype": "i8", "chunks": (2**28,)},
        {"data": np.full(COUNT, -(2**62)), "chunks": (CHUNK,)},
        None,
    ],
    ids=["real", "text", "matrix", "short", "scalar", "huge", "absurd", "group"],
)
def test_a_dataset_of_the_wrong_kind(job, instead):
    whole = (job / "rank-1.h5").read_bytes()
    for name in ("mpi_api/start", "mpi_api/bytes", "names/length", "chunk_index/chunk", "tail/0"):
        replace(job / "rank-1.h5", whole)
        with h5py.File(job / "rank-1.h5", "r+", libver="v110") as file:
            del file[name]
            file.create_dataset(name, **instead) if instead else file.create_group(name)
        assert check_rank_1(job) == (COUNT if name in ("names/length", "chunk_index/chunk", "tail/0") else 0)


@pytest.mark.parametrize(
    "layout",
    [
        {"dtype": "<i8", "chunks": (CHUNK,), "compression": "gzip"},
        {"dtype": ">i8", "chunks": (CHUNK,), "compression": "gzip", "shuffle": True},
        {"dtype": "<i8", "chunks": (1000,), "compression": "gzip", "shuffle": True},
    ],
    ids=["unshuffled", "big-endian", "small-chunks"],
)
def test_a_column_that_another_tool_stored_anew_is_read_right(job, layout):
    with h5py.File(job / "rank-1.h5", "r+", libver="v110") as file:
        del file["mpi_api/bytes"]
        file.create_dataset("mpi_api/bytes", data=CALLS["bytes"], **layout)
    assert check_rank_1(job) == COUNT


@pytest.mark.parametrize(
    "change",
    [
        {"rank": -1},
        {"rank": "0"},
        {"size": 10**12},
        {"host": None},
        {"command": [1]},
        {"warnings": "text"},
        {"start_ns": 1.5},
        {"start_wall_ns": 10**30},
        {"end_state": "gone"},
        {"selected_ranks": "x"},
        {"time_ns": 2**62},
        {"dropped": -5},
        {"open_calls": [OpenCall("mpi_api", 3, 0)]},
        {"sealed": {"mpi_api": 10**15}},
        {"sealed": {"names": -1}},
        {"sealed": []},
    ],
    ids=str,
)
def test_facts_that_are_not_possible(tmp_path, monkeypatch, change):
    rank, pack = HandmadeJob(tmp_path, 1)[0], tail.pack
    status = Status(NODE_ZERO)
    ((name, value),) = change.items()
    if name == "sealed":
        monkeypatch.setattr(tail, "pack", lambda snapshot: pack(dataclasses.replace(snapshot, **change)))
    else:
        setattr(status if hasattr(status, name) else rank.writer.info, name, value)
    rank.writer.close(status)
    os.utime(tmp_path / "rank-0.h5", (0, 0))
    with pytest.raises(RankFileError, match=r"rank-0.h5: damaged: "):
        RankReader(tmp_path / "rank-0.h5")


def noisy_rows(table, names, chance, count=24):
    """Small values, so that rows refer to each other, among which a few are the largest that fit, or nearly."""
    rows = {}
    for column in table.columns:
        values = chance.integers(0, 1000 if column.time else len(column.labels or "abc"), count)
        values = chance.choice(names, count) if column.text else values + NODE_ZERO * column.time
        rows[column.name] = values.astype(column.dtype)
    if table.has_intervals:
        rows["end"] = rows["start"] + chance.integers(0, 100, count)
    for values in rows.values():
        wild = chance.random(count) < 1 / len(rows)
        extremes = chance.choice([-1, 1], count) * (1 << chance.integers(0, 64, count)) - chance.integers(0, 2, count)
        values[wild] = (values + extremes.astype(values.dtype))[wild]
    return rows


@pytest.mark.parametrize("seed", seeds(4))
def test_absurd_rows_in_every_table(tmp_path, seed):
    chance = np.random.default_rng(seed)
    job = HandmadeJob(tmp_path, 3, info=lambda rank: {"clock": f"node {rank % 2}"})
    job[2].add("rocdecode_api", "sound", 10, 30)
    for rank in (job[0], job[1]):
        texts = [
            "",
            "MPI_Recv",
            "MPI_Allreduce",
            "MPI_Wait",
            "ncclAllReduce",
            "node 0",
            "kernel_dispatch",
            b"\xff[/]\0",
        ]
        names = [rank.writer.intern(text) for text in texts]
        for name, table in TABLES.items():
            if name not in ("names", "name_bytes", "facts", "chunk_index", "rocdecode_api") and chance.random() < 0.8:
                rank.writer.append(name, noisy_rows(table, names, chance))
        rank.status["folded_polls"] = bool(seed % 2)
        if seed % 3:
            rank.killed()
    report = job.report()
    assert [file["rank"] for file in report["damaged_files"]] == [0, 1] and not report["unreadable_files"]
    assert report["totals"]["rocdecode_api"]["by_name"][0]["total_ns"] == 20
    json.dumps(report, allow_nan=False), as_html(report), print_report(report, flat=True)
    for category in CATEGORIES:
        events, _ = events_of(tmp_path, 0, category)
        assert (events["start"] <= events["end"]).all()


@pytest.mark.parametrize("name", ["merged.h5", "report.json"])
def test_a_damaged_output_is_not_believed(job, name):
    assert main(["merge", "-j1", str(job)]) == 0
    saved, whole = current_report(job), (job / name).read_bytes()
    found = []
    for seed in seeds(40):
        (job / name).write_bytes(MUTATIONS[seed % len(MUTATIONS)](whole[:1024], random.Random(seed)) + whole[1024:])
        found.append(current_report(job))
    assert saved and None in found and all(report in (None, saved) for report in found)
    (job / name).unlink()
    os.mkfifo(job / name)
    assert current_report(job) is None


KILLED_MERGE = """
import os, signal, sys
from hpcprof.cli.main import main
from hpcprof.reduce import outputs
outputs._write_table = lambda *arguments: os.kill(os.getpid(), signal.SIGKILL)
main(["merge", "-j1", "--scratch", sys.argv[2], sys.argv[1]])
"""


def test_a_merge_that_is_killed_while_writing_leaves_the_earlier_one(job, tmp_path):
    assert main(["merge", "-j1", str(job)]) == 0
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in job.iterdir()}
    run(sys.executable, "-c", KILLED_MERGE, job, tmp_path, status=-signal.SIGKILL, cwd=tmp_path)
    assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in before} == before
    assert current_report(job)


NO_LOCKS = """
#include <errno.h>
int flock(int file, int operation) { return errno = ENOLCK, -1; }
"""


def test_a_killed_file_merges_unrepaired_where_there_are_no_locks(originals, tmp_path):
    job = shutil.copytree(originals["killed"], tmp_path / "job")
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "no_locks.so", input=NO_LOCKS)
    options = {"env": {"LD_PRELOAD": tmp_path / "no_locks.so", "HDF5_USE_FILE_LOCKING": ""}, "cwd": tmp_path}
    plain = run(sys.executable, "-c", "import h5py; h5py.File('job/rank-0.h5')", status=1, **options)
    assert "unable to lock" in plain.stderr
    run(sys.executable, "-m", "hpcprof", "merge", "-j1", job, **options)
    assert [rank["events"] for rank in current_report(job)["ranks"]] == [10, COUNT]
    assert (job / "rank-1.h5").read_bytes() == (originals["killed"] / "rank-1.h5").read_bytes()
