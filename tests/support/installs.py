"""Fresh environments, from conda-forge and with pip. The tests in tests/installs use them, and need a network."""

import re
import shutil

from support import late_job
from support.images import bundle
from support.mpis import SYSTEM
from support.programs import ROOT, missing, need, run

BUILD_SECONDS = 1200
PROJECT = (ROOT / "pyproject.toml").read_text()


def lower_bounds(key):
    """Of one of pyproject.toml's lists of packages."""
    listed = re.search(rf"^{key} = \[(.*?)\]$", PROJECT, re.M | re.S)[1]
    return dict(re.findall(r'"([\w-]+)>=([\d.]+)', listed))


def from_conda(name, *packages):
    """Kept for the next run."""
    prefix = ROOT / "build/conda" / name
    stamp = prefix / "complete"
    if not stamp.exists() or stamp.read_text() != str(packages):
        shutil.rmtree(prefix, ignore_errors=True)
        channel = ["--override-channels", "--channel", "conda-forge"]
        run(need("micromamba"), "create", "--quiet", "--yes", "--prefix", prefix, *channel, *packages, timeout=600)
        stamp.write_text(str(packages))
    return prefix


def pip(python, *arguments):
    return run(python, "-m", "pip", "--quiet", *arguments, timeout=BUILD_SECONDS)


def wheel_of_bundle():
    """The Python that it is for, and the wheel that `make bundle` left."""
    bundle()
    wheel = next(ROOT.glob("build/bundle/wheel/*.whl"), None) or missing("the wheel of `make bundle`")
    return ROOT / "build/bundle/tools/bin/python3", wheel


def check_both_mpis(hpcprof, folder, prefix=()):
    """Records and merges a job under each, in a folder with a space in its name."""
    for mpi in SYSTEM:
        work = folder / f"under {mpi.name}"
        work.mkdir()
        job = [*mpi.launch(2), hpcprof, "-o", "my run", mpi.build(work, "late_rank.c"), *late_job.ARGUMENTS]
        assert run(*prefix, *job, cwd=work).stderr == ""
        late_job.check_report(work / "my run", run(*prefix, hpcprof, "merge", "my run", cwd=work).stdout)
