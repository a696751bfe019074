"""How the CUDA probe is entered, which libcupti it takes, and when it stands back."""

import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from support.cuda import NEWEST, RELEASES, release
from support.programs import APPS, HPCPROF, build, run
from support.recorded import ranks_in

UNSET = dict.fromkeys(("HPCPROF_CUPTI", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"), "")


@pytest.fixture(scope="module")
def cuda12():
    return release("12.0")


@pytest.fixture(scope="module")
def cuda13():
    return release("13.0")


def cupti_of(rank):
    return Path(rank.info.libraries["cuda"].split("(")[1].rstrip(")")).resolve()


def empty_library(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    run("cc", "-shared", "-x", "c", "/dev/null", "-o", path)
    return path


def assert_one_message(rank, words):
    (warning,) = rank.info.warnings
    assert words in warning
    assert rank.result.stderr == f"hpcprof: {warning}\n"
    assert not rank.rows("kernel_dispatch") and not rank.rows("cuda_api")


@pytest.mark.parametrize(
    ("runtime", "cupti"),
    [
        ("nvidia/cuda_runtime/lib", "nvidia/cuda_cupti/lib"),
        ("conda/lib", "conda/lib"),
        ("toolkit/lib64", "toolkit/extras/CUPTI/lib64"),
        ("toolkit/targets/x86_64-linux/lib", "toolkit/extras/CUPTI/lib64"),
    ],
)
def test_beside_the_runtime_and_of_its_version(cuda12, cuda13, tmp_path, runtime, cupti):
    expected = cuda12.place_cupti(tmp_path / cupti)
    cuda13.place_cupti(tmp_path / cupti)
    cuda12.place_cupti(tmp_path / "home/lib64")
    env = {"LD_PRELOAD": empty_library(tmp_path / runtime / "libcudart.so.12"), "CUDA_HOME": tmp_path / "home"}
    rank = cuda12.record(tmp_path / "out", "one", env={**UNSET, **env, "STANDIN_DRIVER_VERSION": 13000})
    assert cupti_of(rank) == expected
    assert rank.counts("kernel_dispatch") == {"first": 1}


def test_one_that_is_loaded_comes_first(cuda13, tmp_path):
    cuda13.place_cupti(tmp_path / "lib")
    runtime = empty_library(tmp_path / "lib/libcudart.so.13")
    rank = cuda13.record(tmp_path / "out", "one", env={**UNSET, "LD_PRELOAD": f"{runtime}:{cuda13.cupti}"})
    assert cupti_of(rank) == cuda13.cupti.resolve()


@pytest.mark.parametrize(("driver", "major"), [(12040, 12), (13000, 13)])
def test_without_a_shared_runtime_the_newest_that_the_driver_allows(cuda12, cuda13, tmp_path, driver, major):
    for cuda in (cuda12, cuda13):
        cuda.place_cupti(tmp_path / "home/extras/CUPTI/lib64")
    env = {**UNSET, "CUDA_HOME": tmp_path / "home", "STANDIN_DRIVER_VERSION": driver}
    rank = cuda13.record(tmp_path / "out", "one", "--trace", "cuda_api", env=env)
    assert cupti_of(rank) == tmp_path / f"home/extras/CUPTI/lib64/libcupti.so.{major}"


def test_the_toolkit_of_nvcc(cuda13, tmp_path):
    expected = cuda13.place_cupti(tmp_path / "toolkit/lib64")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/nvcc").symlink_to(empty_library(tmp_path / "toolkit/bin/nvcc"))
    assert cupti_of(cuda13.record(tmp_path / "out", "one", env={**UNSET, "PATH": f":{tmp_path}/bin"})) == expected


def test_the_wheels_of_the_running_python(cuda13, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": tmp_path / "venv"}))
    expected = cuda13.place_cupti(packages / "nvidia/cu13/lib")
    script = f"import ctypes; ctypes.CDLL('{cuda13.driver}').cuInit(0)"
    run(HPCPROF, "-o", tmp_path / "out", "python", "-c", script, env={**UNSET, "PATH": tmp_path / "venv/bin"})
    assert cupti_of(*ranks_in(tmp_path / "out")) == expected


def test_the_wheels_beside_a_loaded_package(cuda13, tmp_path):
    expected = cuda13.place_cupti(tmp_path / "site-packages/nvidia/cu13/lib")
    module = empty_library(tmp_path / "site-packages/solver/_core.so")
    assert cupti_of(cuda13.record(tmp_path / "out", "one", env={**UNSET, "LD_PRELOAD": module})) == expected


def test_the_variable_may_name_a_folder(cuda13, tmp_path):
    rank = cuda13.record(tmp_path, "one", env={"HPCPROF_CUPTI": cuda13.cupti.parent})
    assert cupti_of(rank) == cuda13.cupti.resolve()


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"HPCPROF_CUPTI": "/nonexistent/libcupti.so"}, "no libcupti could be loaded from HPCPROF_CUPTI"),
        ({"HPCPROF_CUPTI": "libm.so.6"}, "is not a libcupti"),
        ({**UNSET, "STANDIN_DRIVER_VERSION": 11080}, "no libcupti of CUDA 12 or 13"),
        ({"STANDIN_CUPTI_VERSION": 140000}, "is CUPTI version 140000"),
        ({"STANDIN_CUPTI_VERSION": 18}, "is CUPTI version 18"),
        ({"STANDIN_HELD": 1}, "another tool holds CUPTI"),
    ],
)
def test_it_stands_back_with_one_message(cuda13, tmp_path, env, words):
    assert_one_message(cuda13.record(tmp_path, "everything", env=env), words)


