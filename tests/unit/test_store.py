import random
import signal
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest

from hpcprof.errors import HpcprofError, RankFileError
from hpcprof.store.info import OpenCall, RankInfo, Status
from hpcprof.store.launches import newest_launch
from hpcprof.store.reader import RankReader
from hpcprof.store.writer import RankWriter


def info(rank=0, run="a", wall=10**18, **more):
    return RankInfo(rank=rank, run=run, host="h", clock="c", start_ns=1000, start_wall_ns=wall, **more)


def calls(count, seed=0):
    random = np.random.default_rng(seed)
    start = 10**15 + np.cumsum(random.integers(2000, 9000, count))
    return {
        "start": start,
        "end": start + random.integers(100, 2000, count),
        "bytes": random.choice([8, 4096, 2**40], count),
        "peer": random.integers(-3, 4, count),
        "comm": np.full(count, 2**64 - 5, np.uint64),
        "seq": np.arange(count),
    }


def write(path, rows=None, step=10**9, close=True, **more):
    path.parent.mkdir(exist_ok=True)
    writer = RankWriter(path, info(**more))
    for first in range(0, len(rows["start"]) if rows else 0, step):
        part = {name: values[first : first + step] for name, values in rows.items()}
        writer.append("mpi_api", {"name": writer.intern("MPI_Send"), **part})
        writer.flush(Status(2000))
    if close:
        writer.info.end_state = "exited"
        writer.close(Status(5000))
    return writer


@pytest.mark.parametrize("close", [True, False])
@pytest.mark.parametrize("count", [1, 16384, 40_000])
def test_rows_come_back(tmp_path, count, close):
    rows = calls(count)
    writer = write(tmp_path / "rank-0.h5", rows, step=7001, close=close)
    copy = tmp_path / "copy.h5"  # HDF5 will not open one file for both writing and reading in a process
    copy.write_bytes((tmp_path / "rank-0.h5").read_bytes())
    with RankReader(copy) as reader:
        got = reader.read("mpi_api")
        assert reader.closed == close
        assert reader.info == writer.info
        assert set(reader.names[got["name"]]) == {"MPI_Send"}
    for name, values in rows.items():
        np.testing.assert_array_equal(got[name], values)
    assert (got["root"] == -1).all()


def test_a_window_reads_only_its_chunks(tmp_path, monkeypatch):
    rows = calls(100_000)
    write(tmp_path / "rank-0.h5", rows)
    with RankReader(tmp_path / "rank-0.h5") as reader:
        read, real = [], reader._read_chunk
        monkeypatch.setattr(reader, "_read_chunk", lambda table, *rest: read.append(table) or real(table, *rest))
        got = reader.read("mpi_api", ["seq"], start=rows["end"][50_000], end=rows["start"][50_010])
    assert got["seq"].tolist() == list(range(50_000, 50_011))
    assert read.count("mpi_api") == 1


def test_unfinished_events_last_for_one_flush(tmp_path):
    writer = write(tmp_path / "rank-0.h5", close=False)
    row = {"start": 5, "end": 9, "name": writer.intern(b"bad \xff"), "unfinished": 1}
    for number, unfinished in enumerate([{"mpi_api": row}, {}]):
        writer.flush(Status(9, open_calls=[OpenCall("mpi_api", "x", 5)]), unfinished)
        (tmp_path / f"{number}.h5").write_bytes((tmp_path / "rank-0.h5").read_bytes())
    with RankReader(tmp_path / "0.h5") as first, RankReader(tmp_path / "1.h5") as second:
        assert first.names[first.read("mpi_api")["name"]].tolist() == ["bad \\xff"]
        assert first.status.open_calls == [OpenCall("mpi_api", "x", 5)]
        assert second.row_count("mpi_api") == 0


def test_an_hour_of_small_flushes_at_most_doubles_the_file(tmp_path):
    rows = calls(3600 * 100)
    write(tmp_path / "slow.h5", rows, step=100)
    write(tmp_path / "once.h5", rows)
    assert (tmp_path / "slow.h5").stat().st_size <= 2 * (tmp_path / "once.h5").stat().st_size


