"""What only the name of a call or a kernel tells."""

import re
import zlib

_SETUP = re.compile(
    r"MPI_(Init|Init_thread|Finalize|Session_init|Session_finalize|Cart_create|Cart_sub|Graph_create"
    r"|(Comm_(accept|connect|create|disconnect|dup|free|idup|join|spawn|split)|Dist_graph_create|Intercomm_)\w*)"
)
_PROBES = ("MPI_Probe", "MPI_Iprobe", "MPI_Mprobe", "MPI_Improbe")
_UNFOLDED_POLLS = ("MPI_Request_get_status", "MPI_Win_test", "MPI_Parrived")
_POLLS = ("MPI_Test", "MPI_Iprobe", "MPI_Improbe", *_UNFOLDED_POLLS)
_DEVICE_POLLS = ("EventQuery", "StreamQuery")
_WORK = re.compile("Launch|Memcpy|Memset|Enqueue")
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


def is_start_up(call: str) -> bool:
    return operation(call) == "MPI_Init"


def is_poll(call: str) -> bool:
    return call.startswith(_POLLS) or call.endswith(_DEVICE_POLLS)


def is_unfolded_poll(call: str) -> bool:
    """Its row does not say whether it found anything."""
    return call in _UNFOLDED_POLLS


def launches_work(call: str) -> bool:
    """Of a device runtime's call."""
    return _WORK.search(call) is not None


def drains_device(call: str) -> bool:
    return call in ("cudaDeviceSynchronize", "cuCtxSynchronize", "hipDeviceSynchronize")


def device_operation(call: str) -> str:
    """The same for the spellings of one RCCL or NCCL collective."""
    return call.lower().removesuffix("config").replace("bcast", "broadcast")


def moves_no_data(call: str) -> bool:
    """Its `bytes`, if any, describe a transfer that another row accounts for."""
    return call in _PROBES or operation(call).endswith("_init")


def is_communication_kernel(kernel: str) -> bool:
    return kernel.removeprefix("void ").startswith(_COMMUNICATION_KERNELS)
