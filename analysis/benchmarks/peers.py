"""The three ways of running a program that the benchmarks of recording compare, under Open MPI."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

OUTPUT = "out"
PREFIXES = {
    "plain": [],
    "hpcprof": [str(Path(sys.executable).with_name("hpcprof")), "-o", OUTPUT],
    "EZTrace": ["eztrace", "-t", "openmpi"],
}


def open_mpi(program: str) -> str:
    return shutil.which(f"{program}.openmpi") or program


def require(*programs: str) -> None:
    for needed in (open_mpi("mpicc"), open_mpi("mpirun"), *programs):
        if not shutil.which(needed):
            raise SystemExit(f"{needed} is not installed")
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")


def build_loop(folder: str) -> Path:
    program = Path(folder, "mpi_loop")
    subprocess.run([open_mpi("mpicc"), "-O2", Path(__file__).with_name("mpi_loop.c"), "-o", program], check=True)
    return program


def command(tool: str, ranks: int, program: Sequence[object]) -> list[str]:
    return [open_mpi("mpirun"), "-n", str(ranks), *PREFIXES[tool], *map(str, program)]


def launch(tool: str, ranks: int, program: Sequence[object], folder: str) -> str:
    """Returns what the program printed."""
    words = command(tool, ranks, program)
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def bytes_in(folder: str) -> int:
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
