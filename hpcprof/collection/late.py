"""Runtimes that look for a tool only as they start, and have started already."""

import ctypes
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from hpcprof.collection import environment

_HSA_SYSTEM_INFO_VERSION_MAJOR = 0


def _loaded(pattern: str) -> Iterator[ctypes.CDLL]:
    """The libraries in this process whose file names match."""
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    for path in {line[line.index("/") :] for line in lines if "/" in line}:
        if re.match(pattern, path.rpartition("/")[2]):
            try:
                yield ctypes.CDLL(path, os.RTLD_NOLOAD | os.RTLD_LAZY)
            except OSError:
                continue


def _hsa_has_started() -> bool:
    """This query fails before hsa_init, and starts nothing."""
    answer = ctypes.c_uint16()
    return any(
        hasattr(library, "hsa_system_get_info")
        and library.hsa_system_get_info(_HSA_SYSTEM_INFO_VERSION_MAJOR, ctypes.byref(answer)) == 0
        for library in _loaded(r"lib(hsa-runtime64|amdhip64)")
    )


def _llvm_openmp_has_started() -> bool:
    """LLVM's and Intel's runtimes register themselves in one of these places, to detect a second copy."""
    name = f"__KMP_REGISTERED_LIB_{os.getpid()}_{os.getuid()}"
    registered = any(Path(folder, name).exists() for folder in ("/dev/shm", "/tmp"))
    return (registered or os.fsencode(name) in environment.read()) and any(_loaded(r"lib(omp|iomp5)\b"))


def _kokkos_has_started() -> bool:
    function = "_ZN6Kokkos14is_initializedEv"
    found = (library[function] for library in _loaded(r"lib\w*kokkoscore") if hasattr(library, function))
    return any(is_initialized() & 0xFF for is_initialized in found)  # a bool fills one byte


class _Runtime(NamedTuple):
    source: str
    categories: tuple[str, ...]
    has_started: Callable[[], bool]
    sentence: str


_RUNTIMES = (
    _Runtime(
        "rocm",
        ("kernel_dispatch", "memory_copy", "memory_allocation", "hip_api", "hsa_api", "rccl_api", "rocdecode_api"),
        _hsa_has_started,
        "AMD GPUs are not recorded: HIP had started outside a Collector.",
    ),
    _Runtime(
        "openmp",
        ("openmp",),
        _llvm_openmp_has_started,
        "OpenMP is not recorded: its runtime had started outside a Collector.",
    ),
    _Runtime(
        "kokkos",
        ("marker_api", "kernel_dispatch"),
        _kokkos_has_started,
        "Kokkos's labels are not recorded: it had been initialised outside a Collector.",
    ),
)


def started_runtimes(trace: str) -> dict[str, str]:
    """A sentence for each, by source. `trace` is the option."""
    return {
        runtime.source: runtime.sentence
        for runtime in _RUNTIMES
        if (not trace or set(trace.split(",")) & set(runtime.categories)) and runtime.has_started()
    }
