"""What the name of a GPU runtime's function tells, by the rules of our own probes."""

import re
from functools import lru_cache

# A CUDA copy between devices, or within one, returns at once even in its synchronous form.
_WAITS = re.compile(
    r".*Synchronize|(?!.*Async)(hip(Drv)?Memcpy|hip(Host)?Free|cu(da)?Memcpy(?!.*(Peer|[DA]to[DA])))"
    r"|hsa_(amd_)?signal_(group_)?wait|hsa_memory_copy|hsa_amd_memory_fill|rocDecGetVideoFrame$"
)


@lru_cache(4096)
def waits(function: str) -> bool:
    """Whether it blocks until device work is done."""
    return _WAITS.match(function) is not None
