"""The launcher that started the doctor, and those on PATH."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hpcprof.doctor.finding import Finding, State
from hpcprof.doctor.node import Node, TrialFailed
from hpcprof.record.launchers import place_task

_PROGRAMS = ("srun", "mpiexec", "mpirun", "flux")


def examine(node: Node) -> Iterator[Finding]:
    place = place_task(os.environ)
    if place.launcher != "none":
        size = f" of {place.size}" if place.size else ""
        yield Finding(State.OK, f"Started by {place.launcher}, as rank {place.rank}{size}.")
        return
    programs = {Path(path).resolve(): path for name in reversed(_PROGRAMS) if (path := shutil.which(name))}
    for path in reversed(programs.values()):
        try:
            yield Finding(State.OK, f"{node.ask(version_of, path, str(node.limit_seconds / 2))} ({path})")
        except TrialFailed as error:
            yield Finding(State.WARNING, f"{path} gives no version: {error}", f"Try: {path} -n 1 hpcprof doctor")
    if not programs:
        yield Finding(State.ABSENT, f"None of {', '.join(_PROGRAMS)} is on PATH.")


def version_of(program: str, seconds: str) -> str:
    # Without a configuration file, srun looks for one on the network even to print its version.
    with tempfile.NamedTemporaryFile("w", buffering=1) as slurm:
        slurm.write("ClusterName=doctor\nSlurmctldHost=localhost\n")
        os.environ["SLURM_CONF"] = slurm.name
        result = subprocess.run([program, "--version"], capture_output=True, errors="replace", timeout=float(seconds))
    lines = result.stdout.splitlines()
    numbered = next((line for line in lines if re.search(r"\d\.\d", line)), None)
    if result.returncode or not numbered:
        raise ValueError("".join(result.stderr.splitlines()[-1:]) or "it printed none")
    return f"Hydra {numbered.split()[-1]}" if lines[0].startswith("HYDRA") else numbered
