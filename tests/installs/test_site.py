"""`make install`, the module file and the Spack recipe."""

import re
from pathlib import Path

import pytest
from support.images import bundle
from support.installs import BUILD_SECONDS, check_both_mpis, lower_bounds, pip, wheel_of_bundle
from support.programs import ROOT, missing, need, run

import hpcprof

# Debian's packages of the two exclude each other.
STARTS = [Path("/usr/share/modules/init/bash"), Path("/usr/share/lmod/lmod/init/bash")]


def after_loading(modules):
    """The start of a command. It has no hpcprof on PATH but the module's."""
    start = next(filter(Path.exists, STARTS), None) or missing("Environment Modules or Lmod")
    script = f'. {start} && module use "$0" && module load hpcprof && exec "$@"'
    return ["env", "PATH=/usr/bin:/bin", "bash", "-c", script, modules]


def linked_module(root, tree):
    """Lmod takes no space in the path of a module file."""
    name = f"hpcprof/{hpcprof.__version__}"
    (tree / "hpcprof").mkdir(parents=True)
    (tree / name).symlink_to(root / "share/modulefiles" / name)
    return tree


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    python, wheel = wheel_of_bundle()
    folder = tmp_path_factory.mktemp("site") / "our software"
    run(
        need("make"),
        "-C",
        ROOT,
        "install",
        f"PREFIX={folder}",
        f"PYTHON={python}",
        f"FROM={wheel}",
        timeout=BUILD_SECONDS,
    )
    return folder


def test_a_job_after_module_load(prefix, tmp_path):
    check_both_mpis("hpcprof", tmp_path, after_loading(linked_module(prefix, tmp_path / "modules")))


def test_in_spacks_layout(prefix, tmp_path):
    """The package has a prefix to itself, and its dependencies are only named in a .pth file."""
    python, wheel = wheel_of_bundle()
    pip(python, "install", "--no-deps", "--prefix", tmp_path / "spack", wheel)
    (own,), (others,) = tmp_path.glob("spack/lib/*/site-packages"), prefix.glob("venv/lib/*/site-packages")
    (own / "hpcprof-dependencies.pth").write_text(f"{others}\n")
    check_both_mpis(tmp_path / "spack/bin/hpcprof", tmp_path)


def test_the_spack_recipe_has_what_pyproject_asks_for():
    recipe = (ROOT / "packaging/spack_repo/hpcprof/packages/hpcprof/package.py").read_text()
    bounds = dict(re.findall(r'depends_on\("(?:py-)?([\w-]+)@([\d.]+):', recipe))
    assert (lower_bounds("requires") | lower_bounds("dependencies")).items() <= bounds.items()


def test_the_module_adds_one_command_also_through_a_link(prefix, tmp_path):
    for index, root in enumerate((prefix, bundle())):
        shown = run(
            *after_loading(linked_module(root, tmp_path / str(index))), "printenv", "HPCPROF_ROOT", "PATH"
        ).stdout
        assert shown == f"{root}\n{root}/bin:/usr/bin:/bin\n"
        assert [path.name for path in (root / "bin").iterdir()] == ["hpcprof"]


def test_an_install_needs_a_place():
    assert "PREFIX=FOLDER" in run(need("make"), "-C", ROOT, "install", "PREFIX=", status=2).stderr


def test_a_bundle_replaces_no_other_folder(tmp_path):
    (tmp_path / "mine").write_text("kept")
    assert "is not a bundle" in run(need("make"), "-C", ROOT, "bundle", f"BUNDLE={tmp_path}", status=2).stderr
    assert (tmp_path / "mine").read_text() == "kept"
