"""With hpcprof outside a container, the job runs as it would without, and the user is told what to type."""

import signal
from pathlib import Path

import pytest
from support import rocm
from support.images import in_container, make_image
from support.mpis import WHEEL
from support.programs import HPCPROF, build, need, run
from support.recorded import ranks_in

COMMANDS = [
    "apptainer exec --nv image.sif",
    "singularity run image.sif",
    "docker run --rm image",
    "nerdctl run image",
    "podman run --env-host image",
    "podman-hpc run image",
    "enroot start name",
    "sarus run image",
    "shifter --image=image",
    "ch-run image --",
    "srun --container-image=image",
    "srun --container /oci",
]
THROUGH_A_SCRIPT = ["sh", "-c", '"$@"; exit $?', "sh"]
BOTH_WAYS = pytest.mark.parametrize("wrapper", [[], THROUGH_A_SCRIPT], ids=["directly", "through a script"])
USERS_TOOLS = {"LD_PRELOAD": "libm.so.6", "ROCP_TOOL_LIBRARIES": "/mine.so", "NVTX_INJECTION64_PATH": "/mine.so"}


def stand_in(folder, name):
    """A runtime that shows the environment that it would pass on."""
    (folder / name).write_text("#!/bin/sh\nexec /usr/bin/env\n")
    (folder / name).chmod(0o755)
    return folder / name


def passed_on(output):
    """But for our options, which an hpcprof inside may use."""
    variables = dict(line.split("=", 1) for line in output.splitlines())
    assert not variables.get("HPCPROF_SOCKET")
    return {name: value for name, value in variables.items() if not name.startswith(("HPCPROF_", "PWD"))}


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return make_image(tmp_path_factory.mktemp("image"), [Path("/bin/sh"), Path("/usr/bin/env")])


@pytest.mark.parametrize("command", COMMANDS)
def test_each_runtime_is_known(tmp_path, command):
    name, *arguments = command.split()
    result = run("env", "-i", HPCPROF, "-o", tmp_path / "out", stand_in(tmp_path, name), *arguments, "app")
    assert passed_on(result.stdout) == {}
    assert result.stderr.count("\n") == 1
    assert f"`make bundle` builds: `{name} " in result.stderr and " /hpcprof/bin/hpcprof -o " in result.stderr


@BOTH_WAYS
@pytest.mark.parametrize("given", [{}, USERS_TOOLS], ids=["alone", "beside other tools"])
def test_the_container_gets_the_users_variables_and_none_of_ours(tmp_path, wrapper, given):
    settings = [f"{name}={value}" for name, value in given.items()]
    command = [*wrapper, stand_in(tmp_path, "docker"), "run", "image"]
    result = run("env", "-i", *settings, HPCPROF, "-o", tmp_path / "out", *command)
    assert {name: value.removesuffix(":") for name, value in passed_on(result.stdout).items()} == given
    assert result.stderr.count("runs unrecorded") == 1


@BOTH_WAYS
def test_a_real_container_without_our_files(image, tmp_path, wrapper):
    container = in_container(image, tmp_path / "inside")
    result = run(HPCPROF, "-o", tmp_path / "out", *wrapper, *container, "/bin/sh", "-c", "echo done; exit 7", status=7)
    assert result.stdout == "done\n"
    assert result.stderr.startswith("hpcprof: The program in bwrap's container") and result.stderr.count("\n") == 1
    (rank,) = ranks_in(tmp_path / "out")
    assert rank.info.exit_code == 7
    assert not wrapper or "Put it inside" in rank.info.warnings[0]


@BOTH_WAYS
def test_rocm_in_a_container_does_not_abort(tmp_path, wrapper):
    player = rocm.install(tmp_path / "rocm", 10000)
    script = rocm.Script()
    script.run_kernel()
    listed = run(HPCPROF, "-o", tmp_path / "asked", "printenv", "ROCP_TOOL_LIBRARIES").stdout.strip()
    container = [need("bwrap"), "--dev-bind", "/", "/", "--tmpfs", Path(listed).parent]
    container += ["--setenv", "ROCPROFILER_REGISTER_FORCE_LOAD", "1", player]
    run(*container, env={"ROCP_TOOL_LIBRARIES": listed}, input=str(script), status=128 + signal.SIGABRT)
    result = run(HPCPROF, "-o", tmp_path / "out", *wrapper, *container, input=str(script))
    assert "ld.so" not in result.stderr


@BOTH_WAYS
def test_a_sandbox_with_the_hosts_files_is_recorded(tmp_path, wrapper):
    program = WHEEL.build(tmp_path, "barriers.c")
    sandbox = [need("bwrap"), "--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "--tmpfs", "/mnt"]
    assert run(HPCPROF, "-o", tmp_path / "out", *wrapper, *sandbox, program).stderr == ""
    assert ranks_in(tmp_path / "out")[0].counts("mpi_api")["MPI_Barrier"] == 2


@pytest.mark.parametrize("option", ["--clearenv", "--unshare-net"])
def test_a_sandbox_that_cuts_the_probes_off_gets_the_advice(tmp_path, option):
    result = run(HPCPROF, "-o", tmp_path, need("bwrap"), "--dev-bind", "/", "/", option, "/bin/true")
    assert "Put it inside" in result.stderr


def test_a_static_runtime_is_known_and_only_one_rank_speaks(tmp_path):
    runtime = build(tmp_path / "shifter", "show_environment.c", "-static")
    result = run(*WHEEL.launch(3), HPCPROF, "-o", tmp_path / "out", runtime, "app")
    assert "libhpcprof" not in result.stdout and result.stdout.count("PMI_RANK=") == 3
    assert result.stderr.count("runs unrecorded") == 1


@pytest.mark.parametrize("arguments", [["images"], ["run", "image", "/hpcprof/bin/hpcprof", "app"]])
def test_no_advice_where_none_is_needed(tmp_path, arguments):
    command = [*THROUGH_A_SCRIPT, stand_in(tmp_path, "podman"), *arguments]
    result = run("env", "-i", HPCPROF, "-o", tmp_path / "out", *command)
    assert (passed_on(result.stdout), result.stderr) == ({}, "")


def test_a_runtimes_name_among_the_arguments_means_nothing(tmp_path):
    result = run(HPCPROF, "-o", tmp_path, "sh", "-c", "echo $LD_PRELOAD", "docker", "run")
    assert "libhpcprof.so" in result.stdout and result.stderr == ""
