"""Planted hangs, named by `status` while they last and by `merge` after SIGKILL. All the jobs run side by side."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest
from support.cuda import DOUBLES, RELEASES, release
from support.mpis import OPEN_MPI
from support.programs import APPS, HPCPROF, build, nvtx_include, run, started, wait_until

import hpcprof
from hpcprof.errors import HpcprofError
from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.reduce.status import read_status

ALL = [0, 1, 2]
# Kind, call, waiting ranks and missing ranks.
MPI_HANGS = {
    "skipped": ("finalized", "MPI_Allreduce", [0, 2], [1]),
    "different": ("different_collectives", "MPI_Allreduce", [0, 2], [1]),
    "receives": ("cycle", "MPI_Recv", ALL, ALL),
    "wrong_tag": ("cycle", "MPI_Waitall", ALL, ALL),
    "spins": ("silent", "MPI_Recv", [1], [2]),
    "non_blocking": ("silent", "MPI_Wait", [0, 2], [1]),
    "polls": ("polling", "MPI_Allreduce", [0, 2], [1]),
}
NCCL_HANGS = {
    "never_enqueued": ("silent", "ncclAllReduce", [0, 2], [1]),
    "mismatched": ("different_collectives", "ncclAllReduce", [0, 2], [1]),
    "none_finished": ("unfinished", "ncclAllReduce", ALL, []),
}
HANGS = MPI_HANGS | NCCL_HANGS
OPTIONS = {"non_blocking": ["--summary"], "wrong_tag": ["--summary", "--max-size=2M"], "mismatched": ["--summary"]}
SECOND = 10**9


def named(report):
    hang = report["hang"]
    return hang and (hang["kind"], hang["call"], hang["waiting_ranks"], hang["missing_ranks"])


def is_ripe(case, status):
    if len(status["ranks"]) < 3 or any(rank["end_state"] != "running" for rank in status["ranks"]):
        return False
    if case in HANGS:
        return named(status) == HANGS[case]
    if case == "imbalanced":  # its first wait cannot be told from a hang
        return bool(status["waiting"] and status["waiting"]["waited_ns"] > 2.2 * SECOND)
    return all(ending["least_still_ns"] > 3 * SECOND for ending in status["endings"])


def nccl_program(folder):
    cuda = release(RELEASES[-1])
    nccl = build(folder / "libnccl.so.2", DOUBLES / "nccl.c", "-shared", "-fPIC", "-DRCCL", nvtx_include())
    cuda.compile(APPS / "nccl_hangs.cpp", nccl, cuda.driver, f"-Wl,-rpath,{cuda.folder}", "-o", folder / "nccl_hangs")
    return folder / "nccl_hangs", cuda.cupti


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """Each is killed as soon as its status has been taken."""
    folder = tmp_path_factory.mktemp("hangs")
    mpi = OPEN_MPI.build(folder, "planted_hangs.c", f"-I{hpcprof.get_include()}", "-pthread", "-rdynamic")
    nccl, cupti = nccl_program(folder)
    cases = [*NCCL_HANGS, "imbalanced", "listeners", *MPI_HANGS]
    found = {case: SimpleNamespace(folder=folder / case, status=None) for case in cases}
    running = {}

    def look():
        for case in list(running):
            job = found[case]
            try:
                job.status = read_status(job.folder, jobs=1)
            except HpcprofError:  # no file yet
                continue
            if is_ripe(case, job.status):
                if case == "spins":
                    job.files = set(job.folder.rglob("*"))
                    job.text = run(HPCPROF, "status", job.folder).stdout
                    job.json = json.loads(run(HPCPROF, "status", "--json", job.folder).stdout)
                    job.later_files = set(job.folder.rglob("*"))
                running.pop(case).close()
        return not running

    with ExitStack() as everything:
        for case, job in found.items():
            program = nccl if case in NCCL_HANGS else mpi
            command = (*OPEN_MPI.launch(3), HPCPROF, "-o", job.folder, *OPTIONS.get(case, ()), program, case)
            environment = {"HPCPROF_CUPTI": cupti, "TMPDIR": tmp_path_factory.mktemp("mpi")}
            running[case] = everything.enter_context(ExitStack())
            running[case].enter_context(started(*command, env=environment))
        wait_until(look, 180)
    # Each waits for heartbeats that will not come.
    with ProcessPoolExecutor(len(found), multiprocessing.get_context("fork")) as pool:
        for job, report in zip(
            found.values(), pool.map(partial(reduce_locally, jobs=1), [folder / case for case in found]), strict=True
        ):
            job.report = report
    return found


@pytest.mark.parametrize("case", HANGS)
def test_a_planted_hang_is_named_while_it_runs_and_after_sigkill(jobs, case):
    job = jobs[case]
    assert named(job.status) == named(job.report) == HANGS[case]
    assert job.status["verdict"][1].startswith(f"It hangs in {HANGS[case][1]}: ")
    assert {rank["end_state"] for rank in job.report["ranks"]} <= {"lost", "signaled"}


@pytest.mark.parametrize("case", ["imbalanced", "listeners"])
def test_a_healthy_job_is_not_called_hung(jobs, case):
    assert jobs[case].status["hang"] is None and jobs[case].report["hang"] is None


def test_status_says_where_each_rank_is_and_writes_nothing(jobs):
    job = jobs["spins"]
    source = (APPS / "planted_hangs.c").read_text().splitlines()
    line = next(number for number, text in enumerate(source, 1) if "static void receive(" in text)
    places = {tuple(ending["ranks"]): ending for ending in job.json["endings"]}
    assert (places[0, 1]["inside"], places[0, 1]["site"]) == ("MPI_Recv", f"receive (planted_hangs.c:{line})")
    assert [event["name"] for event in places[0, 1]["last_events"][-3:]] == ["MPI_Irecv", "MPI_Isend", "MPI_Waitall"]
    assert (places[2,]["doing"], places[2,]["regions"]) == ("outside any recorded call", ["solve"])
    assert "It hangs in MPI_Recv: rank 1 waited, and rank 2 never came." in job.text
    assert "Held up in turn: rank 0 in MPI_Recv, for rank 1." in job.text
    assert job.files == job.later_files


def test_a_cycle_is_spelled_out(jobs):
    assert jobs["receives"].report["hang"]["cycle"] == [0, 1, 2]
    assert jobs["wrong_tag"].report["hang"]["cycle"] == [0, 2, 1]


def test_the_collectives_are_numbered_although_cupti_holds_records_back(jobs):
    report = jobs["never_enqueued"].report
    (communicator,) = report["device_communicators"]
    counts = {tuple(alike["ranks"]): (alike["enqueued"], alike["completed"]) for alike in communicator["members"]}
    assert counts[1,] == (10, 10) and counts[0,][0] == 12 and counts[2,][0] == 11
    assert "collective 11 of" in report["hang"]["account"][0]
    assert jobs["mismatched"].report["hang"]["different"] == [
        {"call": "ncclAllReduce of 1,024 bytes", "ranks": [0, 2]},
        {"call": "ncclBroadcast of 1,024 bytes with root 0", "ranks": [1]},
    ]
    assert "collective 11 of" in jobs["none_finished"].report["hang"]["account"][0]
