"""Builds the C++ by itself with warnings as errors, for this machine and for Arm, and runs its own tests."""

import os
import sys

import pytest
from support.programs import BIN, ROOT, build, need, run

ARM = [
    "-DCMAKE_SYSTEM_NAME=Linux",
    "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
    "-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc",
    "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
    "-DCMAKE_CXX_FLAGS_RELEASE=-O1",  # which builds in half the time
]
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]


def compile_all(folder, options, targets=()):
    cmake = BIN / "cmake" if (BIN / "cmake").exists() else need("cmake")
    common = ["-DHPCPROF_TESTS=ON", "-DHPCPROF_WERROR=ON", "-DHPCPROF_COLLECTOR=OFF", "-DCMAKE_BUILD_TYPE=Release"]
    run(cmake, "-S", ROOT, "-B", folder, f"-DPython_EXECUTABLE={sys.executable}", *common, *options)
    jobs = len(os.sched_getaffinity(0))
    run(cmake, "--build", folder, "-j", jobs, *(["--target", *targets] if targets else []), timeout=280)
    return folder


def check_tests(folder, *runner):
    assert run(*runner, folder / "ring_test").stdout.count("passed: ") == 9
    assert run(*runner, folder / "containers_test").stdout.count("passed: ") == 1


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_with_sanitizers(tmp_path, sanitizers):
    """With TEST_FUZZ_SECONDS, the collector is given noise for that long."""
    # -Wtsan objects to the fence that guards a read of another process's memory.
    flags = f"-DCMAKE_CXX_FLAGS=-fsanitize={sanitizers} -fno-sanitize-recover=all -Wno-tsan"
    unoptimised = "-DCMAKE_BUILD_TYPE=None"  # which builds several times faster
    compile_all(tmp_path, [flags, unoptimised], ["ring_test", "containers_test", "collector_test"])
    check_tests(tmp_path)
    seconds = int(os.environ.get("TEST_FUZZ_SECONDS", "0"))
    assert run(tmp_path / "collector_test", seconds, timeout=120 + seconds).stdout.count("passed: ") == 3


@pytest.fixture(scope="module")
def arm_build(tmp_path_factory):
    need("aarch64-linux-gnu-g++"), need("qemu-aarch64")
    return compile_all(tmp_path_factory.mktemp("arm"), ARM)


def test_on_arm(arm_build):
    check_tests(arm_build, *QEMU)


def test_the_hooks_on_arm(arm_build, tmp_path):
    cc = "aarch64-linux-gnu-gcc"
    library = build(tmp_path / "libfake.so", "fake_mpi.c", "-shared", "-fPIC", compiler=cc)
    program = build(tmp_path / "program", "fake_mpi.c", "-DPROGRAM", library, "-ldl", compiler=cc)
    probes = arm_build / "libhpcprof.so"
    variables = ["-E", f"LD_PRELOAD={probes}", "-E", f"HPCPROF_SOCKET=nobody-listens-{os.getpid()}"]
    assert run(*QEMU, *variables, program, library, status=42).stdout == f"{probes}\n{probes}\n"
