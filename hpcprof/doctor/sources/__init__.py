"""The table of sources. Each is a module whose `examine(node)` yields findings."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from hpcprof.doctor.finding import Finding, State
from hpcprof.doctor.node import Node
from hpcprof.errors import HpcprofError

SOURCES = {
    "hpcprof": "recording",
    "launcher": "launcher",
    "MPI": "mpi",
    "CUDA": "cuda",
    "ROCm": "rocm",
    "NCCL, RCCL": "collectives",
    "OpenCL": "opencl",
    "OpenMP": "openmp",
    "NVTX": "nvtx",
    "Caliper": "caliper",
    "Kokkos": "kokkos",
    "sensors": "sensors",
    "stacks": "stacks",
    "other tools": "other_tools",
}


def examine_all(node: Node) -> dict[str, list[Finding]]:
    examiners = [import_module(f"{__name__}.{module}").examine for module in SOURCES.values()]
    with ThreadPoolExecutor(len(SOURCES)) as pool:
        return dict(zip(SOURCES, pool.map(lambda examine: _examine(examine, node), examiners), strict=True))


def _examine(examine: Callable[[Node], Iterable[Finding]], node: Node) -> list[Finding]:
    try:
        return list(examine(node))
    except (HpcprofError, OSError) as error:
        return [Finding(State.PROBLEM, f"The check failed: {error}")]
