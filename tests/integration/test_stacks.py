"""Stacks of real processes. HPCPROF_TEST_STACK_ROUNDS=5000 gives the full dose of stops."""

import os
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support import mpis
from support.programs import APPS, HPCPROF, build, descendants, need, run, started, wait_until

from hpcprof.doctor.finding import State
from hpcprof.doctor.node import Node
from hpcprof.doctor.sources import stacks as doctor
from hpcprof.errors import HpcprofError
from hpcprof.record.stacks import threads
from hpcprof.record.stacks.attempt import Attempt
from hpcprof.reduce.analyses.stacks import group_stacks
from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.store.launches import RankFile, inspect

UNDISTURBED = "woken 0, stray signals 0, lost signals 0\n"


def line_of(source, text):
    return next(n for n, line in enumerate((APPS / source).read_text().splitlines(), 1) if text in line)


@pytest.mark.parametrize(("after", "allowed"), [("30s", 1), ("0", 0)])
def test_yama_is_told_of_the_supervisor_only_where_stacks_are_wanted(tmp_path, after, allowed):
    trace = (need("strace"), "-f", "-e", "trace=prctl", "-o", tmp_path / "calls")
    parent = run(*trace, HPCPROF, "-o", tmp_path, "--stacks-after", after, "sh", "-c", "echo $PPID").stdout.strip()
    assert (tmp_path / "calls").read_text().count(f"PR_SET_PTRACER, {parent}") == allowed


def live_stacks(folder):
    with suppress(HpcprofError):
        files = [file for file in map(inspect, folder.rglob("rank-*.h5")) if isinstance(file, RankFile)]
        return group_stacks(files)


def main_stacks(stacks, went_on=False):
    """By rank, as (function, line) pairs."""
    groups = [group for group in (stacks or {"groups": []})["groups"] if group["main"] and group["went_on"] == went_on]
    return {rank: [(f["function"], f["line"]) for f in group["frames"]] for group in groups for rank in group["ranks"]}


def is_in(stacks, rank, function):
    return function in dict(main_stacks(stacks).get(rank, []))


def take(pid, **options):
    return wait_until(Attempt([pid], 0, 0, **options).poll)


def states(pid):
    return {threads.status_of(task)["State"][0] for task in Path(f"/proc/{pid}/task").iterdir()}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    program = build(tmp_path_factory.mktemp("stacks") / "undisturbed", "undisturbed.c", "-pthread")

    @contextmanager
    def start(*arguments, prefix=()):
        with started(*prefix, program, *arguments) as process:
            assert process.stdout.readline() == "ready\n"
            yield process

    return start


def verdict(process):
    process.terminate()
    return process.communicate(timeout=60)[0]


def test_a_hung_job_shows_its_stacks_while_it_runs_and_after_sigkill(tmp_path):
    program = mpis.OPEN_MPI.build(tmp_path, "stalls.c")
    with started(*mpis.OPEN_MPI.launch(4), HPCPROF, "-o", tmp_path, "--stacks-after", "500ms", program) as job:
        places = {0: "spin", 1: "only_poll", 2: "MPI_Barrier", 3: "MPI_Barrier"}
        wait_until(lambda: (now := live_stacks(tmp_path)) and all(is_in(now, *item) for item in places.items()), 120)
        for pid in descendants(job.pid)[::-1]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    stacks = reduce_locally(tmp_path, jobs=1)["stacks"]
    found = main_stacks(stacks)
    assert found[0] == [("spin", line_of("stalls.c", "while (forever)")), ("main", line_of("stalls.c", "spin();"))]
    assert found[1][-2] == ("only_poll", line_of("stalls.c", "MPI_Iprobe"))
    assert found[2][:2] == [("MPI_Barrier", 0), ("synchronise", line_of("stalls.c", "the barrier"))]
    assert [group["ranks"] for group in stacks["groups"] if group["main"]] == [[0], [1], [2, 3]]


def test_a_fortran_rank(tmp_path):
    program = mpis.MPICH.build(tmp_path, "stalls.f90")
    with started(*mpis.MPICH.launch(1), HPCPROF, "-o", tmp_path, "--stacks-after", "500ms", program):
        stacks = wait_until(lambda: is_in(now := live_stacks(tmp_path), 0, "MPI_Recv") and now, 120)
    assert main_stacks(stacks)[0][1][1] == line_of("stalls.f90", "call mpi_recv")


def test_a_stack_is_no_longer_current_once_the_rank_goes_on(tmp_path):
    program = mpis.WHEEL.build(tmp_path, "stalls.c")
    with started(HPCPROF, "-o", tmp_path, "--stacks-after", "2s", program, tmp_path / "go"):
        wait_until(lambda: is_in(live_stacks(tmp_path), 0, "main"), 120)
        (tmp_path / "go").touch()
        wait_until(lambda: main_stacks(live_stacks(tmp_path), went_on=True))


