"""`hpcprof merge` under real launchers, and when it is interrupted. The reference is the report of one process."""

import os
import pty
import signal
from pathlib import Path

import pytest
from support import mpis
from support.programs import HPCPROF, descendants, run, started, wait_until
from support.watched_merge import LIBRARIES, WatchedJob, messages

FIRST_OF_TWO = {"PMI_RANK": 0, "PMI_SIZE": 2, "MPI_LOCALNRANKS": 2}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return WatchedJob(tmp_path_factory.mktemp("original"))


@pytest.fixture
def watched(original, tmp_path):
    return WatchedJob(tmp_path, original)


@pytest.mark.parametrize(
    ("mpi", "tasks", "jobs", "env"),
    [(mpis.OPEN_MPI, 2, 1, {}), (mpis.MPICH, 3, 1, LIBRARIES["mpich"]), (mpis.WHEEL, 2, 2, {})],
    ids=["openmpi", "mpich", "wheel"],
)
def test_the_tasks_share_the_work_and_make_the_same_report(watched, mpi, tasks, jobs, env):
    result = run(*mpi.launch(tasks), *watched.command("none", 0, "-j", jobs), env=env, cwd=watched.folder)
    watched.check_merged_again(result)
    assert messages(result) == []
    read, matched = watched.done_by("read"), watched.done_by("matched")
    assert sorted(map(len, matched.values())) == [1] * 6 and len(read) == 8
    assert set().union(*read.values()) == set().union(*matched.values()) == set(range(tasks))


def check_merged_alone(watched, result, reason):
    watched.check_merged_again(result)
    (message,) = messages(result)
    assert "the first of the 2 tasks merges alone" in message and reason in message
    assert set().union(*watched.done_by("read").values()) == {0}


def test_a_library_that_does_not_fit_the_launcher(watched):
    result = run(*mpis.MPICH.launch(2), *watched.command(), env=LIBRARIES["openmpi"], cwd=watched.folder)
    check_merged_alone(watched, result, "Open MPI")
    assert "sees 1 of them" in result.stderr


def test_a_task_that_does_not_see_the_files(watched):
    result = run(*mpis.WHEEL.launch(2), *watched.command("elsewhere", 1), cwd=watched.folder)
    check_merged_alone(watched, result, "does not see the same rank files")


@pytest.mark.parametrize(
    ("fault", "env", "reason"),
    [
        ("absent", {}, "mpi4py is not installed"),
        ("none", {"MPI4PY_LIBMPI": "/absent/libmpi.so"}, "mpi4py does not load (cannot load MPI library)"),
        ("aborts", {}, "MPI ended with status 3 as it started (no PMI here)"),
        ("lonely", {}, "the others did not join it in MPI within 1 s"),
    ],
)
def test_without_mpi_the_first_task_merges_alone(watched, fault, env, reason):
    check_merged_alone(watched, run(*watched.command(fault), env=FIRST_OF_TWO | env, cwd=watched.folder), reason)


def test_without_mpi_the_other_tasks_do_nothing(watched):
    result = run(*watched.command("absent", 1), env=FIRST_OF_TWO | {"PMI_RANK": 1}, cwd=watched.folder)
    assert (result.stdout, result.stderr, watched.done_by("read")) == ("", "", {})
    watched.check_untouched()


def test_a_shell_that_a_launcher_started_does_not_wait_for_other_tasks(watched):
    ends = pty.openpty()
    result = run(*watched.command("aborts"), env=FIRST_OF_TWO, cwd=watched.folder, stdin=ends[1])
    for end in ends:
        os.close(end)
    watched.check_merged_again(result)
    assert messages(result) == []


@pytest.mark.parametrize(
    ("mpi", "fault", "task", "said"),
    [
        (mpis.OPEN_MPI, "error", 1, "hpcprof: the planted error"),
        (mpis.WHEEL, "memory", 0, "memory ran out"),
        (mpis.WHEEL, "worker", 1, "task 1 of the merge, on {host}, failed: a worker process was killed"),
        (mpis.WHEEL, "scratch", 1, "on {host}, {notes}/absent: cannot hold temporary files"),
    ],
    ids=["error", "memory", "worker", "scratch"],
)
def test_an_error_on_one_task_ends_all_with_one_message(watched, mpi, fault, task, said):
    result = run(*mpi.launch(2), *watched.command(fault, task), cwd=watched.folder, status=1)
    (message,) = messages(result)
    assert said.format(host=os.uname().nodename, notes=watched.notes) in message
    watched.check_untouched()


def test_a_launcher_that_kills_all_as_mpi_ends_does_not_take_the_report(watched):
    watched.check_merged_again(run(*mpis.WHEEL.launch(2), *watched.command("closing"), cwd=watched.folder, status=None))


def test_a_bad_folder_is_told_of_once(tmp_path):
    result = run(*mpis.WHEEL.launch(3), HPCPROF, "merge", tmp_path / "absent", status=1)
    assert messages(result) == [f"hpcprof: {tmp_path}/absent: no such folder"]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("tasks", "number"), [(0, signal.SIGTERM), (0, signal.SIGINT), (0, signal.SIGKILL), (2, signal.SIGTERM)]
)
def test_an_interrupted_merge_leaves_the_earlier_outputs_and_nothing_else(watched, tasks, number):
    scratch = watched.folder / "scratch"
    scratch.mkdir()
    launcher = mpis.WHEEL.launch(tasks) if tasks else []
    with started(*launcher, *watched.command("stall", 0, "-j2", "--scratch", scratch), cwd=watched.folder) as process:
        wait_until(lambda: {0} in watched.done_by("matched").values())
        helpers = descendants(process.pid)
        process.send_signal(number)
        _, said = process.communicate(timeout=60)
        wait_until(lambda: not any(map(is_running, helpers)))
    assert tasks or process.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert "Traceback" not in said and len(helpers) >= 2
    assert list(scratch.iterdir()) == []
    watched.check_untouched()
