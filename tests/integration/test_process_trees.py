"""Wrappers, children, threads and daemons: each event once, under the process that made it."""

import os
import stat
import subprocess
import sys
from collections import Counter

import pytest
from support.mpis import WHEEL
from support.programs import APPS, HPCPROF, build, missing, run, started
from support.recorded import ranks_in

import hpcprof
from hpcprof.store.reader import RankReader


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    output = tmp_path_factory.mktemp("trees") / "trees"
    return build(output, "process_trees.c", f"-I{hpcprof.get_include()}", "-pthread", "-ldl")


def only_rank(folder):
    (rank,) = ranks_in(folder)
    assert (rank.status.dropped, rank.status.open_calls, rank.info.warnings) == (0, [], [])
    return rank


def test_each_way_of_starting_a_process(tmp_path, program):
    assert run(HPCPROF, "-o", tmp_path, "bash", "-c", '"$0" children | cat', program).stderr == ""
    rows = only_rank(tmp_path).rows("marker_api")
    names = ["parent", "open at the fork", "fork", "clone", "vfork", "posix_spawn", "system", "exec"]
    assert [row.name for row in rows] == names
    assert [row.name for row in rows if row.pid == rows[0].pid] == ["parent", "open at the fork", "exec"]
    assert len({row.pid for row in rows}) == 6
    assert all(row.tid == row.pid for row in rows)


def test_multiprocessing(tmp_path):
    result = run(HPCPROF, "-o", tmp_path, sys.executable, APPS / "pool_workers.py")
    assert (result.stdout, result.stderr) == ("200\n250\n500\n", "")
    (rank,) = ranks_in(tmp_path)
    rows = rank.rows("marker_api")
    assert Counter(row.name for row in rows) == {"before": 1, "pools": 1, "fork": 50, "spawn": 50, "forkserver": 50}
    assert [row.name for row in rows if row.pid == rows[0].pid] == ["before", "pools"]


def test_thousands_of_short_threads_share_a_few_rings(tmp_path, program):
    lines = run(HPCPROF, "-o", tmp_path, program, "threads", env={"MALLOC_ARENA_MAX": 1}).stdout.splitlines()
    (descriptors, _, memory), (last_descriptors, rings, last_memory) = (map(int, line.split()) for line in lines)
    assert only_rank(tmp_path).counts("marker_api") == {"thread": 4000}
    assert descriptors == last_descriptors == int(run(program, "threads").stdout.split()[0])
    assert 1 <= rings <= 4
    assert last_memory - memory < 16 << 20


def test_forks_beside_a_thread_that_records(tmp_path, program):
    assert run(HPCPROF, "-o", tmp_path, program, "forks").stderr == ""
    assert only_rank(tmp_path).counts("marker_api")["fork"] == 200


def test_a_daemon_neither_holds_the_rank_back_nor_suffers(tmp_path, program):
    with started(HPCPROF, "-o", tmp_path, "--ring-size", "256K", program, "daemon", stdin=subprocess.PIPE) as job:
        assert job.wait(50) == 0  # the supervisor would give up after 60 s
        (rank,) = ranks_in(tmp_path)
        assert job.communicate("\n", timeout=60) == ("still here\n", "")
    (mark,) = rank.rows("marker_api")
    assert (rank.info.end_state, mark.name) == ("exited", "daemon")
    assert [f"Process {mark.pid} outlived" in warning for warning in rank.info.warnings] == [True]


def test_a_rank_does_not_wait_for_another_at_its_end(tmp_path, program):
    def start(rank, *command):
        slurm = {"SLURM_JOB_ID": 1, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 3, "SLURM_PROCID": rank}
        return started(HPCPROF, "-o", tmp_path, *command, env=slurm, stdin=subprocess.PIPE)

    with start(0, "cat") as slow, start(1, program, "quick") as quick:  # and rank 2 never starts
        assert quick.communicate(timeout=50) == ("", "")
        assert slow.communicate(timeout=50) == ("", "")
    assert [rank.info.exit_code for rank in ranks_in(tmp_path)] == [0, 0]


def test_launches_at_once_into_one_folder_do_not_collide(tmp_path, program):
    """Two with no launcher, and two that claim to be the same rank of the same step."""
    record = f"{HPCPROF} -o {tmp_path} {program}"
    step = "SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0"
    assert run("sh", "-c", f"{record} a & {record} b & {step} {record} c & {step} {record} d; wait").stderr == ""
    marks = []
    for path in tmp_path.rglob("*.h5"):
        with RankReader(path) as reader:
            marks.append(list(reader.names[reader.read("marker_api")["name"]]))
    assert sorted(marks) == [["a"], ["b"], ["c"], ["d"]]


def test_files_follow_the_umask(tmp_path):
    umask = 0o007  # more than is usual for the group, and less for others
    run(*WHEEL.launch(2), HPCPROF, "-o", tmp_path / "out", WHEEL.build(tmp_path, "barriers.c"), umask=umask)
    run(HPCPROF, "merge", tmp_path / "out", umask=umask)
    paths = [tmp_path / "out", *(tmp_path / "out").rglob("*")]
    assert {"rank-1.h5", "merged.h5", "report.json"} < {path.name for path in paths}
    assert {path: stat.S_IMODE(path.stat().st_mode) for path in paths} == {
        path: (0o777 if path.is_dir() else 0o666) & ~umask for path in paths
    }


def test_rings_are_shared_with_the_owner_alone(tmp_path):
    """The program becomes another user after it has started, and a child of its own then tries to record."""
    if os.geteuid() != 0:
        missing("the root user, who may become another,")
    script = """if True:
        import os, hpcprof
        hpcprof.mark("owner")
        if not os.fork():
            os.setuid(65534)
            hpcprof.mark("stranger")
            os._exit(0)
        os.wait()
        print(*(line.split()[5] for line in open("/proc/self/maps") if "hpcprof-ring" in line))"""
    result = run(HPCPROF, "-o", tmp_path, sys.executable, "-c", script)
    assert result.stdout == "/memfd:hpcprof-ring\n"  # it has no name by which anyone could open it
    assert "not being recorded" in result.stderr
    assert ranks_in(tmp_path)[0].counts("marker_api") == {"owner": 1}
