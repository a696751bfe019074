"""When hpcprof fails, the job goes on: the same output and status, one warning, and the loss in the report."""

import contextlib
import os
import re
import resource
import signal
import sys
from pathlib import Path

import pytest
from support.mpis import WHEEL
from support.programs import HPCPROF, ROOT, build, descendants, missing, need, run, started, wait_until
from support.recorded import ranks_in
from support.steps import build_steps, wait_for_files

from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.reduce.status import read_status
from hpcprof.store.reader import RankReader


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    return build_steps(tmp_path_factory.mktemp("steps"))


@pytest.fixture(scope="module")
def bad_system(tmp_path_factory):
    library = tmp_path_factory.mktemp("bad_system") / "bad_system.so"
    return build(library, ROOT / "tests/doubles/bad_system.c", "-shared", "-fPIC")


@pytest.fixture
def bad_disk(bad_system, tmp_path):
    """An environment in which the recorder's writes stall, or fail, while `stall` or `read-only` exists."""
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nLD_PRELOAD={bad_system} exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    return {"HPCPROF_PYTHON": python, "STALL_WHILE": tmp_path / "stall", "READ_ONLY_WHILE": tmp_path / "read-only"}


def unshare(*kinds):
    command = [need("unshare"), "--user", "--map-root-user", *kinds]
    return command if run(*command, "true", status=None).returncode == 0 else missing("the right to make namespaces")


@contextlib.contextmanager
def small_disk(folder, options):
    """A tmpfs that only a process of our own has mounted, as seen through that process."""
    script = f'mount -t tmpfs -o {options} none "$0" && echo && read line'
    with started(*unshare("--mount"), "sh", "-c", script, folder, stdin=-1) as holder:
        assert holder.stdout.readline()
        yield Path(f"/proc/{holder.pid}/root{folder}")


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "ballast").write_bytes(bytes(8 << 20))


def only_warning(errors):
    (line,) = errors.splitlines()
    assert line.startswith("hpcprof: ") and "go" in line
    return line


def wait_for_marks(folder, ranks, count):
    def marks(path):
        with RankReader(path) as reader:
            return reader.row_count("marker_api")

    wait_until(lambda: all(marks(path) == count for path in wait_for_files(folder, ranks)))


def writer_of(file, job):
    def find():
        for pid in descendants(job.pid):
            with contextlib.suppress(OSError):  # descriptors come and go
                if any(link.readlink() == file for link in Path(f"/proc/{pid}/fd").iterdir()):
                    return pid
        return None

    return wait_until(find)


def release(job, gate):
    gate.touch()
    output, errors = job.communicate(timeout=120)
    assert job.returncode == 0
    return output, errors


def accounts(report):
    return [(rank["events"] + rank["dropped"], rank["end_state"], rank["exit_code"]) for rank in report["ranks"]]


@pytest.mark.parametrize("in_front", [False, True], ids=["under the launcher", "in front of it"])
def test_a_disk_that_fills_keeps_what_was_flushed_and_counts_the_rest(tmp_path, steps, in_front):
    (tmp_path / "disk").mkdir()
    with small_disk(tmp_path / "disk", "size=4m") as disk:
        words = [[*WHEEL.launch(2)], [HPCPROF, "-o", disk / "out"]][:: -1 if in_front else 1]
        with started(*words[0], *words[1], steps, 1000, f"await={tmp_path}/go", 300_000, "say") as job:
            wait_for_marks(disk, 2, 1000)
            fill(disk)
            output, errors = release(job, tmp_path / "go")
        report = reduce_locally(disk / "out", 1)
        status = read_status(disk / "out", 1)
    assert status["verdict"] == ["The job has ended normally."] and "No space left" in status["warnings"][0]
    assert output == "301000\n" * 2
    assert "No space left on device" in only_warning(errors)
    assert accounts(report) == [(301_000, "exited", 0)] * 2
    assert [rank["events"] for rank in report["ranks"]] == [1000, 1000]
    assert re.fullmatch(
        r"Recording stopped on ranks 0-1, .*No space left.* 600,000 events lost\.", report["warnings"][0]
    )
    assert report["verdict"][0] == "The data is incomplete."


