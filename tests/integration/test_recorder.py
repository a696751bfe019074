"""Ranks, processes, threads and endings."""

import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from support import mpis
from support.mpis import WHEEL
from support.programs import HPCPROF, descendants, need, run, started, wait_until
from support.recorded import ranks_in

from hpcprof.store.launches import newest_launch

EACH_LAUNCHER = pytest.mark.parametrize("mpi", [WHEEL, mpis.OPEN_MPI], ids=lambda mpi: mpi.name)


@EACH_LAUNCHER
def test_a_second_launch_neither_overwrites_nor_mixes(tmp_path, mpi):
    program = mpi.build(tmp_path, "barriers.c")
    mpi.record(tmp_path / "out", 3, program)
    first = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.h5")}
    mpi.record(tmp_path / "out", 2, program)
    launch = newest_launch(tmp_path / "out")
    assert ([file.info.rank for file in launch.files], len(launch.older), len(first)) == ([0, 1], 1, 3)
    assert {path: path.read_bytes() for path in first} == first


@EACH_LAUNCHER
def test_in_front_of_the_launcher_each_worker_gets_its_file(tmp_path, mpi):
    run(HPCPROF, "-o", tmp_path / "out", *mpi.launch(2), mpi.build(tmp_path, "barriers.c"))
    ranks = ranks_in(tmp_path / "out")
    assert [(rank.info.rank, rank.info.exit_code, rank.counts("mpi_api")["MPI_Barrier"]) for rank in ranks] == [
        (0, 0, 2),
        (1, 0, 2),
    ]
    assert len(list((tmp_path / "out").rglob("*.h5"))) == 2


@pytest.mark.parametrize(
    "disguise",
    ["PMI_ID=$((1 - PMI_RANK)) TORCHELASTIC_RUN_ID=x WORLD_SIZE=2 RANK=$((1 - PMI_RANK))", "MPI_LOCALNRANKS"],
)
def test_mpi_overrules_the_launcher(tmp_path, disguise):
    """A launcher that numbers the ranks differently, and one that we do not know."""
    change = f"export {disguise}; unset PMI_ID" if "=" in disguise else f"unset {disguise}"
    script = f'{change}; exec "$@" "$PMI_RANK"'
    run(*WHEEL.launch(2), "sh", "-c", script, "-", HPCPROF, "-o", tmp_path / "out", WHEEL.build(tmp_path, "barriers.c"))
    assert [(rank.info.rank, rank.path.name, rank.info.command[-1]) for rank in ranks_in(tmp_path / "out")] == [
        (0, "rank-0.h5", "0"),
        (1, "rank-1.h5", "1"),
    ]


@pytest.mark.parametrize("joiner", [";", "&"], ids=["in turn", "at once"])
def test_a_script_that_launches_twice_gives_two_launches(tmp_path, joiner):
    launch = f"{WHEEL.launcher} -n 2 {WHEEL.build(tmp_path, 'barriers.c')}"
    assert run(HPCPROF, "-o", tmp_path / "out", "sh", "-c", f"{launch} {joiner} {launch}; wait").stderr == ""
    launches = [ranks_in(folder) for folder in (tmp_path / "out").iterdir()]
    assert [[(rank.info.exit_code, rank.counts("mpi_api")["MPI_Barrier"]) for rank in ranks] for ranks in launches] == [
        [(0, 2), (0, 2)]
    ] * 2


@EACH_LAUNCHER
@pytest.mark.parametrize("ending", ["abort", "segfault"])
def test_nothing_before_a_crash_is_lost(tmp_path, mpi, ending):
    result = mpi.record(tmp_path / "out", 2, mpi.build(tmp_path, "mpi_endings.c"), ending, status=None)
    assert result.returncode != 0
    waiting, culprit = ranks_in(tmp_path / "out")
    assert [rank.counts("mpi_api")["MPI_Barrier"] for rank in (waiting, culprit)] == [1001, 1001]
    assert [call.name for call in waiting.status.open_calls] == ["MPI_Bcast"]
    (unfinished,) = waiting.rows("mpi_api", unfinished=1)
    assert (unfinished.name, unfinished.comm, unfinished.seq, unfinished.root) == ("MPI_Bcast", 1, 1, 1)
    if ending == "abort":
        assert [call.name for call in culprit.status.open_calls] == ["MPI_Abort"]
    else:
        assert culprit.info.exit_code == 128 + signal.SIGSEGV


def test_a_hung_job_is_readable_while_it_runs_and_after_sigkill(tmp_path):
    def stuck():
        files = list(tmp_path.rglob("rank-*.h5"))
        launch = newest_launch(tmp_path) if len(files) == 2 and min(f.stat().st_size for f in files) > 50_000 else None
        return launch and [call.name for call in launch.files[0].status.open_calls] == ["MPI_Bcast"] and launch

    with started(*WHEEL.launch(2), HPCPROF, "-o", tmp_path, WHEEL.build(tmp_path, "mpi_endings.c"), "hang"):
        assert [file.info.end_state for file in wait_until(stuck).files] == ["running", "running"]
    waiting, _ = ranks_in(tmp_path)
    assert waiting.info.end_state == "lost"
    assert waiting.counts("mpi_api") == {"MPI_Init": 1, "MPI_Barrier": 1001, "MPI_Bcast": 1}


