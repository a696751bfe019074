"""What is kept of a job that is killed or crashes, against the program's own record of what it had done."""

import contextlib
import os
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import mpis
from support.handmade_job import HandmadeJob
from support.programs import HPCPROF, descendants, started, wait_until
from support.steps import build_steps, check_nothing_before_the_crash_is_missing, ledger, steps_in, wait_for_files

KILLS = int(os.environ.get("HPCPROF_TEST_KILLS", "3"))  # the full dose is 200
MAY_LOSE_NS = 2 * 10**9


def now_ns():
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)


def is_gone(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    return True


def kill_at_random(program, folder, seed):
    """Returns the age of the oldest event that a rank's file lacks."""
    chance = random.Random(seed)
    folder.mkdir()
    with started(*mpis.WHEEL.launch(2), HPCPROF, "-o", folder / "out", program, f"ledger={folder}", "forever") as job:
        if seed % 4 == 1:  # while the files are being made
            wait_until(lambda: list(folder.glob("out/*/*rank*")))
            time.sleep(chance.uniform(0, 0.05))
            recording_since = None
        else:
            wait_for_files(folder, 2)
            recording_since = now_ns()
            time.sleep(chance.uniform(1, 4))
        everyone = [job.pid, *descendants(job.pid)]
        for pid in reversed(everyone):  # children first, so that no recorder hears of the end
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        killed = now_ns()
        wait_until(lambda: all(map(is_gone, everyone)))
    oldest = killed
    for path in folder.rglob("rank-*.h5"):
        done, kept = ledger(folder, int(path.stem.removeprefix("rank-"))), steps_in(path)
        assert kept <= len(done) + 1, f"seed {seed}"
        if recording_since and kept < len(done):
            oldest = min(oldest, max(done[kept], recording_since))
    assert killed - oldest <= MAY_LOSE_NS, f"seed {seed}"
    shutil.rmtree(folder)
    return killed - oldest


def test_sigkill_to_every_process_leaves_all_but_the_last_two_seconds(tmp_path):
    program = build_steps(tmp_path, mpis.WHEEL)
    with ThreadPoolExecutor(3) as pool:
        ages = list(pool.map(lambda seed: kill_at_random(program, tmp_path / str(seed), seed), range(KILLS)))
    print(f"{len(ages)} kills; the oldest event lost was {max(ages) / 1e9:.2f} s old")


@pytest.mark.parametrize("mpi", mpis.SYSTEM, ids=lambda mpi: mpi.name)
@pytest.mark.parametrize("ending", ["abort", "segfault"])
def test_no_rank_lacks_an_event_from_before_a_crash(tmp_path, mpi, ending):
    words = [f"ledger={tmp_path}", 1, f"{ending}={tmp_path}/go"]
    with started(*mpi.launch(2), HPCPROF, "-o", tmp_path / "out", build_steps(tmp_path, mpi), *words) as job:
        wait_until(lambda: all(map(steps_in, wait_for_files(tmp_path, 2))))
        (tmp_path / "go").touch()
        job.communicate(timeout=60)
    assert job.returncode != 0
    check_nothing_before_the_crash_is_missing(tmp_path / "out", tmp_path)


def test_the_report_says_that_a_killed_rank_may_lack_device_work(tmp_path):
    job = HandmadeJob(tmp_path, 3)
    for rank in (0, 1):
        job.ranks[rank].add("kernel_dispatch", "kernel", 10, 20)
    for rank in (1, 2):
        job.ranks[rank].killed()
    (warning,) = job.report()["warnings"]
    assert warning.startswith("The last kernels and copies of rank 1 may be absent")
