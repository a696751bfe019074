"""--delay, --duration, --ranks, --region, and the calls with which a program pauses recording."""

import sys
from collections import defaultdict

import pytest
from support import mpis
from support.cuda import RELEASES, release
from support.programs import APPS, HPCPROF, nvtx_include, run
from support.recorded import ranks_in

from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.report.render import as_text

MPI = mpis.WHEEL


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return MPI.build(tmp_path_factory.mktemp("part"), "part_of_a_run.c", nvtx_include(), "-ldl")


def sums(rank):
    return [row.seq for row in rank.rows("mpi_api", name="MPI_Allreduce")]


def test_a_window_has_the_waits_of_the_whole_run(program, tmp_path):
    # Each rank's window opens at its own time.
    stagger = ["sh", "-c", 'exec "$0" --delay $((1000 + 100 * PMI_RANK))ms "$@"', HPCPROF]
    output = run(*MPI.launch(4), *stagger, "--duration", "1.5", "-o", tmp_path, program, 90).stdout
    entered = defaultdict(dict)
    for rank, step, time in (map(int, line.split()) for line in output.splitlines()):
        entered[step][rank] = time
    ranks = ranks_in(tmp_path)
    recorded = defaultdict(list)
    for number, rank in enumerate(ranks):
        opens = rank.info.start_ns + (1000 + 100 * number) * 10**6
        steps = sums(rank)
        assert steps == list(range(steps[0], steps[-1] + 1)) and steps[-1] < 89
        assert [row.name for row in rank.rows("pauses")] == ["--delay", "--duration"]
        assert all(row.end >= opens and row.start <= opens + 15 * 10**8 for row in rank.rows("mpi_api"))
        for row in rank.rows("mpi_api", name="MPI_Allreduce"):
            assert row.start >= entered[row.seq][number]
            assert row.seq == 89 or row.end <= entered[row.seq + 1][number]
            recorded[row.seq].append(number)

    report = reduce_locally(tmp_path, jobs=1)
    assert report["matching"]["collectives"] >= sum(len(members) == 4 for members in recorded.values()) > 0
    assert "sizes_differ" not in report["matching"]["unmatched_endpoints"]
    expected = sum(
        max(entered[step][peer] for peer in members) - entered[step][rank]
        for step, members in recorded.items()
        for rank in members
    )
    (found,) = (entry for entry in report["waits"]["by_call"] if entry["call"] == "MPI_Allreduce")
    assert found["wait_ns"] == pytest.approx(expected, rel=0.05)
    assert found["late_rank"] == 2
    for rank in report["ranks"]:
        assert rank["elapsed_ns"] - rank["paused_ns"] == 15 * 10**8 == report["recorded_ns"]
        assert sum(rank["time"].values()) == rank["elapsed_ns"]
    assert "of the recorded time" in " ".join(as_text(report).split())


@pytest.mark.parametrize("mpi", [MPI, mpis.OPEN_MPI], ids=lambda mpi: mpi.name)
def test_pcontrol(mpi, tmp_path):
    mpi.record(tmp_path / "out", 3, mpi.build(tmp_path, "part_of_a_run.c", nvtx_include(), "-ldl"), 10, "pcontrol")
    for number, rank in enumerate(ranks_in(tmp_path / "out")):
        assert sums(rank) == list(range(2 + number, 8))
        assert rank.counts("marker_api") == {"run": 1, "step": 6 - number, "between steps": 6 - number}
        assert [(row.name, row.unfinished) for row in rank.rows("pauses")] == [("MPI_Pcontrol", 0), ("MPI_Pcontrol", 1)]
        assert not rank.status.open_calls
    matching = reduce_locally(tmp_path / "out", jobs=1)["matching"]
    assert matching["messages"] == 5 + 4 + 4  # the steps that both ends recorded
    assert matching["incomplete_collectives"] == 2 and not matching["inconsistent_collectives"]
    assert set(matching["unmatched_endpoints"]) == {"no_receive", "no_send"}


def test_pauses_can_be_ignored(program, tmp_path):
    MPI.record(tmp_path, 1, "--ignore-pauses", program, 10, "pcontrol")
    (rank,) = ranks_in(tmp_path)
    assert sums(rank) == list(range(10)) and not rank.rows("pauses")


