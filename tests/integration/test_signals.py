"""Signals, job control and the terminal behave as they do without hpcprof."""

import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.programs import APPS, HPCPROF, build, descendants, run, started, wait_until
from support.recorded import ranks_in

COUNTER = [sys.executable, APPS / "count_signals.py"]
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGTSTP, signal.SIGCONT, signal.SIGINT]


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


def to_the_task(pid, number):
    os.kill(pid, number)


def to_each_process(pid, number):
    for process in [pid, *descendants(pid)]:
        os.kill(process, number)


def to_the_task_last(pid, number):
    """As Slurm does. Whether the supervisor runs in between is a matter of chance there."""
    for process in reversed(descendants(pid)):
        os.kill(process, number)
    if number == signal.SIGSTOP:
        time.sleep(0.1)
    os.kill(pid, number)


def to_each_hpcprof(pid, number):
    """As `pkill -f bin/hpcprof` would, but among our own processes."""
    for process in [pid, *descendants(pid)]:
        if os.fsencode(HPCPROF) in Path(f"/proc/{process}/cmdline").read_bytes():
            os.kill(process, number)


def to_the_application(pid, number):
    os.kill(descendants(pid)[0], number)


def wait_for_recorder(folder):
    wait_until(lambda: list(folder.rglob("*.h5")))  # until then it may have a short-lived child


def assert_arrives_once(job, send, number):
    send(job.pid, number)
    assert job.stdout.readline() == f"{number.name}\n"
    # A second copy would be on its way before the supervisor turns to the next signal, or the one after.
    os.kill(job.pid, signal.SIGUSR2)
    assert job.stdout.readline() == "SIGUSR2\n"


@pytest.mark.parametrize("prefix", [[], ["setsid"]], ids=["same group", "own group"])
def test_a_signal_arrives_once(tmp_path, prefix):
    with started(HPCPROF, "-o", tmp_path, *prefix, *COUNTER, stdin=subprocess.PIPE) as job:
        assert job.stdout.readline() == "ready\n"
        wait_for_recorder(tmp_path)
        wait_until(lambda: sum(os.getpgid(child) != job.pid for child in descendants(job.pid)) == 2 * len(prefix))
        for send in (os.killpg, to_the_task, to_each_hpcprof, to_each_process):
            for number in SIGNALS[:2] if prefix else SIGNALS:
                assert_arrives_once(job, send, number)
        assert job.communicate() == ("", "")
    assert ranks_in(tmp_path)[0].info.exit_code == 0


def test_no_signal_waits_behind_later_ones(tmp_path):
    """On a busy node the next signal may be there each time that the supervisor gets to run."""
    with started(HPCPROF, "-o", tmp_path, *COUNTER, stdin=subprocess.PIPE) as job:
        assert job.stdout.readline() == "ready\n"
        wait_for_recorder(tmp_path)
        for number in (signal.SIGUSR2, signal.SIGWINCH, signal.SIGTERM):  # each keeps it busy for a tenth of a second
            os.kill(job.pid, number)
        deadline = time.monotonic() + 60
        while True:
            for _ in range(20):
                os.kill(job.pid, signal.SIGINT)  # the kernel hands out the lowest number first
                time.sleep(0.005)
            if select.select([job.stdout], [], [], 0)[0] and b"SIGTERM" in os.read(job.stdout.fileno(), 4096):
                break
            assert time.monotonic() < deadline


def test_a_sigcont_that_a_stop_discarded_does_not_swallow_the_next(tmp_path):
    """What is left when SIGCONT goes to everyone, and SIGTSTP to the task before the supervisor has run."""
    with started(HPCPROF, "-o", tmp_path, *COUNTER, stdin=subprocess.PIPE) as job:
        assert job.stdout.readline() == "ready\n"
        wait_for_recorder(tmp_path)
        for process in descendants(job.pid)[:2]:
            os.kill(process, signal.SIGCONT)
        assert job.stdout.readline() == "SIGCONT\n"
        assert_arrives_once(job, to_the_task, signal.SIGTSTP)
        assert_arrives_once(job, to_the_task, signal.SIGCONT)


