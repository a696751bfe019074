"""`make gpu-check`: its programs under the real compilers, and the whole of it on stand-ins or on a GPU."""

import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from gpu_check import driver, start, vendors
from support import cuda, sensor_doubles
from support.programs import ROOT, build, missing, need, run

GPU = vendors.present()


def test_the_programs_compile_with_nvcc(tmp_path, monkeypatch):
    if not vendors.NVIDIA.find_program("nvcc"):
        missing("nvcc")
    wheel = ROOT / "build/nccl/nvidia/nccl"
    monkeypatch.setenv("NCCL_HOME", str(wheel if wheel.exists() else missing("NCCL in build/nccl")))
    session = driver.Session(vendors.NVIDIA, tmp_path)
    assert run(session.build("cases"), "unknown", status=2).stderr == "no such case\n"
    collective = session.build("collective", *vendors.NVIDIA.collectives_flags())
    assert f"{wheel}/lib/libnccl.so.2" in run("ldd", collective).stdout
    assert "release" in session.versions["compiler"]


def test_the_cases_compile_with_hipcc(tmp_path, monkeypatch):
    need("hipcc")
    monkeypatch.setenv("HIP_PLATFORM", "amd")
    program = driver.Session(vendors.AMD, tmp_path).build("cases", "--offload-arch=gfx90a")
    assert run(program, "unknown", status=2).stderr == "no such case\n"


@pytest.mark.skipif(bool(GPU), reason="this node has a GPU")
def test_without_a_gpu_it_says_so_in_one_line():
    result = run(need("make"), "-s", "gpu-check", f"PYTHON={sys.executable}", cwd=ROOT, status=2)
    assert result.stdout == "gpu-check: this node has no NVIDIA or AMD GPU that you may use, so nothing was checked\n"


def test_what_is_missing_is_skipped_and_what_breaks_fails(tmp_path, monkeypatch, capsys):
    vendor = vendors.AMD._replace(compiler="no-such-compiler", collectives_header="no-such-header")
    monkeypatch.delitem(driver.checks.CHECKS, "sensors")
    assert driver.check(vendor, tmp_path / "missing") == 2
    assert capsys.readouterr().out.endswith("\n0 passed, 0 failed, 8 skipped\n")
    assert driver.check(vendor._replace(compiler="false"), tmp_path / "broken") == 1
    assert capsys.readouterr().out.endswith("\n0 passed, 7 failed, 1 skipped\n")


def test_the_wheels_to_prepare_are_those_that_hpcprof_needs():
    names = {re.match(r"[\w-]+", requirement)[0] for requirement in start.requirements()}
    assert names >= {"scikit-build-core", "pybind11", "h5py", "isal", "numpy"} and "pytest" not in names


def test_every_check_passes_on_the_stand_ins(tmp_path):
    release = cuda.release("13.0")
    toolkit = shutil.copytree(cuda.DOUBLES, tmp_path / "doubles") / "cuda_toolkit"
    (toolkit / "lib").mkdir()
    nvtx = next(Path(sysconfig.get_path("platlib")).glob("nvidia/*/include/nvtx3")).parent
    build(toolkit / "lib/libnccl.so.2", cuda.DOUBLES / "nccl.c", f"-I{nvtx}", "-shared", "-fPIC", "-ldl")
    sensor_doubles.nvml(toolkit / "lib")
    variables = {
        "PATH": f"{toolkit}/bin:/usr/bin:/bin",
        "CUDA_HOME": toolkit,
        "NCCL_HOME": toolkit,
        "LD_LIBRARY_PATH": f"{release.folder}:{toolkit}/lib",
        "STANDIN_FLAGS": "\n".join([*release.includes, str(release.driver)]),
        "HPCPROF_CUPTI": release.cupti,
        "HPCPROF_LEVEL": 0,
        "PYTHONPATH": ROOT / "analysis",
    }
    table = run(sys.executable, "-m", "gpu_check.driver", "runs", cwd=tmp_path, env=variables, timeout=280).stdout
    assert table.endswith("\n27 passed, 0 failed, 0 skipped\n")
    assert "\ngpu       Stand-in GPU 0\n" in table
    assert re.search(r"\nmeasured  added by hpcprof +-?\d+ ns\n", table)
    # The sensors as a user gets them: only for the one GPU that the program used.
    assert re.search(r"\npass      sensors plausible +1193 MHz, 350500 mW, 61 C\n", table)


@pytest.mark.skipif(not GPU, reason="this node has no GPU")
@pytest.mark.timeout(1500)
def test_no_check_fails_on_this_gpu(tmp_path):
    assert driver.check(GPU, tmp_path / "runs") != 1
