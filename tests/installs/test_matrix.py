"""Each way to install, on the oldest and the newest Python that pyproject.toml claims. Each test compiles hpcprof."""

import re

import pytest
from support.installs import BUILD_SECONDS, PROJECT, check_both_mpis, from_conda, lower_bounds, pip
from support.programs import ROOT, need, run

pytestmark = pytest.mark.timeout(2 * BUILD_SECONDS)

OLDEST, *_, NEWEST = re.findall(r"Programming Language :: Python :: (3\.\d+)", PROJECT)


def fresh_environment(version, folder):
    run(from_conda(f"python{version}", f"python={version}", "pip") / "bin/python", "-m", "venv", folder)
    return folder / "bin/python"


def a_wheel(version, folder):
    """Built by another environment, which is gone when the wheel is used."""
    pip(fresh_environment(version, folder / "builder"), "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (folder / "builder").rename(folder / "gone")
    return next(folder.glob("*.whl"))


def an_sdist(version, folder):
    python = fresh_environment(version, folder / "builder")
    pip(python, "install", "build")
    run(python, "-m", "build", "--sdist", "--outdir", folder, ROOT)
    return next(folder.glob("*.tar.gz"))


def a_git_url(version, folder):
    """Of the last commit."""
    need("git")
    return f"git+{ROOT.as_uri()}"


def check(python, folder):
    hpcprof = python.with_name("hpcprof")
    check_both_mpis(hpcprof, folder)
    recorded = folder / "under mpich/my run"
    assert "Wrote 44 events" in run(hpcprof, "export", recorded, "--format", "perfetto", "-o", folder / "trace").stdout
    script = "import hpcprof\nwith hpcprof.region('step'): print(hpcprof.__file__)"
    assert str(folder) in run(python, "-m", "hpcprof", "-o", "own", python, "-c", script, cwd=folder).stdout
    script = "import hpcprof; print(*hpcprof.open('own').events('marker_api', rank=0)['name'])"
    assert run(python, "-c", script, cwd=folder).stdout == "step\n"


def test_the_claims_agree():
    assert f'requires-python = ">={OLDEST}"' in PROJECT
    assert f"Python {OLDEST} to {NEWEST}" in (ROOT / "docs/install.md").read_text()


@pytest.mark.parametrize("source", [a_wheel, an_sdist, a_git_url])
@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_an_install(tmp_path, version, source):
    python = fresh_environment(version, tmp_path / "my software")
    pip(python, "install", source(version, tmp_path / "my downloads"))
    check(python, tmp_path)


def test_the_oldest_dependencies_on_the_oldest_python(tmp_path):
    python = fresh_environment(OLDEST, tmp_path / "my software")
    bounds = lower_bounds("requires") | lower_bounds("dependencies")
    pip(python, "install", *(f"{name}=={version}.*" for name, version in bounds.items()))
    pip(python, "install", "--no-build-isolation", "--no-index", ROOT)
    check(python, tmp_path)
