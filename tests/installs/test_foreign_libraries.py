"""Applications whose libstdc++, Python or HDF5 is not ours, in jobs whose LD_LIBRARY_PATH leads to theirs."""

import json
import sys

import h5py
import pytest
from support.images import bundle
from support.installs import from_conda, pip
from support.mpis import OPEN_MPI
from support.programs import APPS, HPCPROF, build, need, run
from support.recorded import ranks_in


@pytest.fixture(params=["installed", "bundle"])
def hpcprof(request):
    return HPCPROF if request.param == "installed" else bundle() / "bin/hpcprof"


@pytest.fixture(scope="module")
def other_python():
    version = "3.13" if sys.version_info[:2] == (3, 14) else "3.14"
    prefix = from_conda("application", f"python={version}", "h5py=*=nompi*", "pip")
    pip(prefix / "bin/python", "install", "mpi4py")
    return prefix


def record(hpcprof, folder, *command, env):
    result = run(*OPEN_MPI.launch(2), "env", *env, hpcprof, "-o", folder, *command)
    assert result.stderr == ""
    assert [rank.counts("mpi_api")["MPI_Barrier"] for rank in ranks_in(folder)] == [1, 1]
    return result.stdout


@pytest.mark.parametrize("gcc", ["7", "15"])
def test_an_older_and_a_newer_libstdcxx(hpcprof, tmp_path, gcc):
    libraries = from_conda(f"libstdcxx{gcc}", f"libstdcxx-ng={gcc}") / "lib"
    flags = ["-DOMPI_SKIP_MPICXX", "-ldl", libraries / "libstdc++.so.6"]
    program = build(tmp_path / "app", "own_libstdcxx.cpp", *flags, compiler=OPEN_MPI.cc)
    printed = record(hpcprof, tmp_path / "out", program, env=[f"LD_LIBRARY_PATH={libraries}"])
    assert printed == f"{libraries}/libstdc++.so.6\n" * 2


def test_another_python_with_another_hdf5(hpcprof, other_python, tmp_path):
    variables = [f"LD_LIBRARY_PATH={other_python}/lib", f"PYTHONHOME={other_python}", "MPI4PY_LIBMPI=libmpi.so.40"]
    command = [other_python / "bin/python", APPS / "own_hdf5.py", tmp_path]
    seen = json.loads(record(hpcprof, tmp_path / "out", *command, env=variables))
    assert seen["python"] != list(sys.version_info[:2])
    assert seen["libraries"] and all(path.startswith(str(other_python)) for path in seen["libraries"])
    with h5py.File(tmp_path / "1.h5") as file:
        assert file["rank"][()] == 1


def test_a_program_with_the_systems_older_hdf5(hpcprof, tmp_path):
    with h5py.File(tmp_path / "data.h5", "w", libver=("earliest", "v110")) as file:
        file["answer"] = 42
    dump = [need("h5dump"), tmp_path / "data.h5"]
    assert h5py.version.hdf5_version not in run(dump[0], "--version").stdout
    result = run(hpcprof, "-o", tmp_path / "out", *dump)
    assert "(0): 42" in result.stdout and result.stderr == ""
    assert ranks_in(tmp_path / "out")[0].info.end_state == "exited"