@pytest.mark.parametrize("timer", ["auto", "system"])
def test_threads_and_a_forked_child(tmp_path, timer):
    program = WHEEL.build(tmp_path, "mpi_threads.c", "-pthread")
    run(HPCPROF, "-o", tmp_path / "out", "--timer", timer, "--ring-size", "256K", program, 20, 3, 200)
    (rank,) = ranks_in(tmp_path / "out")
    assert rank.status.dropped == 0
    requests = rank.rows("mpi_requests")
    assert Counter((row.name, row.tag, row.bytes) for row in requests) == {
        (name, tag, 4 * (tag + 1)): 4000 for name in ("MPI_Irecv", "MPI_Isend") for tag in range(3)
    }
    assert sorted(row.seq for row in requests if (row.name, row.tag) == ("MPI_Irecv", 1)) == list(range(4000))
    assert len({row.tid for row in requests}) == 60
    assert all(rank.info.start_ns < row.posted <= row.start <= row.end < rank.status.time_ns for row in requests)
    assert len({row.pid for row in rank.rows("mpi_api", name="MPI_Send")}) == 2


def test_times_are_on_the_nodes_clock(tmp_path):
    script = """if True:
        import time
        from mpi4py import MPI
        for _ in range(30):
            before = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
            MPI.COMM_WORLD.Barrier()
            print(before, time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW))
            time.sleep(0.05)"""
    lines = run(HPCPROF, "-o", tmp_path, sys.executable, "-c", script).stdout.splitlines()
    for line, row in zip(lines, ranks_in(tmp_path)[0].rows("mpi_api", name="MPI_Barrier"), strict=True):
        before, after = map(int, line.split())
        assert before - 500 <= row.start <= row.end <= after + 500


def recorder_of(job):
    (pid,) = [pid for pid in descendants(job.pid) if b"hpcprof.record" in Path(f"/proc/{pid}/cmdline").read_bytes()]
    return pid


@pytest.mark.parametrize("fate", [signal.SIGSTOP, signal.SIGKILL], ids=["stuck", "dead"])
def test_the_job_outlives_its_recorder_and_loss_is_counted(tmp_path, fate):
    program = WHEEL.build(tmp_path, "mpi_threads.c", "-pthread")
    with started(HPCPROF, "-o", tmp_path, "--ring-size", "256K", program, 1, 1, 20_000, stdin=subprocess.PIPE) as job:
        assert job.stdout.readline() == "ready\n"
        wait_until(lambda: list(tmp_path.rglob("*.h5")))
        recorder = recorder_of(job)
        os.kill(recorder, fate)
        print(file=job.stdin, flush=True)
        assert job.stdout.readline() == "sent\n"
        if fate == signal.SIGSTOP:
            os.kill(recorder, signal.SIGCONT)
        _, errors = job.communicate()
    assert job.returncode == 0
    if fate == signal.SIGKILL:
        assert "the recorder died" in errors
        return
    (rank,) = ranks_in(tmp_path)
    kept = sum(rank.counts("mpi_api").values()) + sum(rank.counts("mpi_requests").values())
    assert rank.status.dropped > 0 < rank.status.stalled_ns
    assert kept + rank.status.dropped == 5 * 20_000 + 4


def test_h5dump_reads_a_rank_file(tmp_path):
    run(HPCPROF, "-o", tmp_path, WHEEL.build(tmp_path, "barriers.c"))
    (path,) = tmp_path.rglob("*.h5")
    assert run(need("h5dump"), path).stderr == ""
    assert "(0): 0, 3, 3, 7\n" in run("h5dump", "-d", "/mpi_api/role", path).stdout


def test_a_launcher_that_leaves_many_files_open(tmp_path):
    script = """if True:
        import os, resource, sys
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        for _ in range(1100):
            os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)
        os.execv(sys.argv[1], sys.argv[1:])
    """
    assert run(sys.executable, "-c", script, HPCPROF, "-o", tmp_path, "true").stderr == ""
    assert [rank.info.end_state for rank in ranks_in(tmp_path)] == ["exited"]


def test_the_recorder_starts_no_thread_pool_and_no_program(tmp_path):
    """Thousands start at once, on nodes whose cores are all taken."""
    trace = tmp_path / "trace"
    command = [need("strace"), "-f", "-qq", "-e", "trace=execve,clone,clone3", "-e", "status=successful", "-o", trace]
    run(*command, HPCPROF, "-o", tmp_path / "out", "/bin/true", env={"OPENBLAS_NUM_THREADS": "8"})
    calls = trace.read_text().splitlines()
    programs = {Path(call.split('"')[1]).name for call in calls if " execve(" in call}
    assert {name for name in programs if not name.startswith("python")} == {"hpcprof", "true", "signal-witness"}
    assert sum("CLONE_THREAD" in call for call in calls) == 1  # the one that drains the rings


@pytest.mark.parametrize("spare", [True, False], ids=["a core to spare", "none"])
def test_the_recorder_keeps_off_the_ranks_core_where_there_is_another(tmp_path, spare):
    cpus = os.sched_getaffinity(0)
    own = min(cpus)
    ranks = str(1 if spare else len(cpus))
    launcher = {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": ranks, "OMPI_COMM_WORLD_LOCAL_SIZE": ranks}
    with started("taskset", "-c", own, HPCPROF, "-o", tmp_path, "cat", stdin=subprocess.PIPE, env=launcher) as job:
        wait_until(lambda: list(tmp_path.rglob("*.h5")))
        application, _, recorder = descendants(job.pid)
        assert os.sched_getaffinity(application) == {own}
        for thread in Path(f"/proc/{recorder}/task").iterdir():
            assert os.sched_getaffinity(int(thread.name)) == ((cpus - {own} or cpus) if spare else cpus)
