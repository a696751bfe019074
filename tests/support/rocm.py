"""Builds the stand-ins for ROCm, and writes the scripts that their runtime acts out."""

import contextlib
import struct

from support.programs import ROOT, build

DOUBLES = ROOT / "tests/doubles/rocm"
HSA, HSA_AMD, HIP, MARKER, RCCL, ROCDECODE = 1, 2, 5, 7, 14, 18
HOST, GPU = 100, 101  # agents; three more GPUs follow
ALLOCATE, FREE = 1, 3
INT64, FLOAT = 4, 7


def build_library(folder, name, source, *flags):
    return build(folder / name, DOUBLES / source, "-shared", "-fPIC", f"-Wl,-soname,{name}", *flags)


def install(folder, version, offload=False, also=()):
    """A ROCm in `folder`, without the SDK if `version` is None. Returns a program that acts out its standard input."""
    folder.mkdir(exist_ok=True)
    register = build_library(folder, "librocprofiler-register.so.0", "register.c", "-ldl")
    runtime = build_library(folder, "libamdhip64.so", "runtime.c", register, "-ldl", "-Wl,-rpath,$ORIGIN")
    if version:
        build_library(folder, "librocprofiler-sdk.so", "sdk.c", f"-DVERSION={version}", "-pthread", "-ldl")
    libraries = [runtime, *also]
    if offload:
        libraries += ["-Wl,--no-as-needed", build_library(folder, "libomptarget.so", "offload.c")]
    return build(folder / "player", DOUBLES / "player.c", *libraries, "-rdynamic", "-Wl,-rpath,$ORIGIN")


def words(layout, *values):
    """Arguments as they lie in memory."""
    packed = struct.pack(f"{layout}0Q", *values)
    return struct.unpack(f"{len(packed) // 8}Q", packed)


class Place(int):
    """An argument that points to this number."""


class Script:
    """Times are nanoseconds after the last `origin`."""

    def __init__(self, start=True):
        self.lines, self._work = [], 0
        if start:
            self.add("start")
            self.add("origin", 0)

    def __str__(self):
        return "".join(self.lines)

    def add(self, verb, *values):
        fields = [f'"{v}' if isinstance(v, str) else f"&{int(v)}" if isinstance(v, Place) else str(v) for v in values]
        self.lines.append("\t".join([verb, *fields]) + "\n")

    @contextlib.contextmanager
    def inside(self, kind, name, *arguments, result=0):
        self.add("enter", kind, name, *arguments)
        yield
        self.add("leave", result)

    def call(self, kind, name, *arguments, result=0):
        with self.inside(kind, name, *arguments, result=result):
            pass

    def dispatch(self, kernel, agent=GPU, queue=1, grid=(1, 1, 1), block=(1, 1, 1)):
        return self._issue("dispatch", kernel, agent, queue, *grid, *block)

    def copy(self, source, destination, size):
        return self._issue("copy", source, destination, size)

    def run_kernel(self, kernel=1, **options):
        with self.inside(HIP, "hipLaunchKernel"):
            work = self.dispatch(kernel, **options)
        self.add("stamp", 0)
        self.add("stamp", 1)
        self.add("complete_stamped", work)

    def join(self, comm, rank, size):
        self.call(RCCL, "ncclCommInitRank", Place(comm), *words("i128si", size, b"one id for all", rank))

    def _issue(self, *fields):
        self.add(*fields)
        self._work += 1
        return self._work - 1