def test_additions_by_another_release_are_tolerated(tmp_path):
    write(tmp_path / "rank-0.h5", calls(10))
    with h5py.File(tmp_path / "rank-0.h5", "r+") as file:
        del file["mpi_api/peer"]
        file["mpi_api/later"] = np.arange(10)
        file["later_api/start"] = np.arange(3)
    with RankReader(tmp_path / "rank-0.h5") as reader:
        assert reader.read("mpi_api")["peer"].tolist() == [-1] * 10


def test_a_newer_format_is_refused(tmp_path):
    write(tmp_path / "rank-0.h5")
    with h5py.File(tmp_path / "rank-0.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(RankFileError, match="format 99 is newer"):
        RankReader(tmp_path / "rank-0.h5")


ENDLESS_WRITER = """
import sys, numpy as np
from hpcprof.store.info import RankInfo, Status
from hpcprof.store.writer import RankWriter
writer = RankWriter(sys.argv[1], RankInfo(0, "a", "h", "c", 0, 0))
for first in range(0, 10**12, 5000):
    start = np.arange(first, first + 5000)
    writer.append("mpi_api", {"start": start, "end": start + 1, "name": writer.intern(f"call {first}")})
    writer.flush(Status(first))
    print(first + 5000, flush=True)
"""


@pytest.mark.parametrize("seed", range(8))
def test_flushed_rows_are_readable_live_and_after_a_kill(tmp_path, seed):
    path = tmp_path / "rank-0.h5"

    def check(at_least):
        with RankReader(path) as reader:
            got = reader.read("mpi_api", ["start", "name"])
            assert reader.names[got["name"][-1]] == f"call {len(got['start']) - 5000}"
        assert len(got["start"]) >= at_least
        np.testing.assert_array_equal(got["start"], np.arange(len(got["start"])))

    with subprocess.Popen([sys.executable, "-c", ENDLESS_WRITER, path], cwd=tmp_path, stdout=subprocess.PIPE) as writer:
        try:
            flushed = int(writer.stdout.readline())
            check(flushed)
            time.sleep(random.Random(seed).uniform(0, 0.1))
        finally:
            writer.send_signal(signal.SIGKILL)
        flushed = max([flushed, *map(int, writer.stdout.read().split())])
    check(flushed)


def test_the_newest_launch_is_taken(tmp_path):
    write(tmp_path / "a/rank-0.h5", run="a", wall=10**18)
    (tmp_path / "a/rank-1.h5").write_bytes(b"old damage")
    write(tmp_path / "b/rank-1.h5", run="b", rank=1, wall=10**18 + 10**9, size=4)
    (tmp_path / "b/rank-2.h5").write_bytes(b"new damage")
    launch = newest_launch(tmp_path)
    assert (launch.key, launch.older, launch.size) == ("b", ["a"], 4)
    assert [error.path for error in launch.unreadable] == [str(tmp_path / "b/rank-2.h5")]


def test_a_reused_key_does_not_mix_launches(tmp_path):
    for folder, ranks, wall in [("first", [0, 1], 10**18), ("second", [2, 0], 10**18 + 10**9)]:
        for order, rank in enumerate(ranks):
            write(tmp_path / folder / f"rank-{rank}.h5", rank=rank, wall=wall + order)
    assert [(file.path.parent.name, file.info.rank) for file in newest_launch(tmp_path).files] == [
        ("second", 0),
        ("second", 2),
    ]


def test_two_files_for_one_rank_are_refused(tmp_path):
    write(tmp_path / "x/rank-0.h5")
    write(tmp_path / "y/rank-0.h5")
    with pytest.raises(HpcprofError, match=r"x/rank-0.h5 and .*y/rank-0.h5 are both rank 0"):
        newest_launch(tmp_path)


def test_a_file_that_was_never_closed_is_lost(tmp_path):
    writer = write(tmp_path / "open.h5", close=False)
    (tmp_path / "rank-0.h5").write_bytes((tmp_path / "open.h5").read_bytes())
    assert (writer.info.end_state, newest_launch(tmp_path).files[0].info.end_state) == ("running", "lost")