def test_instances_of_a_region(program, tmp_path):
    MPI.record(tmp_path, 3, "--region", "step", "--instances", "2-3,6", program, 8)
    for rank in ranks_in(tmp_path):
        assert sums(rank) == [1, 2, 5]
        assert rank.counts("mpi_api") == {"MPI_Sendrecv": 3, "MPI_Allreduce": 3}
        assert rank.counts("marker_api") == {"run": 1, "step": 3}
    matching = reduce_locally(tmp_path, jobs=1)["matching"]
    assert (matching["collectives"], matching["messages"], matching["unmatched_endpoints"]) == (3, 9, {})


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--region", "stop"], "--region"), (["--start-paused"], "--start-paused"), (["--delay", "1h"], "--delay")],
)
def test_a_window_that_never_opens_says_why(program, tmp_path, options, cause):
    MPI.record(tmp_path, 1, *options, program, 2)
    (line,) = reduce_locally(tmp_path, jobs=1)["verdict"]
    assert line.startswith("No events were recorded.") and cause in line


def test_a_kernel_goes_by_its_launch(tmp_path):
    run(HPCPROF, "-o", tmp_path, "--region", "chosen", sys.executable, APPS / "opencl_window.py")
    (rank,) = ranks_in(tmp_path)
    (kernel,), (region,) = rank.rows("kernel_dispatch"), rank.rows("marker_api")
    assert kernel.name == "inside" and kernel.start > region.end
    assert len(rank.rows("memory_allocation")) >= 1


def test_cuda_profiler_start(tmp_path):
    rank = release(RELEASES[-1]).record(tmp_path, "profiler_start", "--start-paused")
    assert rank.counts("kernel_dispatch") == {"inside": 1}
    assert [row.bytes for row in rank.rows("memory_copy")] == [2]
    assert [row.name for row in rank.rows("pauses")] == ["--start-paused", "cudaProfilerStop"]


@pytest.mark.parametrize("outside", [False, True])
def test_some_ranks(program, tmp_path, outside):
    recorder = [HPCPROF, "-o", tmp_path, "--ranks", "0,2-2"]
    run(*([*recorder, *MPI.launch(4)] if outside else [*MPI.launch(4), *recorder]), program, 5)
    assert sorted(path.name for path in tmp_path.rglob("*.h5")) == ["rank-0.h5", "rank-2.h5"]
    report = reduce_locally(tmp_path, jobs=1)
    assert report["missing_ranks"] == report["unselected_ranks"] == [1, 3]
    assert "incomplete" not in " ".join(report["verdict"])
    assert report["stragglers"][0]["rank"] == 2


def test_ranks_that_the_launch_lacks(program, tmp_path):
    assert "names no rank of this launch, which has 2" in MPI.record(tmp_path, 2, "--ranks", "5", program, 1).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--delay", "soon"], "--delay needs a time such as"),
        (["--duration=-1"], "--duration needs a time such as"),
        (["--ranks", "0..3"], "--ranks needs a list such as"),
        (["--instances", "2"], "--instances needs --region"),
    ],
)
def test_bad_options(options, message):
    assert message in run(HPCPROF, *options, "true", status=2).stderr


@pytest.mark.parametrize("options", [[], ["--summary"]])
def test_a_paused_worker_does_not_pause_its_rank(tmp_path, options):
    script = """if True:
        import os, hpcprof
        hpcprof.mark("before")
        paused, has_paused = os.pipe()
        ended, has_ended = os.pipe()
        if not os.fork():
            hpcprof.pause()
            os.close(has_paused), os.close(has_ended)
            os._exit(len(os.read(ended, 1)))
        os.close(has_paused)
        os.read(paused, 1)
        hpcprof.mark("meanwhile")
    """
    run(HPCPROF, "-o", tmp_path, *options, sys.executable, "-c", script)
    (rank,) = reduce_locally(tmp_path, jobs=1)["ranks"]
    assert (rank["events"], rank["paused_ns"]) == (2, 0)