@pytest.mark.parametrize(
    ("options", "cause", "notes"),
    [("size=4k", "No space left", 3), ("nr_inodes=1", "No space left", 0), ("ro", "Read-only", 0)],
    ids=["full", "no inodes", "read-only"],
)
def test_a_disk_that_is_useless_from_the_start_gets_one_warning_for_all_ranks(tmp_path, steps, options, cause, notes):
    with small_disk(tmp_path, options) as disk:
        result = WHEEL.record(disk / "out", 3, "sh", "-c", f"{steps} 100000 say")
        left = sorted(path.name for path in disk.rglob("*rank*"))
    assert result.stdout == "100000\n" * 3
    assert cause in only_warning(result.stderr)
    assert left == [f"rank-{rank}.stopped-ENOSPC.lost-100000.exited-0" for rank in range(notes)]


def test_a_disk_that_turns_read_only_leaves_the_exit_status_alone(tmp_path, steps, bad_disk):
    script = f"{steps} 10 await={tmp_path}/go 500; exit 7"
    with started(HPCPROF, "-o", tmp_path / "out", "sh", "-c", script, env=bad_disk) as job:
        wait_for_marks(tmp_path, 1, 10)
        (tmp_path / "read-only").touch()
        (tmp_path / "go").touch()
        assert "Read-only file system" in only_warning(job.communicate(timeout=60)[1])
    assert job.returncode == 7
    assert accounts(reduce_locally(tmp_path / "out", 1)) == [(510, "exited", 7)]


def test_a_limit_on_file_size_kills_nobody(tmp_path, steps):
    """It applies to shared memory too, so the ring has to be smaller than was asked for."""
    with started(
        "prlimit", "--fsize=500000", HPCPROF, "-o", tmp_path, steps, 10, f"await={tmp_path}/go", 100_000
    ) as job:
        wait_for_marks(tmp_path, 1, 10)
        (file,) = wait_for_files(tmp_path, 1)
        resource.prlimit(writer_of(file, job), resource.RLIMIT_FSIZE, (file.stat().st_size + 100,) * 2)
        assert "File too large" in only_warning(release(job, tmp_path / "go")[1])
    assert accounts(reduce_locally(tmp_path, 1)) == [(100_010, "exited", 0)]


def test_a_file_system_that_stalls_does_not_hold_up_the_job(tmp_path, steps, bad_disk):
    words = [10, f"await={tmp_path}/go", 3_000_000, "say", f"await={tmp_path}/end", 10]
    with started(HPCPROF, "-o", tmp_path / "out", steps, *words, env=bad_disk) as job:
        wait_for_marks(tmp_path, 1, 10)
        (tmp_path / "stall").touch()
        (tmp_path / "go").touch()
        assert job.stdout.readline() == "3000010\n"
        (tmp_path / "stall").unlink()
        assert "events were dropped" in only_warning(release(job, tmp_path / "end")[1])
    report = reduce_locally(tmp_path / "out", 1)
    assert accounts(report) == [(3_000_020, "exited", 0)]
    assert f"{report['recording']['dropped']:,} events dropped on rank 0" in report["warnings"][0]


def test_a_killed_recorder_gets_one_warning_and_its_rank_is_named(tmp_path, steps):
    script = f"{steps} 10 await={tmp_path}/go 100000 && {steps} 5 say"  # the second process finds no recorder
    with started(*WHEEL.launch(2), HPCPROF, "-o", tmp_path / "out", "sh", "-c", script) as job:
        wait_for_marks(tmp_path, 2, 10)
        os.kill(writer_of(wait_for_files(tmp_path, 2)[1], job), signal.SIGKILL)
        assert "the recorder died" in only_warning(job.stderr.readline())
        assert release(job, tmp_path / "go") == ("5\n5\n", "")
    report = reduce_locally(tmp_path / "out", 1)
    assert accounts(report) == [(100_015, "exited", 0), (10, "lost", None)]
    assert report["warnings"][0].startswith("The record of rank 1 breaks off")


