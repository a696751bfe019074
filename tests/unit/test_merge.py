import argparse
import json
import shutil
import subprocess

import h5py
import pytest
from generate_job import FIELD_BYTES, SCRATCH_BYTES, SLOW_KERNEL, Shape, generate
from support.handmade_job import WALL_ZERO, HandmadeJob, waited
from support.programs import need

from hpcprof.cli import merge, report
from hpcprof.errors import HpcprofError
from hpcprof.reduce import waits

SHAPE = Shape(ranks=8, steps=200, ranks_per_node=3, straggler=5, drift_ppm=100)


def command(module, *arguments):
    parser = argparse.ArgumentParser()
    module.add_arguments(parser)
    return module.run(parser.parse_args(list(map(str, arguments))))


def merged(directory, *options):
    assert command(merge, directory, *options) == 0
    return json.loads((directory / "report.json").read_text())


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    directory = tmp_path_factory.mktemp("generated")
    return directory, generate(directory, SHAPE)


@pytest.fixture
def job(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "job")


def test_the_merge_finds_what_the_generator_planted(job, original):
    truth, found = original[1], merged(job)
    assert sum(rank["events"] for rank in found["ranks"]) == truth.events
    assert found["matching"]["messages"] == truth.messages
    assert found["matching"]["collectives"] == truth.collectives
    assert found["warnings"] == []
    # A step has at most four waits, each of which may be off by the errors of two clocks.
    error = max(rank["clock_error_ns"] for rank in found["ranks"])
    assert 0 < error < 5000
    assert waited(found) == pytest.approx(truth.wait_ns.tolist(), abs=8 * SHAPE.steps * error)
    assert all(sum(rank["time"].values()) == rank["elapsed_ns"] for rank in found["ranks"])
    assert found["stragglers"][0]["rank"] == 5
    assert found["stragglers"][0]["caused_wait_ns"] == pytest.approx(7 * SHAPE.steps * SHAPE.delay_ns, rel=0.02)
    (finding,) = found["findings"]
    assert finding["cost_ns"] == pytest.approx(SHAPE.steps * SHAPE.delay_ns, rel=0.02)
    assert SLOW_KERNEL in finding["evidence"]
    assert found["verdict"][0].startswith("Rank 5 ")
    assert found["peak_memory"]["max_bytes"] == FIELD_BYTES + SCRATCH_BYTES
    assert (found["hang"], found["missing_ranks"]) == (None, [])


@pytest.mark.parametrize(("jitter", "kinds"), [(0.005, []), (0.3, ["scattered_waiting"])])
def test_a_balanced_job_names_nobody(tmp_path, jitter, kinds):
    generate(tmp_path, Shape(straggler=None, jitter=jitter))
    found = merged(tmp_path)
    assert [(finding["kind"], finding["rank"]) for finding in found["findings"]] == [(kind, None) for kind in kinds]
    assert "stands out" in found["verdict"][0]


def test_the_report_does_not_depend_on_the_division_of_work(job, monkeypatch):
    monkeypatch.setattr("hpcprof.reduce.scan.BATCH_FILES", 3)
    for name, value in {"SLICE_CALLS": 256, "PERIOD_WAITS": 500, "LOOKBACK_WAITS": 100}.items():
        monkeypatch.setattr(waits, name, value)
    versions = set()
    for partitions, jobs in ((1, 1), (3, 1), (7, 2)):
        merged(job, "--partitions", partitions, "--jobs", jobs)
        versions.add((job / "report.json").read_bytes())
    assert len(versions) == 1


def test_a_late_rank_may_be_examined_a_few_delays_at_a_time(job, monkeypatch):
    for name, value in {"SLICE_CALLS": 256, "PERIOD_WAITS": 500}.items():
        monkeypatch.setattr(waits, name, value)
    at_once = merged(job, "--jobs", 1)
    monkeypatch.setattr("hpcprof.reduce.origins.MOST_WINDOWS", 30)
    monkeypatch.setattr("hpcprof.reduce.spooled_sort.RUN_ROWS", 16)
    assert at_once["origins"][0]["rank"] == 5
    assert merged(job, "--jobs", 1) == at_once


