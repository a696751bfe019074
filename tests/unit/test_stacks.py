import base64
import contextlib
import errno
import io
import os
import random
import zlib
from pathlib import Path

import numpy as np
import pytest

from hpcprof.record.options import time_in_ns
from hpcprof.record.stacks import refusals
from hpcprof.record.stacks.watch import Progress
from hpcprof.reduce.analyses.stacks import group_stacks
from hpcprof.report.render import print_sections
from hpcprof.report.stack_section import stack_section
from hpcprof.store.info import OpenCall, RankInfo, Status
from hpcprof.store.launches import RankFile
from hpcprof.store.stacks import MOST_BYTES, Frame, Snapshot, Stack, pack, unpack

S = 10**9
START = (Frame("main", "app", "/src/app.c", 9), Frame("__libc_start_main", "libc.so.6"), Frame("_start", "app"))


def stack(*frames):
    return Stack("app", True, "R", (*frames, *START))


def in_barrier(inner):
    return stack(Frame(inner, "libucp.so.0"), Frame("PMPI_Barrier", "libmpi.so.40"), Frame("", "libhpcprof.so"))


def file(rank, *stacks, problems=(), progress_ns=10 * S, **info):
    status = Status(45 * S, progress_ns=progress_ns, stacks=pack(Snapshot(40 * S, 30 * S, stacks, problems)))
    return RankFile(Path(), RankInfo(rank, "run", "node", "node", 0, 0, **info), status)


def text(*files):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        print_sections(stack_section({"stacks": group_stacks(files)}))
    return [line for line in output.getvalue().splitlines() if line]


def test_the_section():
    assert text(
        *(file(rank, in_barrier(f"progress_{rank}")) for rank in (0, 1, 2)),
        *(file(rank, stack(Frame("solve", "app", "/src/cg.c", 40 + rank))) for rank in (3, 4)),
        file(5, in_barrier("poll"), progress_ns=41 * S),
        file(6, problems=("a debugger is attached (gdb)",)),
    ) == [
        "Stacks, innermost call first",
        "  ranks 3-4: after 30.0 s with no progress, 5.00 s before last seen",
        "    solve (app)",
        "    main (app.c:9)",
        "  ranks 0-2: after 30.0 s with no progress, 5.00 s before last seen",
        "    MPI_Barrier (libmpi.so.40)",
        "    main (app.c:9)",
        "  rank 5: an earlier stall of 30.0 s or more; went on afterwards",
        "    MPI_Barrier (libmpi.so.40)",
        "    main (app.c:9)",
        "  Stacks are missing on rank 6: a debugger is attached (gdb).",
    ]


def test_a_job_that_ended_well_has_no_section():
    assert text(file(0, stack(), end_state="exited", exit_code=0)) == []


def attempts(progress, seconds):
    for now in seconds:
        if progress.is_due(now * S):
            progress.begin_attempt(now * S)
            yield now


def test_attempts_back_off_in_one_stall():
    assert list(attempts(Progress(0, 30 * S), range(1000))) == [30, 60, 120, 240, 480, 960]


def test_a_program_with_long_steps_is_soon_left_alone_and_its_hang_is_still_seen():
    progress, taken = Progress(0, 30 * S), []
    for step in range(0, 1000, 100):
        taken += attempts(progress, range(step, step + 100))
        progress.note((step + 100) * S)
    assert taken == [30, 60, 160]
    assert next(attempts(progress, range(1000, 2000))) == 1120


def test_polls_are_no_progress_and_entering_a_call_is():
    progress = Progress(0, S)
    progress.note_rows("mpi_api", {"end": np.array([5, 9]), "polls": np.array([0, 70])})
    progress.note_open_calls([OpenCall("mpi_api", "MPI_Testall", 10), OpenCall("cuda_api", "cudaEventQuery", 10)])
    assert progress.time_ns == 5
    progress.note_open_calls([OpenCall("mpi_api", "MPI_Barrier", 12)])
    assert progress.time_ns == 12


def test_a_failed_attempt_keeps_the_stacks_of_the_same_stall_only():
    progress = Progress(0, S)
    progress.store(Snapshot(30, 30, (stack(),)))
    progress.store(Snapshot(60, 60, problems=("refused",)))
    assert unpack(progress.stacks).stacks == (stack(),)
    progress.store(Snapshot(200, 60, problems=("refused",)))
    assert unpack(progress.stacks) == Snapshot(200, 60, (), ("refused",))


def test_the_stored_size_is_bounded():
    noise = random.Random(1)
    stacks = tuple(stack(*(Frame(noise.randbytes(100).hex()) for _ in range(20))) for _ in range(50))
    packed = pack(Snapshot(1, 1, stacks))
    assert len(packed) <= MOST_BYTES
    assert unpack(packed).stacks[0] == stacks[0]
    assert unpack(packed).problems == ("there was no room for all threads",)


@pytest.mark.parametrize("content", [b"{}", b"[1, 1, [[1]], []]", b"[" * 10**5, b" " * 10**7, b"\xff"], ids=len)
def test_damaged_stacks_are_said_to_be(content):
    damaged = file(3)
    damaged.status.stacks = base64.b64encode(zlib.compress(content)).decode()
    assert text(damaged)[1] == "  Stacks are missing on rank 3: those in the rank file are damaged."


def test_yama_is_named(tmp_path):
    (tmp_path / "scope").write_text("2\n")
    cause = refusals.explain(os.getpid(), OSError(errno.EPERM, "no"), tmp_path / "scope")
    assert "kernel.yama.ptrace_scope is 2, so only administrators" in cause


def test_times():
    assert [time_in_ns(text) for text in ("0", "90", "500ms", "1.5s", "2m", "1h")] == [
        round(seconds * S) for seconds in (0, 90, 0.5, 1.5, 120, 3600)
    ]
