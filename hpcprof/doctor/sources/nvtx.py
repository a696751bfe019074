"""NVTX is compiled into each program that uses it, so all that can go wrong is its variable."""

from collections.abc import Iterator

from hpcprof.doctor.finding import Finding, State
from hpcprof.doctor.node import Node
from hpcprof.doctor.sources.other_tools import other_tool_in

_VARIABLE = "NVTX_INJECTION64_PATH"


def examine(node: Node) -> Iterator[Finding]:
    if tool := other_tool_in(_VARIABLE):
        yield Finding(State.PROBLEM, f"{_VARIABLE} gives the markers to {tool}.", f"unset {_VARIABLE}")
    else:
        yield Finding(State.OK, "Markers need no library and no GPU.")