def test_merged_file_holds_the_tables_and_nothing_else_is_left(job, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    found = merged(job, "--scratch", scratch)
    with h5py.File(job / "merged.h5") as file:
        assert file["time/mpi_wait_ns"][:].tolist() == waited(found)
        assert file["totals/kernel_dispatch/name"].asstr()[0] == SLOW_KERNEL
    others = {path.name for path in job.iterdir() if not path.name.startswith("rank-")}
    assert (others, list(scratch.iterdir())) == ({"merged.h5", "report.json", "report.html"}, [])


def test_h5dump_reads_the_merged_file(job):
    merged(job)
    assert (
        SLOW_KERNEL
        in subprocess.run([need("h5dump"), job / "merged.h5"], capture_output=True, text=True, check=True).stdout
    )


def test_a_bad_file_is_named_and_the_others_merge(job, capsys):
    (job / "rank-2.h5").write_bytes(b"not HDF5")
    found = merged(job)
    assert (found["missing_ranks"], found["stragglers"][0]["rank"]) == ([2], 5)
    assert [file["path"] for file in found["unreadable_files"]] == ["rank-2.h5"]
    assert "rank-2.h5" in capsys.readouterr().out


def test_a_file_that_fails_half_way_keeps_its_first_half(tmp_path):
    job = HandmadeJob(tmp_path, 3, end=10**7)
    steps = range(0, 20_000 * 100, 100)
    for rank in job:
        rank.collective([step + 10 * rank.rank for step in steps], [step + 50 for step in steps], seq=range(len(steps)))
    job.close()
    with h5py.File(tmp_path / "rank-2.h5") as file:
        second_chunk = file["mpi_api/start"].id.get_chunk_info(1)
    with (tmp_path / "rank-2.h5").open("r+b") as file:
        file.seek(second_chunk.byte_offset)
        file.write(b"\xff" * 16)
    found = merged(tmp_path)
    assert (found["missing_ranks"], found["damaged_files"][0]["path"]) == ([], "rank-2.h5")
    kept = 16384  # the first chunk
    assert waited(found) == [10 * (len(steps) + kept), 10 * kept, 0]
    assert found["totals"]["mpi_api"]["by_name"][0]["count"] == 2 * len(steps) + kept


def test_the_newest_launch_is_taken_and_an_empty_one_is_explained(tmp_path):
    HandmadeJob(tmp_path / "a", 2).close()
    HandmadeJob(tmp_path / "b", 1, info=lambda rank: {"run": "again", "start_wall_ns": WALL_ZERO + 10**9}).close()
    found = merged(tmp_path)
    assert len(found["ranks"]) == 1
    assert "newest, again" in found["warnings"][0]
    assert "statically linked" in found["verdict"][0]


@pytest.mark.parametrize("module", [merge, report])
def test_bad_folders(tmp_path, module, capsys):
    with pytest.raises(HpcprofError, match="no such folder"):
        command(module, tmp_path / "absent")
    with pytest.raises(HpcprofError, match="holds no rank files"):
        command(module, tmp_path)
    assert capsys.readouterr().err == ""


def test_a_missing_scratch_folder(job):
    with pytest.raises(HpcprofError, match="--scratch"):
        command(merge, job, "--scratch", job / "absent")


def test_report_repeats_the_merge_and_notices_a_stale_one(job, capsys):
    def printed():
        assert command(report, job) == 0
        out, err = capsys.readouterr()
        return out, "no up-to-date merge" in err

    before, _ = printed()
    merged(job)
    assert capsys.readouterr().out == before
    assert printed() == (before, False)
    (job / "report.json").write_text("{")
    assert printed() == (before, True)

    merged(job)
    capsys.readouterr()
    (job / "rank-7.h5").unlink()
    out, recomputed = printed()
    assert recomputed
    assert "7 of 8 ranks" in out
    for path in job.glob("rank-*.h5"):
        path.unlink()
    assert printed() == (before, False)