def test_a_signal_that_the_task_missed_does_not_swallow_the_next(tmp_path):
    with started(HPCPROF, "-o", tmp_path, *COUNTER, stdin=subprocess.PIPE) as job:
        assert job.stdout.readline() == "ready\n"
        wait_for_recorder(tmp_path)
        application, witness, *_ = descendants(job.pid)
        for process in (witness, application):
            os.kill(process, signal.SIGUSR1)
        assert job.stdout.readline() == "SIGUSR1\n"
        wait_until(lambda: "ShdPnd:\t0000000000000000" in Path(f"/proc/{witness}/status").read_text(), 20)
        assert_arrives_once(job, to_the_task, signal.SIGUSR1)


def test_a_signal_to_everyone_arrives_once_however_long_the_task_was_stopped(tmp_path):
    with started(HPCPROF, "-o", tmp_path, *COUNTER, stdin=subprocess.PIPE) as job:
        assert job.stdout.readline() == "ready\n"
        wait_for_recorder(tmp_path)
        to_the_task(job.pid, signal.SIGSTOP)
        wait_until(lambda: state(job.pid) == "T")
        os.killpg(job.pid, signal.SIGUSR1)
        assert job.stdout.readline() == "SIGUSR1\n"
        time.sleep(2)  # longer than the witness keeps a signal that it is not asked about
        assert_arrives_once(job, to_the_task, signal.SIGCONT)


def test_a_preloaded_librarys_thread_takes_no_signal_from_the_supervisor(tmp_path):
    tool = build(tmp_path / "tool.so", "threaded_tool.c", "-shared", "-fPIC", "-pthread")
    with started(HPCPROF, "-o", tmp_path, *COUNTER, stdin=subprocess.PIPE, env={"LD_PRELOAD": tool}) as job:
        assert job.stdout.readline() == "ready\n"
        application = Path(f"/proc/{descendants(job.pid)[0]}")
        assert str(tool) in (application / "maps").read_text()
        os.kill(job.pid, signal.SIGUSR1)
        os.kill(job.pid, signal.SIGTERM)  # while the supervisor is busy with the first
        assert {job.stdout.readline(), job.stdout.readline()} == {"SIGUSR1\n", "SIGTERM\n"}
        assert job.communicate() == ("", "")
    assert job.returncode == 0


def test_a_signal_to_the_parent_reaches_the_launcher(tmp_path):
    application = "kill -USR1 $PPID; read line"
    launcher = 'trap "echo told" USR1; "$@" <&0 & wait; wait'
    command = ["bash", "-c", launcher, "-", HPCPROF, "-o", tmp_path, "sh", "-c", application]
    with started(*command, stdin=subprocess.PIPE) as job:
        assert job.stdout.readline() == "told\n"
        assert job.communicate("\n") == ("", "")


def test_killing_the_task_kills_the_application_and_keeps_the_file(tmp_path):
    with started(HPCPROF, "-o", tmp_path, "sleep", "600") as job:
        wait_for_recorder(tmp_path)
        children = descendants(job.pid)
        job.kill()
        wait_until(lambda: all(state(child) == "Z" for child in children))
    assert ranks_in(tmp_path)[0].info.exit_code == 128 + signal.SIGKILL


def test_the_task_stops_and_goes_on_with_the_application(tmp_path):
    with started(HPCPROF, "-o", tmp_path, *COUNTER, stdin=subprocess.PIPE) as job:
        assert job.stdout.readline() == "ready\n"
        wait_for_recorder(tmp_path)
        everyone = [job.pid, *descendants(job.pid)]
        for stop, resume in [
            (to_the_application, to_the_application),
            (to_the_application, to_the_task),
            (to_the_application, os.killpg),
            (os.killpg, to_the_task),
            (to_each_process, to_each_process),
            (to_the_task_last, os.killpg),
            (to_the_task_last, to_the_task_last),
        ]:
            stop(job.pid, signal.SIGSTOP)
            stopped = everyone[:2] if stop is to_the_application else everyone
            wait_until(lambda stopped=stopped: set(map(state, stopped)) == {"T"}, 20)
            assert_arrives_once(job, resume, signal.SIGCONT)
            wait_until(lambda: "T" not in map(state, everyone), 20)
        to_the_application(job.pid, signal.SIGSTOP)
        wait_until(lambda: state(job.pid) == "T")
        to_the_application(job.pid, signal.SIGKILL)
        assert job.wait(60) == -signal.SIGKILL


