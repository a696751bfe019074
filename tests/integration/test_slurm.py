"""A real Slurm cluster on loopback. Its second node's clock is 5,000 s ahead, and gains 100 µs a second."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support import mpis
from support.programs import BIN, HPCPROF, ROOT, missing, need, run, started, wait_until
from support.recorded import ranks_in
from support.steps import build_steps, check_nothing_before_the_crash_is_missing, steps_in, wait_for_files
from support.watched_merge import LIBRARIES, WatchedJob, messages

import hpcprof

TEMPLATES = ROOT / "slurm"
EACH_MPI = pytest.mark.parametrize("mpi", mpis.SYSTEM, ids=lambda mpi: mpi.name)


@pytest.fixture(scope="module")
def cluster():
    """The environment that reaches it."""
    for program in ("slurmctld", "slurmd", "munged", "srun", "unshare"):
        need(program)
    if os.geteuid() != 0:
        missing("the root user, whom a Slurm cluster needs,")
    parent = Path(tempfile.mkdtemp(prefix="slurm"))  # short: it holds sockets
    parent.chmod(0o755)
    script = ROOT / "tests/support/two-node-slurm"
    exports = run(script, "start", parent / "c", env={"DRIFT_PPM": 100}).stdout
    environment = dict(word.split("=", 1) for word in shlex.split(exports)[1:])
    yield {**environment, "PATH": f"{os.environ['PATH']}:{BIN}"}
    run("scancel", "--me", env=environment, status=None)
    daemons = [Path("/proc", path.read_text().strip()) for path in parent.glob("c/*.pid")]
    run(script, "stop", parent / "c")
    wait_until(lambda: not any(parent.glob("c/*.pid")) or not any(daemon.exists() for daemon in daemons))
    shutil.rmtree(parent, ignore_errors=True)


@pytest.fixture(scope="module", autouse=True)
def job_past_its_limit(cluster, tmp_path_factory):
    """Its id and its folder. Slurm looks at time limits only twice a minute, so it idles beside the other tests."""
    folder = tmp_path_factory.mktemp("limit")
    program = build_steps(folder, mpis.MPICH)
    command = shlex.join(map(str, ["srun", "--mpi=pmi2", HPCPROF, "-o", "out", program, 1000, "await=never"]))
    job = run("sbatch", "--parsable", "-N2", "--time=5", "--wrap", command, env=cluster, cwd=folder).stdout.strip()
    wait_until(lambda: list(map(steps_in, wait_for_files(folder, 2))) == [1000, 1000])
    run("scontrol", "update", f"JobId={job}", "EndTime=now+5", env=cluster)
    return job, folder


def report_in(folder):
    return json.loads((folder / "report.json").read_text())


def alignment_errors(folder, output):
    """For each rank but 0: by how much its aligned times differ from rank 0's for the same true moment."""
    printed = np.array([line.split() for line in output.splitlines()], np.int64)
    recorded = hpcprof.open(folder)
    pairs = {}
    for rank in recorded.ranks:
        events = recorded.events("mpi_api", rank=rank)
        aligned = ((events["start"] + events["end"]) // 2)[events["tag"] == 2]
        _, before, after = printed[printed[:, 0] == rank].T
        count = min(len(aligned), len(before))  # a job that is killed leaves the two a little apart
        aligned, before, after = aligned[:count], before[:count], after[:count]
        sharp = after - before < 3000  # elsewhere the process was interrupted, and the truth is not known so well
        assert sharp.mean() > 0.5
        pairs[rank] = (before - printed[0, 1] + (after - before) // 2)[sharp], aligned[sharp]
    # The wall clock may be slewed against the reference node's, so compare along a line through rank 0's pairs.
    line = np.polynomial.Polynomial.fit(*pairs.pop(0), deg=1)
    return {rank: np.abs(aligned - line(true)) for rank, (true, aligned) in pairs.items()}


@EACH_MPI
def test_srun_on_two_nodes_with_drifting_clocks(cluster, tmp_path, mpi):
    srun = ["srun", "-N2", f"--mpi={mpi.slurm_plugin}"]
    result = run(*srun, HPCPROF, "-o", tmp_path, mpi.build(tmp_path, "late_rank.c"), 1, 150, env=cluster)
    assert "Rank 1 made the others wait" in run(HPCPROF, "merge", tmp_path).stdout
    report = report_in(tmp_path)
    assert [(rank["host"], rank["exit_code"]) for rank in report["ranks"]] == [("n1", 0), ("n2", 0)]
    assert [clock["method"] for clock in report["clocks"]] == ["reference", "samples"]
    assert report["clocks"][1]["drift_ppm"] == pytest.approx(100, abs=3)
    assert report["matching"]["causality_violations"] == 0
    errors = alignment_errors(tmp_path, result.stdout)[1]
    print(f"99th percentile {np.percentile(errors, 99):.0f} ns; bound {report['ranks'][1]['clock_error_ns']} ns")
    assert np.percentile(errors, 99) <= 5000
    assert errors.max() <= report["ranks"][1]["clock_error_ns"]


@pytest.mark.parametrize(
    ("mpi", "variables"), [(mpis.OPEN_MPI, {}), (mpis.MPICH, {"NO_SUM": 1})], ids=["sums", "no sums"]
)
def test_events_align_clocks_that_drift(cluster, tmp_path, mpi, variables):
    command = ["srun", "-N2", f"--mpi={mpi.slurm_plugin}", HPCPROF, "--clock", "events", "-o", tmp_path]
    result = run(*command, mpi.build(tmp_path, "late_messages.c"), 1, 60, env=cluster | variables)
    assert "n2 aligned by communication" in run(HPCPROF, "merge", tmp_path).stdout
    report = report_in(tmp_path)
    assert [(clock["method"], clock["samples"]) for clock in report["clocks"]] == [("reference", 0), ("events", 0)]
    assert not list(tmp_path.rglob(".clock"))
    events = hpcprof.open(tmp_path).events("mpi_api").to_pandas().query("tag == 9").sort_values("seq")
    for sender in (0, 1):
        sent = events.query(f"role == 'send' and rank == {sender}")["start"].to_numpy()
        received = events.query(f"role == 'receive' and peer == {sender}")["end"].to_numpy()
        assert len(sent) == 120 and (sent <= received).all()
    errors, clock = alignment_errors(tmp_path, result.stdout)[1], report["clocks"][1]
    print(f"worst error {errors.max():.0f} ns; bound {clock['error_ns']} ns; drift {clock['drift_ppm']} ppm")
    assert errors.max() <= clock["error_ns"]


@EACH_MPI
def test_mpirun_inside_a_job(cluster, tmp_path, mpi):
    placement = ["--map-by", "node", "--bind-to", "none"] if mpi is mpis.OPEN_MPI else ["-ppn", 2]
    command = [*mpi.launch(4), *placement, HPCPROF, "-o", tmp_path, mpi.build(tmp_path, "barriers.c")]
    run("sbatch", "--wait", "-N2", "-n4", "--wrap", shlex.join(map(str, command)), env=cluster, cwd=tmp_path)
    ranks = ranks_in(tmp_path)
    assert [rank.info.rank for rank in ranks] == [0, 1, 2, 3]
    assert {rank.info.host for rank in ranks} == {"n1", "n2"}


def test_each_signal_from_scancel_arrives_once(cluster, tmp_path):
    srun = ["srun", "-N1", "--unbuffered", "--job-name=signals", HPCPROF, "-o", tmp_path]
    counter = [sys.executable, ROOT / "tests/apps/count_signals.py"]
    with started(*srun, *counter, env=cluster, stdin=subprocess.PIPE) as job:
        assert job.stdout.readline() == "ready\n"
        wait_until(lambda: list(tmp_path.rglob("*.h5")))
        step = run("squeue", "-h", "-o", "%i.0", "--name=signals", env=cluster).stdout.strip()
        for name in ("USR1", "INT", "TSTP", "CONT", "TERM"):
            run("scancel", f"--signal={name}", step, env=cluster)
            assert next(line for line in job.stdout if line.startswith("SIG")) == f"SIG{name}\n"
        rest, _ = job.communicate("\n")
    assert "SIG" not in rest
    assert ranks_in(tmp_path)[0].info.exit_code == 0


def test_tasks_that_never_met_are_explained(cluster, tmp_path):
    run("srun", "-N2", "--mpi=none", HPCPROF, "-o", tmp_path, mpis.MPICH.build(tmp_path, "barriers.c"), env=cluster)
    assert "MPI_COMM_WORLD had one member" in " ".join(run(HPCPROF, "merge", tmp_path).stdout.split())
    assert [rank["rank"] for rank in report_in(tmp_path)["ranks"]] == [0, 1]


@pytest.fixture
def submit(cluster, tmp_path):
    def sbatch(*arguments, status=0):
        environment = {**cluster, "SLURM_MPI_TYPE": "pmi2"}
        return run("sbatch", "--parsable", *arguments, env=environment, cwd=tmp_path, status=status).stdout.strip()

    return sbatch


def test_the_template_for_one_job(submit, tmp_path):
    job = submit("--wait", "-N2", TEMPLATES / "profile.sbatch", mpis.MPICH.build(tmp_path, "late_rank.c"), 1, 30)
    assert "Rank 1 made the others wait" in (tmp_path / f"slurm-{job}.out").read_text()
    assert report_in(tmp_path / f"hpcprof-{job}")["stragglers"][0]["rank"] == 1


def test_the_dependent_merge_runs_after_a_failure(submit, tmp_path):
    job = submit("-N2", TEMPLATES / "record.sbatch", mpis.MPICH.build(tmp_path, "late_rank.c"), 0, 10, 3)
    merge = submit("--wait", "-N2", "-c2", f"--dependency=afterany:{job}", TEMPLATES / "merge.sbatch", f"hpcprof-{job}")
    assert "merges alone" not in (tmp_path / f"slurm-{merge}.out").read_text()
    assert [rank["exit_code"] for rank in report_in(tmp_path / f"hpcprof-{job}")["ranks"]] == [3, 3]


@pytest.fixture(scope="module")
def merged_once(tmp_path_factory):
    return WatchedJob(tmp_path_factory.mktemp("merged"))


def merge_on_both_nodes(cluster, watched, mpi, plugin, *fault, status=0):
    environment = {**cluster, **LIBRARIES[mpi.name]}
    command = ["srun", "-N2", f"--mpi={plugin}", *watched.command(*fault)]
    return run(*command, env=environment, cwd=watched.folder, status=status)


@EACH_MPI
def test_the_merge_is_divided_between_the_nodes(cluster, merged_once, tmp_path, mpi):
    watched = WatchedJob(tmp_path, merged_once)
    watched.check_merged_again(merge_on_both_nodes(cluster, watched, mpi, mpi.slurm_plugin))
    assert set().union(*watched.done_by("matched").values()) == {0, 1}


def test_a_merge_whose_mpi_cannot_start_is_left_to_the_first_task(cluster, merged_once, tmp_path):
    watched = WatchedJob(tmp_path, merged_once)
    result = merge_on_both_nodes(cluster, watched, mpis.OPEN_MPI, "none")
    watched.check_merged_again(result)
    (message,) = messages(result)
    assert "the first of the 2 tasks merges alone" in message


@pytest.mark.parametrize(
    ("fault", "task", "said"),
    [
        ("task", 0, "task 0 .* was killed"),
        ("task", 1, "task 1 .* was ended"),
        ("courier", 1, "has not answered for 3 s"),
    ],
)
def test_a_merge_ends_where_srun_would_let_it_wait_for_a_dead_task(cluster, merged_once, tmp_path, fault, task, said):
    watched = WatchedJob(tmp_path, merged_once)
    result = merge_on_both_nodes(cluster, watched, mpis.MPICH, "pmi2", fault, task, status=None)
    assert result.returncode and re.search(said, "\n".join(messages(result)))
    watched.check_untouched()


def test_the_template_for_an_array(submit, tmp_path):
    job = submit("--wait", "-N2", TEMPLATES / "array.sbatch", mpis.MPICH.build(tmp_path, "late_rank.c"), "{}", 30)
    reports = [report_in(tmp_path / f"hpcprof-{job}/task-{task}") for task in (0, 1)]
    assert [report["stragglers"][0]["rank"] for report in reports] == [0, 1]


@pytest.mark.parametrize(("ending", "mpi"), [("abort", mpis.MPICH), ("segfault", mpis.OPEN_MPI)], ids=["abort", "segv"])
def test_no_rank_lacks_an_event_from_before_a_crash(cluster, tmp_path, ending, mpi):
    srun = ["srun", "-N1", "-n2", "--kill-on-bad-exit", f"--mpi={mpi.slurm_plugin}"]
    words = [f"ledger={tmp_path}", 1, f"{ending}={tmp_path}/go"]
    with started(*srun, HPCPROF, "-o", tmp_path / "out", build_steps(tmp_path, mpi), *words, env=cluster) as job:
        wait_until(lambda: all(map(steps_in, wait_for_files(tmp_path, 2))))
        (tmp_path / "go").touch()
        job.communicate(timeout=60)
    assert job.returncode != 0
    check_nothing_before_the_crash_is_missing(tmp_path / "out", tmp_path)


def test_a_cancelled_job_merges_with_its_clocks_aligned(cluster, tmp_path):
    srun = ["srun", "-N2", "--mpi=pmi2", "--job-name=doomed"]
    with started(
        *srun, HPCPROF, "-o", tmp_path, mpis.MPICH.build(tmp_path, "late_rank.c"), 1, 10**6, env=cluster
    ) as job:
        wait_for_files(tmp_path, 2)
        lines = [job.stdout.readline() for _ in range(160)]
        run("scancel", "--name=doomed", env=cluster)
        lines += job.stdout.readlines()
    run(HPCPROF, "merge", tmp_path)
    report = report_in(tmp_path)
    assert report["verdict"][0].startswith("The job did not end normally")
    assert (report["hang"], report["stragglers"][0]["rank"]) == (None, 1)
    assert [clock["method"] for clock in report["clocks"]] == ["reference", "samples"]
    assert report["matching"]["causality_violations"] == 0
    assert alignment_errors(tmp_path, "".join(lines))[1].max() <= report["ranks"][1]["clock_error_ns"] < 10**6


def test_a_job_that_met_its_time_limit_merges_with_its_clocks_aligned(cluster, job_past_its_limit):
    job, folder = job_past_its_limit
    wait_until(lambda: run("squeue", "-h", "-t", "all", "-j", job, "-o", "%T", env=cluster).stdout == "TIMEOUT\n", 120)
    run(HPCPROF, "merge", folder / "out")
    report = report_in(folder / "out")
    assert [(rank["events"], rank["exit_code"]) for rank in report["ranks"]] == [(1001, 128 + signal.SIGTERM)] * 2
    assert [clock["method"] for clock in report["clocks"]] == ["reference", "samples"]
    assert report["clocks"][1]["drift_ppm"] == pytest.approx(100, abs=3)
    assert abs(report["ranks"][0]["end_ns"] - report["ranks"][1]["end_ns"]) < 5 * 10**9  # and not 5,000 s
