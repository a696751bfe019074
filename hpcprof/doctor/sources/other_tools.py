"""Variables through which another tool takes what hpcprof needs, or changes what it would measure."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from hpcprof.doctor.finding import Finding, State
from hpcprof.doctor.node import Node

# Those that load a tool.
_TOOLS = {
    "CUDA_INJECTION64_PATH": "CUDA has room for one tool, so hpcprof records none of it",
    "ROCP_TOOL_LIBRARIES": "it runs beside hpcprof, and its cost is in the times",
    "HSA_TOOLS_LIB": "it runs beside rocprofiler-sdk, and if it is a profiler either may miss GPU work",
    "LD_PRELOAD": "it stays loaded, and if it is a profiler its cost is in the times",
}
# Those that change behaviour unless they are 0.
_SWITCHES = {
    "CUDA_LAUNCH_BLOCKING": "every launch waits for its kernel",
    "HIP_LAUNCH_BLOCKING": "every launch waits for its kernel",
    "AMD_SERIALIZE_KERNEL": "kernels run one at a time",
    "AMD_SERIALIZE_COPY": "copies run one at a time",
    "NCCL_NVTX_DISABLE": "a statically linked NCCL is not recorded",
}


def examine(node: Node) -> Iterator[Finding]:
    found = [
        (name, f"{name} loads {tool}: {effect}.") for name, effect in _TOOLS.items() if (tool := other_tool_in(name))
    ]
    for name, effect in _SWITCHES.items():
        if os.environ.get(name, "") not in ("", "0"):
            found.append((name, f"{name} is set: {effect}."))
    for name, sentence in found:
        yield Finding(State.WARNING, sentence, f"Unless you mean that: unset {name}")
    if not found:
        yield Finding(State.OK, "None is in the way.")


def other_tool_in(variable: str) -> str:
    entries = re.split(r"[: ]" if variable == "LD_PRELOAD" else ":", os.environ.get(variable, ""))
    return ", ".join(entry for entry in entries if entry and not Path(entry).name.startswith("libhpcprof"))
