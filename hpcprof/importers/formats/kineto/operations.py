"""What PyTorch's names for collectives and for data types mean."""

import re
from functools import lru_cache

from hpcprof.store.schema import Role

UNKNOWN = ("ncclUnknown", Role.LOOSE)

# By how the name begins, so the order matters. A kernel that sends and receives may be any of several operations.
_OPERATIONS = {
    "allreduce": ("ncclAllReduce", Role.ALL_TO_ALL),
    "barrier": ("ncclAllReduce", Role.ALL_TO_ALL),
    "allgather": ("ncclAllGather", Role.ALL_TO_ALL),
    "reducescatter": ("ncclReduceScatter", Role.ALL_TO_ALL),
    "alltoall": ("ncclAlltoAll", Role.LOOSE),  # its parts may be empty
    "broadcast": ("ncclBroadcast", Role.FROM_ROOT),
    "scatter": ("ncclScatter", Role.FROM_ROOT),
    "reduce": ("ncclReduce", Role.TO_ROOT),
    "gather": ("ncclGather", Role.TO_ROOT),
    "sendrecv": UNKNOWN,
    "send": ("ncclSend", Role.SEND),
    "recv": ("ncclRecv", Role.RECEIVE),
}
_TYPES = {
    ("float",): ("float32", 4),
    ("double",): ("float64", 8),
    ("half",): ("float16", 2),
    ("bfloat16",): ("bfloat16", 2),
    ("long", "long int"): ("int64", 8),
    ("int",): ("int32", 4),
    ("short", "short int"): ("int16", 2),
    ("char", "signed char"): ("int8", 1),
    ("byte", "bool", "unsigned char"): ("uint8", 1),
    ("complexfloat",): ("complex64", 8),
    ("complexdouble",): ("complex128", 16),
}
_BY_SPELLING = {spelling: meaning for spellings, meaning in _TYPES.items() for spelling in spellings}


@lru_cache(1024)
def operation(name: str) -> tuple[str, Role]:
    """Of "_allgather_base", "nccl:all_gather" or "ncclKernel_AllGather_RING_LL_Sum_int8_t"."""
    word = re.sub(r"^(void )?(nccl:|[nr]ccl(Dev|Symk?)*Kernel)|[_ ]", "", name).lower()
    return next((meaning for start, meaning in _OPERATIONS.items() if word.startswith(start)), UNKNOWN)


def data_type(name: str) -> tuple[str, int]:
    """With its size, which is 0 if it is not known."""
    name = name.removeprefix("c10::").lower()
    return _BY_SPELLING.get(name, (name, int(name.startswith("float8"))))
