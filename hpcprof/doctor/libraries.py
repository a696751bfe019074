"""Finds libraries without loading them, and names the places to look."""

import contextlib
import fnmatch
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path


def find(pattern: str, folders: Iterable[Path] = ()) -> list[Path]:
    """Each library once, in the loader's order and then that of `folders`. `pattern` is a shell's, for the name."""
    listed = [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    cached = [path for path in _loader_cache() if fnmatch.fnmatch(path.name, pattern)]
    found: dict[Path, Path] = {}
    for path in (*_inside(listed, pattern), *cached, *_inside(folders, pattern)):
        with contextlib.suppress(OSError):
            if _architecture(path) == _architecture(Path("/proc/self/exe")):
                found.setdefault(path.resolve(), path.absolute())
    return list(found.values())


def beside_program(name: str) -> list[Path]:
    """The folders of libraries in the installation that has this program."""
    program = shutil.which(name)
    return under(Path(program).resolve().parents[1]) if program else []


def under(root: Path) -> list[Path]:
    return [root / "lib", root / "lib64"]


def in_wheels(*folders: str) -> list[Path]:
    return [Path(packages, folder) for packages in sys.path if packages for folder in folders]


def rocm_folders() -> list[Path]:
    return under(Path(os.environ.get("ROCM_PATH") or "/opt/rocm"))


def _inside(folders: Iterable[Path], pattern: str) -> list[Path]:
    paths = []
    for folder in folders:
        with contextlib.suppress(OSError):
            paths += sorted(folder.glob(pattern))
    return paths


def _architecture(path: Path) -> bytes:
    with path.open("rb") as file:
        header = file.read(20)
    return header[:6] + header[18:]  # of an ELF file: its magic number, class, byte order and machine


@cache
def _loader_cache() -> list[Path]:
    try:
        command = [shutil.which("ldconfig") or "/sbin/ldconfig", "-p"]
        listing = os.fsdecode(subprocess.run(command, capture_output=True, timeout=30).stdout)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [Path(line.partition(" => ")[2]) for line in listing.splitlines() if " => " in line]
