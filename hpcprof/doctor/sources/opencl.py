"""OpenCL's loader and its platforms."""

import ctypes
from collections.abc import Iterator

from hpcprof.doctor import libraries
from hpcprof.doctor.finding import Finding, State
from hpcprof.doctor.node import Node, TrialFailed

_PLATFORM_VERSION, _PLATFORM_NAME = 0x0901, 0x0902
_MOST_PLATFORMS = 32
_NEWEST_NEEDED = "clSetMemObjectDestructorCallback"  # of OpenCL 1.1


def examine(node: Node) -> Iterator[Finding]:
    loaders = libraries.find("libOpenCL.so.1") or libraries.find("libOpenCL-*", libraries.in_wheels("pyopencl.libs"))
    if not loaders:
        yield Finding(State.ABSENT, "No loader (libOpenCL.so.1).")
        return
    try:
        recent, platforms = node.ask(list_platforms, loaders[0])
    except TrialFailed as error:
        advice = "That is without hpcprof. See whether clinfo works, and what /etc/OpenCL/vendors lists."
        yield Finding(State.PROBLEM, f"{loaders[0]} or one of its platforms is broken: {error}", advice)
        return
    if not recent:
        yield Finding(State.PROBLEM, f"{loaders[0]} is older than OpenCL 1.1.", "Install a newer ICD loader.")
    elif not platforms:
        yield Finding(State.ABSENT, f"A loader ({loaders[0]}), but no platform.")
    else:
        yield from (Finding(State.OK, platform) for platform in platforms)


def list_platforms(path: str) -> tuple[bool, list[str]]:
    opencl = ctypes.CDLL(path)
    platforms, count = (ctypes.c_void_p * _MOST_PLATFORMS)(), ctypes.c_uint()
    opencl.clGetPlatformIDs(_MOST_PLATFORMS, platforms, ctypes.byref(count))

    def query(platform: int | None, what: int) -> str:
        text = ctypes.create_string_buffer(1024)
        opencl.clGetPlatformInfo(ctypes.c_void_p(platform), what, ctypes.c_size_t(len(text) - 1), text, None)
        return text.value.decode(errors="replace")

    # After "OpenCL 3.0", a version goes on as its maker likes.
    return hasattr(opencl, _NEWEST_NEEDED), [
        f"{query(platform, _PLATFORM_NAME)}, {' '.join(query(platform, _PLATFORM_VERSION).split()[:4])}"
        for platform in platforms[: count.value]
    ]
