"""NCCL and RCCL."""

import ctypes
import os
from collections.abc import Iterator
from pathlib import Path

from hpcprof.doctor import libraries
from hpcprof.doctor.finding import Finding, State
from hpcprof.doctor.node import Node, TrialFailed


def examine(node: Node) -> Iterator[Finding]:
    homes = [os.environ.get(name) for name in ("NCCL_HOME", "NCCL_ROOT", "RCCL_HOME", "RCCL_ROOT")]
    folders = [folder for home in homes if home for folder in libraries.under(Path(home))]
    folders += [*libraries.rocm_folders(), *libraries.in_wheels("nvidia/nccl/lib", "torch/lib")]
    found = [(name, path) for name in ("NCCL", "RCCL") for path in libraries.find(f"lib{name.lower()}.so*", folders)]
    for name, path in found:
        try:
            yield Finding(State.OK, f"{name} {node.ask(version_of, path)} ({path})")
        except TrialFailed as error:
            yield Finding(State.WARNING, f"{path} cannot be tried: {error}", "Load its module, if you use it.")
    if not found:
        yield Finding(State.ABSENT, "No library found. One that a program brings is still recorded.")


def version_of(path: str) -> str:
    code = ctypes.c_int()
    if status := ctypes.CDLL(path).ncclGetVersion(ctypes.byref(code)):
        raise ValueError(f"ncclGetVersion returned {status}")
    major, rest = divmod(code.value, 1000 if code.value < 10000 else 10000)  # two digits for the minor since 2.9
    return f"{major}.{rest // 100}.{rest % 100}"