@pytest.mark.parametrize("name", [*RELEASES, NEWEST])
def test_the_real_cupti_without_a_real_driver(name, tmp_path):
    if run(sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1')", status=None).returncode == 0:
        pytest.skip("this machine has a CUDA driver")
    script = "import ctypes, os; assert ctypes.CDLL(os.environ['CUDA_INJECTION64_PATH']).InitializeInjection() == 1"
    result = run(HPCPROF, "-o", tmp_path, sys.executable, "-c", script, env={"HPCPROF_CUPTI": release(name).real})
    (rank,) = ranks_in(tmp_path)
    rank.result = result
    assert_one_message(rank, "did not start")
    assert cupti_of(rank) == release(name).real.resolve()


def test_another_tools_variable_is_kept(cuda13, tmp_path):
    other = empty_library(tmp_path / "libother.so")
    rank = cuda13.record(tmp_path / "out", "one", env={"CUDA_INJECTION64_PATH": other})
    (warning,) = rank.info.warnings
    assert f"CUDA_INJECTION64_PATH names another tool ({other})" in warning
    assert not rank.rows("kernel_dispatch")


def test_cupti_is_left_alone_if_nothing_of_it_is_wanted(cuda13, tmp_path):
    rank = cuda13.record(tmp_path, "one", "--trace", "mpi_api")
    assert (rank.info.libraries, rank.info.warnings) == ({}, [])


def test_cuda_starts_in_a_librarys_constructor(cuda13, tmp_path):
    early = build(tmp_path / "libearly.so", APPS / "cuda_early.c", "-shared", "-fPIC", cuda13.driver)
    program = tmp_path / "program"
    flags = (f'-DCUPTI_SONAME="{cuda13.soname}"', "-pthread", "-Wl,--no-as-needed", f"-Wl,-rpath,{cuda13.folder}")
    cuda13.compile(APPS / "cuda_cases.cpp", *flags, early, cuda13.driver, "-ldl", "-o", program)
    run(HPCPROF, "-o", tmp_path / "out", program, "one", env={"HPCPROF_CUPTI": cuda13.cupti})
    (rank,) = ranks_in(tmp_path / "out")
    assert rank.counts("kernel_dispatch") == {"first": 1}
