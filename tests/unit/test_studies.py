import runpy

import overlap
import pytest
import scaling
import straggler
from support.handmade_job import HandmadeJob
from support.programs import ROOT

import hpcprof
from hpcprof.errors import HpcprofError
from hpcprof.store.schema import Role

MS = 10**6


@pytest.fixture
def study(tmp_path, monkeypatch, capsys):
    def call(name, *arguments):
        plot = tmp_path / "plot.svg"
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments), "-o", str(plot)])
        runpy.run_path(str(ROOT / f"analysis/studies/{name}.py"), run_name="__main__")
        assert "<svg" in plot.read_text()
        return " ".join(capsys.readouterr().out.split())

    return call


def scaled(folder, ranks, solve, killed=False):
    """20 ms of start-up, and then `solve` ms on the last rank and half that on the others."""
    job = HandmadeJob(folder, ranks, end=(20 + solve) * MS)
    for rank in job:
        rank.add("marker_api", "solve", 20 * MS, job.end if rank.rank == ranks - 1 else (20 + solve // 2) * MS)
    if killed:
        job[0].killed()
    job.close()
    return folder


def test_scaling(tmp_path, study):
    runs = [scaled(tmp_path / f"{ranks}-{ms}", ranks, ms) for ranks, ms in ((4, 60), (2, 100), (4, 80), (8, 40))]
    points = scaling.series(runs)
    assert scaling.efficiencies(points, "strong") == pytest.approx([1, 60 / 80, 30 / 60])
    assert scaling.efficiencies(points, "weak") == pytest.approx([1, 120 / 80, 120 / 60])
    assert "2 0.100 100.0% 4 0.060 83.3% 8 0.040 62.5%" in study("scaling", "strong", *runs, "--region", "solve")
    with pytest.raises(HpcprofError, match="no time in a region named 'other'"):
        scaling.series(runs, "other")
    with pytest.raises(HpcprofError, match="has not ended normally"):
        scaling.series([*runs, scaled(tmp_path / "killed", 1, 10, killed=True)])
    with pytest.raises(SystemExit, match="two different numbers of ranks"):
        study("scaling", "weak", runs[0])


@pytest.mark.parametrize("on_device", [False, True])
def test_straggler(tmp_path, study, on_device):
    job = HandmadeJob(tmp_path / "job", 3, end=40 * MS)
    for step, late in enumerate([2, 2, 0, 2]):
        for rank in job:
            arrival, end = (10 * step + (5 if rank.rank == late else 1)) * MS, (10 * step + 6) * MS
            if on_device:
                member = {"role": Role.ALL_TO_ALL, "comm": 9, "seq": step, "comm_rank": rank.rank, "comm_size": 3}
                rank.add(
                    "rccl_api", "ncclAllReduce", 10 * step * MS, 10 * step * MS + 9, correlation=step + 1, **member
                )
                rank.add("kernel_dispatch", "ncclDevKernel", arrival, end, collective=step + 1)
            else:
                rank.collective(arrival, end)
    job.close()
    found = straggler.arrivals(hpcprof.open(job.directory))
    assert (found.lateness_ns // MS).tolist() == [[0, 0, 4, 0], [0, 0, 0, 0], [4, 4, 0, 4]]
    assert "2 3 3.000 ms 24.000 ms 0 1 1.000 ms 8.000 ms" in study("straggler", job.directory)


def test_overlap(tmp_path, study):
    job = HandmadeJob(tmp_path / "job", 2, end=20 * MS)
    for name, start, end in (("gemm", 0, 6), ("relu", 2, 7), ("ncclDevKernel_AllReduce", 4, 12), ("gemm", 16, 18)):
        job[0].add("kernel_dispatch", name, start * MS, end * MS)
    job[0].add("memory_copy", "copy", 11 * MS, 13 * MS)
    job.close()
    found = overlap.totals(*overlap.states(hpcprof.open(job.directory), 0))
    assert [time / MS for time in found.values()] == [4 + 2, 3, 5, 1, 3]
    assert "0 9.000 8.000 5.000 37.5%" in study("overlap", job.directory)
    with pytest.raises(SystemExit, match="no kernels or copies"):
        study("overlap", scaled(tmp_path / "host", 1, 10))
