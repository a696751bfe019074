"""Finding, building and running programs."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
APPS = ROOT / "tests/apps"
BIN = Path(sys.executable).parent
HPCPROF = BIN / "hpcprof"


def missing(what):
    """Skips the test. CI installs everything, so there it fails."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing")


def need(program):
    return shutil.which(program) or missing(program)


def nvtx_include():
    """The compiler's flag for NVIDIA's headers."""
    for header in Path(sysconfig.get_path("platlib")).glob("nvidia/*/include/nvtx3/nvToolsExt.h"):
        return f"-I{header.parents[1]}"
    return missing("nvidia-nvtx")


@contextlib.contextmanager
def started(*command, env=None, **options):
    """A process in a group of its own, all of which is gone afterwards."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    if Path.cwd() == ROOT:  # where `python -c` would import the sources, and not the package that is installed
        options.setdefault("cwd", ROOT / "tests")
    environment = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    arguments = [str(word) for word in command]
    with subprocess.Popen(
        arguments, env=environment, text=True, errors="replace", start_new_session=True, **options
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for pid in descendants(process.pid):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                process.kill()


def run(*command, status=0, timeout=120, input=None, **options):
    """Runs to the end, and checks the exit status unless that is None."""
    if input is not None:
        options["stdin"] = subprocess.PIPE
    with started(*command, **options) as process:
        stdout, stderr = process.communicate(input, timeout=timeout)
    assert status is None or process.returncode == status, f"exit status {process.returncode}\n{stdout}\n{stderr}"
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def descendants(pid):
    found = []
    for task in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, task.read_text().split()):
                found += [child, *descendants(child)]
    return found


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return result


def build(output, source, *flags, compiler="cc"):
    """Compiles one file of tests/apps."""
    run(need(str(compiler)), "-O1", "-g", APPS / source, "-o", output, *flags, cwd=output.parent)
    return output