def test_a_recorder_that_is_stuck_does_not_keep_the_launchers_pipes_open(tmp_path, steps):
    with started(HPCPROF, "-o", tmp_path, steps, "await=never") as job:
        recorder = writer_of(wait_for_files(tmp_path, 1)[0], job)
        os.kill(recorder, signal.SIGSTOP)
        try:
            job.kill()
            assert job.communicate(timeout=60) == ("", "")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.kill(recorder, signal.SIGKILL)


def test_rings_need_no_dev_shm(tmp_path, steps):
    script = 'mount -t tmpfs -o ro,size=4k none /dev/shm && exec "$@"'
    assert run(*unshare("--mount"), "sh", "-c", script, "-", HPCPROF, "-o", tmp_path, steps, 100_000).stderr == ""
    assert ranks_in(tmp_path)[0].counts("marker_api") == {"step": 100_000}


def test_without_shared_memory_all_ranks_run_and_one_warns(tmp_path, steps, bad_system):
    result = WHEEL.record(tmp_path, 2, steps, 1000, "say", env={"LD_PRELOAD": bad_system, "NO_SHARED_MEMORY": 1})
    assert result.stdout == "1000\n" * 2
    assert "no shared memory (Function not implemented)" in only_warning(result.stderr)
    for rank in ranks_in(tmp_path):
        assert "Some events are missing" in rank.info.warnings[0]


def test_a_program_that_has_used_up_its_descriptors_is_recorded(tmp_path, steps):
    result = run(HPCPROF, "-o", tmp_path, "--ring-size", "256K", steps, "hog", 200_000, "say")
    assert (result.stdout, result.stderr) == ("200000\n", "")
    (rank,) = ranks_in(tmp_path)
    assert (rank.counts("marker_api"), rank.status.dropped) == ({"step": 200_000}, 0)


def test_nodes_that_cannot_reach_each_other_warn_once_and_use_the_wall_clock(tmp_path, steps):
    """Each rank has a host name and a network of its own."""
    script = f'hostname "node$RANK" && {need("ip")} link set lo up && exec "$@"'
    node = [*unshare("--uts", "--net"), "sh", "-c", script, "-", HPCPROF, "-o", tmp_path / "out"]
    launch = {"TORCHELASTIC_RUN_ID": "walled", "WORLD_SIZE": 3, "LOCAL_WORLD_SIZE": 1}
    with contextlib.ExitStack() as stack:
        command = [*node, steps, 10, f"await={tmp_path}/go", "say"]
        jobs = [stack.enter_context(started(*command, env={**launch, "RANK": rank})) for rank in range(3)]
        wait_until(lambda: list(tmp_path.rglob(".warned-*")))
        outputs, errors = zip(*(release(job, tmp_path / "go") for job in jobs), strict=True)
    assert outputs == ("10\n",) * 3
    assert "no answer over UDP" in only_warning("".join(errors))
    report = reduce_locally(tmp_path / "out", 1)
    assert accounts(report) == [(10, "exited", 0)] * 3
    assert [clock["method"] for clock in report["clocks"]] == ["reference", "wall", "wall"]
    assert any("no answer over UDP" in warning for warning in report["warnings"])


def test_a_folder_with_only_a_note_says_why_it_has_no_rank_files(tmp_path):
    (tmp_path / "launch").mkdir()
    (tmp_path / "launch/rank-0.stopped-ENOSPC.lost-12.exited-0").touch()
    assert "could not be written (No space left on device)" in run(HPCPROF, "merge", tmp_path, status=1).stderr
