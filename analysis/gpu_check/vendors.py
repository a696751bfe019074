"""What differs between NVIDIA and AMD. It is used before hpcprof is installed, so it needs only Python itself."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

PROGRAMS = Path(__file__).resolve().parent / "programs"

_COUNT_CUDA_DEVICES = """
import ctypes
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
assert cuda.cuInit(0) == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value
"""


class Vendor(NamedTuple):
    maker: str  # as hpcprof's sensors name it
    api_table: str
    compiler: str
    flags: tuple[str, ...]
    home_variable: str
    default_home: str
    collectives: str
    collectives_header: str
    no_tracer: str  # in the probe's warning, where the library that it needs is missing
    profiler: tuple[str, ...]  # the vendor's own, tracing what hpcprof does by default; an output path comes next

    @property
    def home(self) -> Path:
        return Path(os.environ.get(self.home_variable) or self.default_home)

    def find_program(self, name: str) -> str | None:
        return shutil.which(name) or shutil.which(name, path=self.home / "bin")

    def collectives_flags(self) -> list[str] | None:
        """What builds against NCCL or RCCL; None where its header or library is missing."""
        name = self.collectives.lower()
        chosen = [os.environ.get(f"{self.collectives}_{suffix}") for suffix in ("HOME", "ROOT")]
        wheels = [Path(folder, "nvidia", name) for folder in sys.path]
        for root in map(Path, filter(None, [*chosen, self.home, "/usr", "/usr/local", *wheels])):
            libraries = [
                path for folder in ("lib*", "lib/*-linux-gnu") for path in root.glob(f"{folder}/lib{name}.so*")
            ]
            if libraries and (root / "include" / self.collectives_header).is_file():
                library = min(libraries).absolute()  # a wheel has no unversioned name
                search = ["-Xlinker", f"-rpath={library.parent}", f"-L{library.parent}"]
                return [f"-I{root.absolute()}/include", *search, f"-l:{library.name}"]
        return None


NVIDIA = Vendor(
    maker="nvidia",
    api_table="cuda_api",
    compiler="nvcc",
    flags=("-arch=native",),
    home_variable="CUDA_HOME",
    default_home="/usr/local/cuda",
    collectives="NCCL",
    collectives_header="nccl.h",
    no_tracer="no libcupti",
    profiler=("nsys", "profile", "--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none", "-o"),
)
AMD = Vendor(
    maker="amd",
    api_table="hip_api",
    compiler="hipcc",
    flags=(),
    home_variable="ROCM_PATH",
    default_home="/opt/rocm",
    collectives="RCCL",
    collectives_header="rccl/rccl.h",
    no_tracer="rocprofiler-sdk could not be loaded",
    profiler=("rocprofv3", "--hip-runtime-trace", "--kernel-trace", "--memory-copy-trace", "-d"),
)


def present() -> Vendor | None:
    """Whose GPU this process may use."""
    if subprocess.run([sys.executable, "-c", _COUNT_CUDA_DEVICES], capture_output=True, timeout=120).returncode == 0:
        return NVIDIA
    return AMD if os.access("/dev/kfd", os.R_OK | os.W_OK) else None
