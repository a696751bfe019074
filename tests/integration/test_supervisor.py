"""The application and its launcher must not be able to tell that hpcprof is between them."""

import os
import signal
import sys

import pytest
from support.mpis import WHEEL
from support.programs import HPCPROF, run
from support.recorded import ranks_in

BOTH_WAYS = pytest.mark.parametrize("hpcprof", [[HPCPROF], [sys.executable, "-m", "hpcprof"]], ids=["native", "module"])


@BOTH_WAYS
def test_arguments_streams_and_status_pass_through(tmp_path, hpcprof):
    script = 'cat; printf "[%s]" "$@"; echo problem >&2; exit 7'
    result = run(*hpcprof, "-o", tmp_path, "sh", "-c", script, "sh", "a b", "", "-o", "--help", input="in ", status=7)
    assert (result.stdout, result.stderr) == ("in [a b][][-o][--help]", "problem\n")
    (rank,) = ranks_in(tmp_path)
    assert (rank.info.rank, rank.info.end_state, rank.info.exit_code) == (0, "exited", 7)
    assert rank.info.command[-4:] == ["a b", "", "-o", "--help"]


@BOTH_WAYS
def test_the_environment_gains_only_our_variables(tmp_path, hpcprof):
    output = run("env", "-i", "A=b c", "LD_PRELOAD=libm.so.6", *hpcprof, "-o", tmp_path, "/usr/bin/env").stdout
    variables = dict(line.split("=", 1) for line in output.splitlines())
    assert variables.pop("LD_PRELOAD").startswith("libm.so.6:")
    assert variables.pop("ROCP_TOOL_LIBRARIES").endswith("/libhpcprof-rocm.so")
    assert variables.pop("OMP_TOOL_LIBRARIES").endswith("/libhpcprof.so")
    assert variables.pop("ROCPROFILER_REGISTER_FORCE_LOAD") == "0"
    foreign = {name: value for name, value in variables.items() if "HPCPROF" not in name and "INJECTION" not in name}
    assert foreign == {"A": "b c"}


@BOTH_WAYS
def test_signal_dispositions_and_descriptors_are_inherited(tmp_path, hpcprof):
    def inherited(*prefix):
        setup = 'trap "" HUP CHLD; exec 7</dev/null 0<&-; exec "$@"'
        signals = run("bash", "-c", setup, "-", *prefix, "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").stdout
        return signals, run("bash", "-c", setup, "-", *prefix, "ls", "/proc/self/fd").stdout

    assert inherited(*hpcprof, "-o", tmp_path) == inherited()


def test_the_signal_mask_cpu_binding_and_limits_are_inherited(tmp_path):
    cpu = max(os.sched_getaffinity(0))
    setup = ["env", "--block-signal=USR1,TSTP", "--ignore-signal=INT", "taskset", "-c", cpu, "prlimit", "--core=7:9"]
    show = ["grep", "-hE", "^(Sig(Blk|Ign)|Cpus_allowed|Umask|Max )", "/proc/self/status", "/proc/self/limits"]
    assert run(*setup, HPCPROF, "-o", tmp_path, *show).stdout == run(*setup, *show).stdout
    assert ranks_in(tmp_path)[0].info.cpus == str(cpu)


@pytest.mark.parametrize("ending", ["exit 7", "kill -USR2 $$"])
def test_the_launcher_sees_the_same_ending(tmp_path, ending):
    def status(*prefix):
        return run(*WHEEL.launch(1), *prefix, "sh", "-c", ending, status=None).returncode

    assert status(HPCPROF, "-o", tmp_path) == status() != 0


def test_the_jobs_python_settings_do_not_reach_the_recorder(tmp_path):
    (tmp_path / "h5py.py").write_text("raise SystemExit(1)")
    hostile = {"PYTHONPATH": tmp_path, "PYTHONHOME": "/nowhere", "HDF5_DRIVER": "core", "HDF5_USE_FILE_LOCKING": "TRUE"}
    assert run(HPCPROF, "-o", "out", "true", env=hostile, cwd=tmp_path).stderr == ""
    assert ranks_in(tmp_path / "out")[0].info.exit_code == 0


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL, signal.SIGTERM])
def test_a_death_by_signal_looks_like_one(tmp_path, number):
    run(HPCPROF, "-o", tmp_path, "sh", "-c", f"ulimit -c 0; kill -{number} $$", status=-number)
    (rank,) = ranks_in(tmp_path)
    assert (rank.info.end_state, rank.info.exit_code) == ("signaled", 128 + number)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["no-such-program"], 127, "no-such-program: command not found"),
        (["./no-such-program"], 127, "./no-such-program: No such file or directory"),
        (["/etc/passwd"], 126, "/etc/passwd: Permission denied"),
        (["--bogus", "true"], 2, "unknown option --bogus"),
        (["--clock=sundial", "true"], 2, "--clock needs samples, events or wall, not 'sundial'"),
        (["--ring-size", "big", "true"], 2, "--ring-size needs a size"),
        (["-o"], 2, "-o needs a value"),
        (["run", "--"], 2, "no program to record"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, arguments, status, message):
    result = run(HPCPROF, *arguments, status=status, cwd=tmp_path)
    assert result.stderr.startswith(f"hpcprof: {message}")
    assert result.stderr.count("\n") == 1
    assert list(tmp_path.iterdir()) == []


def test_options_may_come_from_variables(tmp_path):
    run(HPCPROF, "run", "--", "true", env={"HPCPROF_OUTPUT": tmp_path / "by-variable"})
    run(HPCPROF, f"--output={tmp_path / 'by-flag'}", "true", env={"HPCPROF_OUTPUT": tmp_path / "overruled"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["by-flag", "by-variable"]
    assert "HPCPROF_TIMER needs auto" in run(HPCPROF, "true", env={"HPCPROF_TIMER": "x"}, status=2).stderr


def test_the_default_folder_is_named(tmp_path):
    result = run(HPCPROF, "true", cwd=tmp_path)
    (folder,) = tmp_path.iterdir()
    assert result.stderr == f"hpcprof: for the report, run: hpcprof merge {folder.name}\n"


@BOTH_WAYS
def test_help(hpcprof):
    assert "merge" in run(*hpcprof, "--help").stdout
    assert "HPCPROF_RING_SIZE" in run(*hpcprof, "-o", "x", "--help").stdout
    assert run(*hpcprof, "--version").stdout.startswith("hpcprof 0.")
    assert "usage" in run(*hpcprof, status=2).stderr


def test_the_job_goes_on_where_nothing_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    result = run(HPCPROF, "-o", tmp_path / "file/out", "echo", "done")
    assert result.stdout == "done\n"
    assert "the job goes on" in result.stderr and "Not a directory" in result.stderr
    assert result.stderr.count("\n") == 1
