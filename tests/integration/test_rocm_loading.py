"""How the ROCm probe meets rocprofiler-sdk, and that a program runs on where it cannot."""

import shutil
import signal
import sys

import pytest
from support.programs import HPCPROF, run
from support.recorded import ranks_in
from support.rocm import Script, build_library, install

SDK = "librocprofiler-sdk.so"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return install(tmp_path_factory.mktemp("rocm"), 10000)


@pytest.fixture(scope="module")
def without_sdk(tmp_path_factory):
    return install(tmp_path_factory.mktemp("rocm"), None)


def record(folder, *command, first=(), **options):
    """Runs one kernel."""
    script = Script(start=False)
    for line in (*first, ["start"]):
        script.add(*line)
    script.run_kernel()
    script.add("show", "ROCPROFILER_REGISTER_FORCE_LOAD")
    output = run(HPCPROF, "-o", folder / "out", *command, input=str(script), **options).stdout
    (rank,) = ranks_in(folder / "out")
    return len(rank.rows("kernel_dispatch")), rank.info.warnings, output


def from_python(player):
    return sys.executable, "-c", f"import ctypes; ctypes.CDLL('{player.parent}/libamdhip64.so').play()"


def test_the_stand_in_aborts_for_a_tool_without_the_sdk(without_sdk):
    run(without_sdk, env={"ROCP_TOOL_LIBRARIES": "libc.so.6"}, status=-signal.SIGABRT, cwd=without_sdk.parent)


@pytest.mark.parametrize("early", [{}, {"STANDIN_EARLY": 1}], ids=["in main", "in a constructor"])
@pytest.mark.parametrize("command", [lambda player: [player], from_python], ids=["linked", "opened"])
def test_every_way_to_start(whole, without_sdk, tmp_path_factory, command, early):
    assert record(tmp_path_factory.mktemp("with"), *command(whole), env=early) == (1, [], "0\n")
    kernels, (warning,), _ = record(tmp_path_factory.mktemp("without"), *command(without_sdk), env=early)
    assert kernels == 0
    assert f"{without_sdk.parent}/{SDK}" in warning


def test_a_program_that_never_uses_the_gpu_starts_nothing(whole, without_sdk, tmp_path):
    for player in (whole, without_sdk):
        assert run(HPCPROF, "-o", tmp_path / player.parent.name, player).stderr.count("AMD") == 0
        (rank,) = ranks_in(tmp_path / player.parent.name)
        assert (rank.info.warnings, rank.info.libraries) == ([], {})


def test_the_sdk_is_left_alone_if_none_of_it_is_traced(without_sdk, tmp_path):
    assert record(tmp_path, "--trace", "mpi_api", without_sdk) == (0, [], "0\n")


@pytest.mark.parametrize("version", [400, 20000])
def test_an_unknown_version_turns_the_probe_off(tmp_path, version):
    kernels, (warning,), _ = record(tmp_path, install(tmp_path / "rocm", version))
    assert kernels == 0
    assert {400: "0.4.0", 20000: "2.0.0"}[version] in warning


def test_another_installation_is_used_only_if_named(whole, without_sdk, tmp_path_factory):
    path = tmp_path_factory.mktemp("path")
    (path / SDK).symlink_to(whole.parent / SDK)
    assert record(path, without_sdk, env={"LD_LIBRARY_PATH": path})[0] == 0
    named = {"ROCPROFILER_REGISTER_LIBRARY": whole.parent / SDK}
    assert record(tmp_path_factory.mktemp("named"), without_sdk, env=named)[:2] == (1, [])
    wrong = {"ROCPROFILER_REGISTER_LIBRARY": "libm.so.6"}
    assert "not the SDK" in record(tmp_path_factory.mktemp("wrong"), without_sdk, env=wrong)[1][0]


def test_the_search_path_serves_where_each_package_has_its_own_folder(whole, tmp_path):
    for folder, name in (("hip", "libamdhip64.so"), ("register", "librocprofiler-register.so.0"), ("sdk", SDK)):
        (tmp_path / folder).mkdir()
        shutil.copy(whole.parent / name, tmp_path / folder)
    path = ":".join(str(tmp_path / folder) for folder in ("hip", "register", "sdk"))
    assert record(tmp_path, whole, env={"LD_LIBRARY_PATH": path})[:2] == (1, [])


def test_an_sdk_that_the_program_starts_itself(whole, tmp_path):
    """As a PyTorch wheel does, beside a system's SDK of another release."""
    own = build_library(tmp_path, SDK, "sdk.c", "-DVERSION=600", "-pthread", "-ldl")
    assert record(tmp_path, whole, first=[["force", str(own)]])[:2] == (1, [])
    assert ranks_in(tmp_path / "out")[0].info.libraries["rocm"] == "rocprofiler-sdk 0.6.0"


def test_the_users_own_tool_still_runs(whole, tmp_path):
    tool = build_library(tmp_path, "libother.so", "other_tool.c")
    assert record(tmp_path, whole, env={"ROCP_TOOL_LIBRARIES": tool}) == (1, [], "the other tool was configured\n\n")


def test_the_users_hsa_tool_still_runs(whole, tmp_path):
    kernels, (warning,), output = record(tmp_path, whole, env={"HSA_TOOLS_LIB": "libagent.so"})
    assert (kernels, output) == (1, "HSA loads its tools\n0\n")
    assert "libagent.so" in warning


def test_a_program_that_changes_the_variables(whole, without_sdk, tmp_path_factory):
    unset = [["unset", "ROCPROFILER_REGISTER_FORCE_LOAD"]]
    assert record(tmp_path_factory.mktemp("force"), without_sdk, first=unset)[0] == 0
    kernels, (warning,), _ = record(tmp_path_factory.mktemp("tools"), whole, first=[["unset", "ROCP_TOOL_LIBRARIES"]])
    assert kernels == 0
    assert "ROCP_TOOL_LIBRARIES" in warning


def test_a_child_without_the_preloaded_library_runs_on(without_sdk, tmp_path):
    assert record(tmp_path, "env", "-u", "LD_PRELOAD", without_sdk) == (0, [], "0\n")
