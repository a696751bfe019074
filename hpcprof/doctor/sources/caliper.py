"""Caliper, whose regions can be recorded only from a shared library."""

import ctypes
import os
from collections.abc import Iterator
from pathlib import Path

from hpcprof.doctor import libraries
from hpcprof.doctor.finding import Finding, State
from hpcprof.doctor.node import Node, TrialFailed


def examine(node: Node) -> Iterator[Finding]:
    homes = [os.environ.get(name) for name in ("CALIPER_DIR", "CALIPER_ROOT")]
    folders = [folder for home in homes if home for folder in libraries.under(Path(home))]
    folders += libraries.beside_program("cali-query")
    shared = libraries.find("libcaliper.so*", folders)
    for path in shared:
        try:
            yield Finding(State.OK, f"{node.ask(version_of, path)} ({path})")
        except TrialFailed as error:
            yield Finding(State.WARNING, f"{path} cannot be tried: {error}", "Load its module, if you use it.")
    if shared:
        return
    if archives := [path for folder in folders for path in folder.glob("libcaliper.a")]:
        yield Finding(
            State.WARNING,
            f"Only a static library ({archives[0]}). Its regions are recorded only if it forwards them.",
            "Set CALI_CONFIG=nvtx or roctx, or build Caliper with BUILD_SHARED_LIBS=ON.",
        )
    else:
        yield Finding(State.ABSENT, "No library found. One that a program brings is still recorded.")


def version_of(path: str) -> str:
    function = ctypes.CDLL(path).cali_caliper_version
    function.restype = ctypes.c_char_p
    return os.fsdecode(function())
