"""MPI libraries and their ABI, told apart as src_cpp/probes/mpi/library.cpp does."""

import ctypes
import sys
from collections.abc import Iterator
from pathlib import Path

from hpcprof.doctor import libraries
from hpcprof.doctor.finding import Finding, State
from hpcprof.doctor.node import Node, TrialFailed

_PATTERNS = ("libmpi.so*", "libmpich.so*", "libmpi_abi.so*", "libmpi_cray.so*", "libmpi_gnu*.so*")
_LONGEST_VERSION = 8192


def examine(node: Node) -> Iterator[Finding]:
    folders = [*libraries.beside_program("mpicc"), *libraries.beside_program("mpiexec"), Path(sys.prefix, "lib")]
    paths = {path.resolve(): path for pattern in _PATTERNS for path in libraries.find(pattern, folders)}
    for path in paths.values():
        try:
            version, abi = node.ask(identify, path)
        except TrialFailed as error:
            yield Finding(State.WARNING, f"{path} cannot be tried: {error}", "Load its module, if you use it.")
            continue
        if abi:
            yield Finding(State.OK, f"{version}, {abi} ABI ({path})")
        else:
            advice = "Its calls pass unrecorded. Use Open MPI, an MPI derived from MPICH, or the standard ABI."
            yield Finding(State.PROBLEM, f"{version} has an ABI that hpcprof does not know ({path}).", advice)
    if not paths:
        yield Finding(State.ABSENT, "No library found. One that a program brings is still recorded.")


def identify(path: str) -> tuple[str, str]:
    """These two functions may be called before MPI_Init."""
    mpi = ctypes.CDLL(path)
    text, length = ctypes.create_string_buffer(_LONGEST_VERSION + 1), ctypes.c_int()
    if not hasattr(mpi, "PMPI_Get_library_version") or mpi.PMPI_Get_library_version(text, ctypes.byref(length)):
        return "A library without a profiling interface", ""
    line = " ".join(text.value.decode(errors="replace").partition("\n")[0].split())
    version = line.partition(",")[0].replace(" Version:", "")
    major, minor = ctypes.c_int(-1), ctypes.c_int(-1)
    if hasattr(mpi, "PMPI_Abi_get_version"):
        mpi.PMPI_Abi_get_version(ctypes.byref(major), ctypes.byref(minor))
    if major.value > 0:
        return version, "standard" if major.value == 1 else ""
    if hasattr(mpi, "ompi_mpi_comm_world"):
        return version, "Open MPI"
    is_mpich = any(maker in line for maker in ("MPICH", "MVAPICH", "Intel(R) MPI")) or hasattr(mpi, "MPIR_Dup_fn")
    return version, "MPICH" if is_mpich else ""