def test_python_threads_behind_a_shell_before_any_event(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import ctypes, threading, time\n"
        "def load():\n    time.sleep(1000)\n"
        "def step():\n    ctypes.CDLL(None).pause()\n"
        "threading.Thread(target=load).start()\n"
        "step()\n"
    )

    def python_frames():
        groups = (live_stacks(tmp_path) or {"groups": []})["groups"]
        return [[(f["function"], f["line"]) for f in group["frames"] if f["file"] == str(script)] for group in groups]

    with started(HPCPROF, "-o", tmp_path, "--stacks-after", "500ms", "sh", "-c", f"{sys.executable} {script}; true"):
        wait_until(lambda: [("step", 5), ("<module>", 7)] in python_frames(), 120)
        assert [("load", 3)] in python_frames()


@pytest.mark.parametrize("options", [("--stacks-after", "0"), ("--stacks-after", "1ms", "--delay", "1h")])
def test_none_are_taken_when_switched_off_or_paused(tmp_path, options):
    with started(HPCPROF, "-o", tmp_path, *options, "sleep", "1000") as job:
        seen = set()

        def three_flushes():
            files = [file for file in map(inspect, tmp_path.rglob("rank-*.h5")) if isinstance(file, RankFile)]
            # The program, the witness and the recorder. Before there is a file, importing h5py runs `uname`.
            assert not files or len(descendants(job.pid)) <= 3
            seen.update(file.status.time_ns for file in files)
            return len(seen) > 3

        wait_until(three_flushes)
    assert live_stacks(tmp_path) is None


def test_the_program_notices_nothing(undisturbed):
    with undisturbed() as process:
        snapshot = take(process.pid)
        functions = {frame.function for stack in snapshot.stacks for frame in stack.native}
        assert functions >= {"main", "in_epoll", "in_write", "in_receive", "in_sleep", "in_poll", "signalling_itself"}
        tids = [int(task.name) for task in Path(f"/proc/{process.pid}/task").iterdir()]
        with Path(f"/proc/{process.pid}/mem").open("rb") as memory:
            for _ in range(int(os.environ.get("HPCPROF_TEST_STACK_ROUNDS", 100))):
                for tid in tids:
                    threads.copy_thread(threads.MACHINES[os.uname().machine], process.pid, tid, memory.fileno())
        assert verdict(process) == UNDISTURBED


def test_a_taker_that_is_killed_leaves_no_thread_stopped(undisturbed):
    with undisturbed() as process:
        spinning = max(int(task.name) for task in Path(f"/proc/{process.pid}/task").iterdir())
        hold = (
            f"from hpcprof.record.stacks import threads\nwith threads._stopped({spinning}): print(flush=True); input()"
        )
        with started(sys.executable, "-c", hold, stdin=-1) as taker:
            taker.stdout.readline()
            assert "t" in states(process.pid)
            taker.kill()
        wait_until(lambda: states(process.pid) <= {"R", "S"})
        assert verdict(process) == UNDISTURBED


def test_a_program_that_is_killed_during_a_stop_ends_as_it_would(undisturbed):
    with undisturbed() as process:
        hold = f"from hpcprof.record.stacks import threads\nwith threads._stopped({process.pid}): print(); input()"
        with started(sys.executable, "-uc", hold, stdin=-1) as taker:
            taker.stdout.readline()
            process.kill()
            taker.communicate("\n", timeout=60)
        assert process.wait(60) == -signal.SIGKILL


def test_a_stopped_program_is_read_and_stays_stopped(undisturbed):
    with undisturbed() as process:
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: states(process.pid) == {"T"})
        assert {stack.state for stack in take(process.pid).stacks} == {"T"}
        assert states(process.pid) == {"T"}


def test_a_debugger_is_left_alone(undisturbed):
    with undisturbed(prefix=(need("strace"), "-o", os.devnull)) as strace:
        snapshot = take(descendants(strace.pid)[0])
    assert snapshot.problems == ("a debugger is attached (strace)",)
    assert not snapshot.stacks


def test_a_refusal_is_reported_with_its_cause(undisturbed, tmp_path):
    unprivileged = (need("setpriv"), "--bounding-set=-sys_ptrace") if os.geteuid() == 0 else ()
    with undisturbed("private", prefix=(*unprivileged, HPCPROF, "-o", tmp_path, "--stacks-after", "1ms")) as job:
        stacks = wait_until(lambda: live_stacks(tmp_path))
        assert verdict(job) == UNDISTURBED
    (problem,) = stacks["problems"]
    assert problem["cause"].startswith("the system refuses ptrace")
    assert problem["ranks"] == [0]
    assert not stacks["groups"]


def test_a_taker_that_does_not_finish_is_given_up(monkeypatch):
    monkeypatch.setattr("hpcprof.child.command", lambda *_: ["sleep", "1000"])
    monkeypatch.setattr("hpcprof.record.stacks.attempt._GRACE_SECONDS", 0)
    assert take(os.getpid(), limit_seconds=1).problems == ("the process that takes them did not finish in 1 s",)


def test_a_bad_time_is_refused():
    assert "a time such as" in run(HPCPROF, "--stacks-after", "soon", "true", status=None).stderr


def test_the_doctor_tries_it(tmp_path):
    assert [finding.state for finding in doctor.examine(Node(tmp_path, 120))] == [State.OK]
