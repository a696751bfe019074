"""What the two make targets run: `prepare [PYTHON_VERSION]` fetches wheels, and `check` installs from them alone."""

import ast
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from gpu_check import vendors

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "build/gpu-check"
WHEELS = FOLDER / "wheels"
NOT_ALL_RUN = 2

_GLIBC_TAGS = ("manylinux_2_28", "manylinux_2_27", "manylinux_2_17", "manylinux2014")


def requirements() -> list[str]:
    """For building and for running hpcprof. Python 3.10 has no TOML parser."""
    lists = re.findall(r"^(?:requires|dependencies) = (\[.*?\])$", (ROOT / "pyproject.toml").read_text(), re.M | re.S)
    return [name for names in lists for name in ast.literal_eval(names)]


def prepare(version: str) -> None:
    shutil.rmtree(WHEELS, ignore_errors=True)
    platforms = [f"--platform={tag}_{platform.machine()}" for tag in _GLIBC_TAGS]
    # pip decides what a package needs by the Python that runs it, whatever it is asked to fetch for.
    backports = ["exceptiongroup", "tomli", "typing-extensions"] if version == "3.10" else []
    target = ["--only-binary=:all:", f"--python-version={version}", *platforms]
    _pip("download", *target, f"--dest={WHEELS}", *requirements(), *backports)
    megabytes = sum(wheel.stat().st_size for wheel in WHEELS.iterdir()) / 2**20
    print(f"gpu-check: {WHEELS.relative_to(ROOT)} has {megabytes:.0f} MiB of wheels for Python {version}", flush=True)


def install(site: Path) -> dict[str, str]:
    """Returns the environment that uses it. It is no venv, which would hide this Python's wheels of NCCL and CUPTI."""
    shutil.rmtree(site, ignore_errors=True)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(site), str(ROOT / "analysis")])}
    # The probe looks for CUPTI's wheel beside hpcprof, which is not where this Python has it.
    wheels = [str(path.parent) for folder in sys.path for path in Path(folder).glob("nvidia/*/lib/libcupti.so.*")]
    environment["LD_LIBRARY_PATH"] = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *wheels]))
    offline = ["install", "--no-index", "--no-warn-conflicts", "--upgrade", f"--target={site}"]
    _pip(*offline, f"--find-links={WHEELS}", *requirements())
    _pip(*offline, "--no-build-isolation", "--no-deps", str(ROOT), environment=environment)
    return environment


def main(command: str, version: str = "{}.{}".format(*sys.version_info)) -> int:
    if command == "check" and not vendors.present():
        print("gpu-check: this node has no NVIDIA or AMD GPU that you may use, so nothing was checked")
        return NOT_ALL_RUN
    try:
        if command == "prepare" or not any(WHEELS.glob("*.whl")):
            prepare(version)
        if command == "prepare":
            return 0
        print("gpu-check: building hpcprof and running the checks takes a few minutes", file=sys.stderr)
        environment = install(FOLDER / "site")
    except subprocess.CalledProcessError:
        hint = f"make gpu-check-prepare NODE_PYTHON={version}"
        print(f"gpu-check: pip failed. If wheels are missing, run `{hint}` where there is a network", file=sys.stderr)
        return 1
    shutil.rmtree(FOLDER / "runs", ignore_errors=True)
    # Not from the root, where the sources would hide the installed package.
    return subprocess.run([sys.executable, "-m", "gpu_check.driver", "runs"], cwd=FOLDER, env=environment).returncode


def _pip(*arguments: str, environment: dict[str, str] | None = None) -> None:
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    subprocess.run(command, env={**(environment or os.environ), "PIP_ROOT_USER_ACTION": "ignore"}, check=True)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
