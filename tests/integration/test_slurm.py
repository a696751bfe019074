"""A real Slurm cluster on loopback. Its second node's clock is 5,000 s ahead, and gains 100 µs a second."""

import json
import os
import shlex
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support import mpis
from support.programs import BIN, HPCPROF, ROOT, missing, need, run, wait_until
from support.recorded import ranks_in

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


@EACH_MPI
def test_mpirun_inside_a_job(cluster, tmp_path, mpi):
    placement = ["--map-by", "node", "--bind-to", "none"] if mpi is mpis.OPEN_MPI else ["-ppn", 2]
    command = [*mpi.launch(4), *placement, HPCPROF, "-o", tmp_path, mpi.build(tmp_path, "barriers.c")]
    run("sbatch", "--wait", "-N2", "-n4", "--wrap", shlex.join(map(str, command)), env=cluster, cwd=tmp_path)
    ranks = ranks_in(tmp_path)
    assert [rank.info.rank for rank in ranks] == [0, 1, 2, 3]
    assert {rank.info.host for rank in ranks} == {"n1", "n2"}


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
    submit("--wait", f"--dependency=afterany:{job}", TEMPLATES / "merge.sbatch", f"hpcprof-{job}")
    assert [rank["exit_code"] for rank in report_in(tmp_path / f"hpcprof-{job}")["ranks"]] == [3, 3]


def test_the_template_for_an_array(submit, tmp_path):
    job = submit("--wait", "-N2", TEMPLATES / "array.sbatch", mpis.MPICH.build(tmp_path, "late_rank.c"), "{}", 30)
    reports = [report_in(tmp_path / f"hpcprof-{job}/task-{task}") for task in (0, 1)]
    assert [report["stragglers"][0]["rank"] for report in reports] == [0, 1]
