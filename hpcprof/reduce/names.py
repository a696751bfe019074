"""What only the name of a call or a kernel tells."""

import re
import zlib

_SETUP = re.compile(
    r"MPI_(Init|Init_thread|Finalize|Session_init|Session_finalize|Cart_create|Cart_sub|Graph_create"
    r"|(Comm_(accept|connect|create|disconnect|dup|free|idup|join|spawn|split)|Dist_graph_create|Intercomm_)\w*)"
)
_PROBES = ("MPI_Probe", "MPI_Iprobe", "MPI_Mprobe", "MPI_Improbe")
_COMMUNICATION_KERNELS = ("ncclDevKernel", "ncclKernel", "ncclSymk", "rccl", "msccl")


def operation(call: str) -> str:
    """The same for calls that meet in one collective although their names differ."""
    return call.removesuffix("_thread")


def operation_id(call: str) -> int:
    """Stands for `operation(call)` in exchanged rows: each file numbers its names in its own way."""
    return zlib.crc32(operation(call).encode(errors="replace"))


def is_setup(call: str) -> bool:
    """Starts or ends MPI, or makes or frees a communicator."""
    return _SETUP.fullmatch(call) is not None


def moves_no_data(call: str) -> bool:
    """Its `bytes`, if any, describe a transfer that another row accounts for."""
    return call in _PROBES or operation(call).endswith("_init")


def is_communication_kernel(kernel: str) -> bool:
    return kernel.removeprefix("void ").startswith(_COMMUNICATION_KERNELS)
