import subprocess
import sys

import numpy as np
import pytest
from generate_job import Shape, generate
from support.handmade_job import HandmadeJob

import hpcprof
from hpcprof.errors import HpcprofError
from hpcprof.store.reader import RankReader
from hpcprof.store.schema import Direction


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    job = HandmadeJob(tmp_path_factory.mktemp("job"), 3, absent=[1], end=10**7)
    job[0].send(500, 600, peer=2, bytes=5)
    job[0].send(100, 900, peer=2, name="MPI_Ssend", bytes=7)
    job[2].receive(300, 400, peer=0)
    job[2].add("memory_copy", "copy", 1, 2, direction=Direction.HOST_TO_DEVICE)
    job[2].add("kernel_dispatch", "kernel", np.arange(50_000) * 100, np.arange(50_000) * 100 + 50)
    job.close()
    return hpcprof.open(str(job.directory))


def test_importing_the_package_loads_no_library():
    code = "import sys, hpcprof; print({'numpy', 'h5py', 'rich'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


def test_one_ranks_events_before_any_merge(run):
    assert (run.ranks, run.missing_ranks, run.info(2).host) == ([0, 2], [1], "node")
    assert run.categories == ["kernel_dispatch", "memory_copy", "mpi_api"]
    events = run.events("mpi_api", rank=0)
    assert events["name"].tolist() == ["MPI_Ssend", "MPI_Send"]
    assert (events["start"].tolist(), events["end"].tolist()) == ([100, 500], [900, 600])
    assert (events["start"].dtype, events["bytes"].tolist(), events["role"][0]) == (np.int64, [7, 5], "send")
    assert run.events("memory_copy")["direction"].tolist() == ["host_to_device"]


def test_all_ranks_come_in_one_table(run):
    frame = run.events("mpi_api", columns=["name"]).to_pandas()
    assert list(frame.columns) == ["rank", "start", "end", "name"]
    assert frame["rank"].tolist() == [0, 2, 0]


def test_a_window_keeps_what_overlaps_unclipped(run):
    assert run.events("mpi_api", start=401, end=499)["end"].tolist() == [900]
    assert run.events("mpi_api", start=400, end=float("inf"))["start"].tolist() == [100, 300, 500]
    nothing = run.events("hip_api", rank=0)
    assert (len(nothing), nothing["name"].tolist()) == (0, [])


def test_a_window_reads_only_its_chunks(run, monkeypatch):
    chunks, read_chunk = [], RankReader._read_chunk

    def spy(reader, table, columns, first, *rest):
        if table == "kernel_dispatch":
            chunks.append(first)
        return read_chunk(reader, table, columns, first, *rest)

    monkeypatch.setattr(RankReader, "_read_chunk", spy)
    assert len(run.events("kernel_dispatch", rank=2, start=2_000_000, end=2_000_999)) == 10
    assert chunks == [16384]


def test_unknown_names_list_the_known_ones(run):
    with pytest.raises(HpcprofError, match=r"no category 'mpi'.*mpi_api"):
        run.events("mpi")
    with pytest.raises(HpcprofError, match=r"no rank 1 .*ranks 0, 2"):
        run.events("mpi_api", rank=1)
    with pytest.raises(KeyError, match=r"no column 'size'.*bytes"):
        run.events("mpi_api")["size"]
    with pytest.raises(KeyError, match=r"no column 'size'.*bytes"):
        run.events("mpi_api", columns=["size"])


def test_nodes_are_aligned_without_a_merge(tmp_path):
    truth = generate(tmp_path, Shape(ranks=3, ranks_per_node=1, straggler=1, drift_ppm=100))
    run = hpcprof.open(tmp_path)
    events = run.events("mpi_api")
    ends = events["end"][events["name"] == "MPI_Finalize"]
    assert ends.tolist() == pytest.approx([truth.elapsed_ns - 1000] * 3, abs=2000)
    assert run.report()["stragglers"][0]["rank"] == 1
    assert not (tmp_path / "report.json").exists()
