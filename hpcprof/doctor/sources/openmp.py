"""The OpenMP runtimes, and what each answers to an OMPT tool."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from pathlib import Path

from hpcprof.doctor import libraries
from hpcprof.doctor.finding import Finding, State
from hpcprof.doctor.node import Node, TrialFailed
from hpcprof.doctor.sources.other_tools import other_tool_in

_TOOLS = "OMP_TOOL_LIBRARIES"
_MOST_RUNTIMES = 4


def examine(node: Node) -> Iterator[Finding]:
    folders = [*libraries.beside_program("clang"), *libraries.under(libraries.rocm_folders()[0].parent / "llvm")]
    found = [*libraries.find("libomp.so*", folders), *libraries.find("libiomp5.so", libraries.beside_program("icx"))]
    runtimes = list({path.resolve(): path for path in reversed(found)}.values())[::-1][:_MOST_RUNTIMES]
    gomp = [path for path in libraries.find("libgomp.so.1") if path.resolve() not in map(Path.resolve, runtimes)]
    if not runtimes and not gomp:
        yield Finding(State.ABSENT, "No runtime (libomp, libiomp5 or libgomp).")
        return
    if os.environ.get("OMP_TOOL", "").lower() == "disabled":
        yield Finding(State.PROBLEM, "OMP_TOOL switches OMPT off.", "unset OMP_TOOL")
    elif tool := other_tool_in(_TOOLS):
        yield Finding(State.PROBLEM, f"{_TOOLS} offers OMPT to {tool} first.", f"unset {_TOOLS}")
    else:
        yield from (_try(node, runtime) for runtime in runtimes)
    if gomp:
        runtime_path = next(iter(runtimes), "libomp.so.5, once LLVM's libomp is installed")
        advice = f"Run them on LLVM's runtime: LD_PRELOAD={runtime_path}"
        yield Finding(State.WARNING, "GCC's libgomp has no OMPT, so programs that use it show no regions.", advice)


def _try(node: Node, runtime: Path) -> Finding:
    try:
        with node.record(run_region, runtime, level=2) as (_, reader):
            version, warnings = reader.info.libraries.get("openmp"), reader.info.warnings
            if not version:
                return Finding(State.PROBLEM, " ".join(warnings) or f"{runtime} has no OMPT.")
            state = State.PROBLEM if not reader.row_count("openmp") else State.WARNING if warnings else State.OK
            return Finding(state, " ".join([f"{runtime} ({version}).", *warnings]))
    except TrialFailed as error:
        return Finding(State.PROBLEM, f"{runtime} could not be tried: {error}")


def run_region(path: str) -> None:
    """The probe mentions target regions only in a process that could offload."""
    runtime = ctypes.CDLL(path)
    for offload in sorted(Path(path).resolve().parent.glob("libomptarget.so*"))[:1]:
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(offload))
    body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
    runtime.GOMP_parallel(body, None, 2, 0)
