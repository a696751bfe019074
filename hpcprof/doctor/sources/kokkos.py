"""Kokkos is built into each program that uses it, so all that the node can do is give it another tool."""

from collections.abc import Iterator

from hpcprof.doctor.finding import Finding, State
from hpcprof.doctor.node import Node
from hpcprof.doctor.sources.other_tools import other_tool_in


def examine(node: Node) -> Iterator[Finding]:
    tools = {name: tool for name in ("KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY") if (tool := other_tool_in(name))}
    for name, tool in tools.items():
        effect = "it runs beside hpcprof, and may have Kokkos wait for the device around every kernel"
        yield Finding(State.WARNING, f"{name} loads {tool}: {effect}.", f"Unless you mean that: unset {name}")
    if not tools:
        yield Finding(State.OK, "Labels are recorded if Kokkos was built with Kokkos_ENABLE_LIBDL, its default.")