class Terminal:
    def __init__(self, master):
        self._master, self._unread = master, ""

    def type(self, keys):
        os.write(self._master, keys.encode())

    def read_until(self, text):
        deadline = time.monotonic() + 60
        while text not in self._unread:
            assert select.select([self._master], [], [], max(0, deadline - time.monotonic()))[0], self._unread
            self._unread += os.read(self._master, 4096).decode()
        before, _, self._unread = self._unread.partition(text)
        return before

    def answer(self, keys):
        """What appears before the next prompt."""
        self.type(keys)
        return self.read_until("prompt>")


@pytest.fixture
def terminal(tmp_path):
    """An interactive shell, with job control."""
    master, slave = os.openpty()
    shell = ["bash", "--norc", "--noediting", "+o", "history", "-ib"]
    streams = {"stdin": slave, "stdout": slave, "stderr": slave}
    # A session's leader takes the first terminal that it opens.
    command = ["env", "--default-signal", "sh", "-c", f'exec "$@" <>{os.ttyname(slave)}', "-", *shell]
    with started(*command, env={"PS1": "prompt>", "LC_ALL": "C"}, cwd=tmp_path, **streams):
        terminal = Terminal(master)
        terminal.read_until("prompt>")
        terminal.answer("stty -echo\n")
        yield terminal
    os.close(master)
    os.close(slave)


@pytest.mark.parametrize("prefix", ["", f"{HPCPROF} -o out"], ids=["alone", "recorded"])
def test_ctrl_z_bg_fg_and_ctrl_c(terminal, tmp_path, prefix):
    (tmp_path / "app").write_text("test -t 0 -a -t 1 -a -t 2 && echo on a terminal; exec sed -u s/^/got:/")
    terminal.type(f"{prefix} sh app\nfirst\n")
    assert terminal.read_until("got:first").strip() == "on a terminal"
    assert "Stopped" in terminal.answer("\x1a")
    assert terminal.answer("echo $?\n").strip() == str(128 + signal.SIGTSTP)
    terminal.type("bg; wait %1; echo status $?\n")  # it reads, and so stops again
    terminal.read_until("status ")
    assert terminal.read_until("prompt>").strip() == str(128 + signal.SIGTTIN)
    terminal.type("fg\nsecond\n")
    terminal.read_until("got:second")
    terminal.answer("\x03")
    assert terminal.answer("echo $?\n").strip() == str(128 + signal.SIGINT)
    if prefix:
        (rank,) = ranks_in(tmp_path / "out")
        assert (rank.info.end_state, rank.info.exit_code) == ("signaled", 128 + signal.SIGINT)


def test_a_handler_gets_each_key_once(terminal):
    terminal.type(f"{HPCPROF} -o out {COUNTER[0]} {COUNTER[1]}\n")
    terminal.read_until("ready")
    for key, name in [("\x03", "SIGINT"), ("\x1a", "SIGTSTP"), ("\x03", "SIGINT")]:
        terminal.type(key)
        assert terminal.read_until(name).strip() == ""
    assert terminal.answer("\x04").strip() == ""
    assert terminal.answer("echo $?\n").strip() == "0"


def test_a_closed_pipe_ends_the_application_as_before(tmp_path):
    script = '"$@" yes | head -1; echo ${PIPESTATUS[0]}'
    assert run("bash", "-c", script, "-", HPCPROF, "-o", tmp_path).stdout == f"y\n{128 + signal.SIGPIPE}\n"
