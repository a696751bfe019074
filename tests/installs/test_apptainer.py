"""The bundle in real Apptainer."""

from pathlib import Path

import pytest
from support import late_job
from support.images import FOR_MPI, bundle, make_image
from support.installs import from_conda
from support.mpis import MPICH, SYSTEM
from support.programs import HPCPROF, run


@pytest.fixture(scope="module")
def apptainer():
    # For root it would ask for every capability, which a test machine may not have.
    return [from_conda("apptainer", "apptainer") / "bin/apptainer", "--silent", "exec", "--no-privs"]


def image_for(mpi, folder):
    program = mpi.build(folder, "late_rank.c").rename(folder / "app")
    image = make_image(folder / "image", [program, Path("/bin/sh"), Path("/usr/bin/env")], mpi)
    (image / "hpcprof").rmdir()  # as in an image that was not made for us
    (folder / "out").mkdir()
    return image


@pytest.mark.parametrize("mpi", SYSTEM, ids=lambda mpi: mpi.name)
def test_a_job_in_one_contained_container(apptainer, tmp_path, mpi):
    image, hpcprof = image_for(mpi, tmp_path), "/hpcprof/bin/hpcprof"
    container = [*apptainer, "--containall", "--bind", f"{bundle()}:/hpcprof,{tmp_path}/out:/out", image]
    settings = [f"{name}={value}" for name, value in FOR_MPI.items()]
    job = [*mpi.launch(2), hpcprof, "-o", "/out", "/bin/app", *late_job.ARGUMENTS]
    assert run(*container, "/bin/env", *settings, *job).stderr == ""
    late_job.check_report(tmp_path / "out", run(*container, hpcprof, "merge", "/out").stdout)


@pytest.mark.parametrize("mpi", SYSTEM, ids=lambda mpi: mpi.name)
def test_a_container_for_each_rank_of_the_hosts_launcher(apptainer, tmp_path, mpi):
    container = [*apptainer, "--bind", f"{bundle()}:/hpcprof", image_for(mpi, tmp_path)]
    job = ["/hpcprof/bin/hpcprof", "-o", "out", "/bin/app", *late_job.ARGUMENTS]
    assert run(*mpi.launch(2), *container, *job, cwd=tmp_path, env={"UCX_TLS": FOR_MPI["UCX_TLS"]}).stderr == ""
    late_job.check_report(tmp_path / "out", run(bundle() / "bin/hpcprof", "merge", tmp_path / "out").stdout)


@pytest.mark.parametrize("wrapper", [[], ["nice"]], ids=["directly", "through another program"])
def test_from_outside(apptainer, tmp_path, wrapper):
    result = run(HPCPROF, "-o", tmp_path / "out", *wrapper, *apptainer, image_for(MPICH, tmp_path), "/bin/env")
    assert "APPTAINER_CONTAINER=" in result.stdout and "libhpcprof" not in result.stdout
    assert "`apptainer exec --bind BUNDLE:/hpcprof " in result.stderr and result.stderr.count("\n") == 1
