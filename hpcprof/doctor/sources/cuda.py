"""NVIDIA's driver and CUPTI. The probe itself looks for CUPTI and starts it, so the answer is that of a real run."""

import contextlib
import ctypes
import re
from collections.abc import Iterator

from hpcprof.doctor import libraries
from hpcprof.doctor.finding import Finding, State
from hpcprof.doctor.node import Node, TrialFailed

_DRIVER = "libcuda.so.1"
_CHOOSE_CUPTI = "HPCPROF_CUPTI can name a libcupti. The CUDA toolkit has one, and so has the wheel nvidia-cuda-cupti."


def examine(node: Node) -> Iterator[Finding]:
    if not libraries.find(_DRIVER):
        yield _without_gpu(node, f"No driver ({_DRIVER}).")
        return
    try:
        version, error, gpus = node.ask(start_driver)
    except TrialFailed as failure:
        advice = "That is without hpcprof. See whether nvidia-smi works."
        yield Finding(State.PROBLEM, f"The driver is broken: {failure}", advice)
        return
    if error:
        yield _without_gpu(node, f"A driver for CUDA {version}, but no usable GPU ({error}).")
    else:
        yield Finding(State.OK, f"A driver for CUDA {version}, with {gpus} GPU{'s' * (gpus != 1)}.")
        yield _try_probe(node)


def _without_gpu(node: Node, reason: str) -> Finding:
    """A login node often has the toolkit, so its CUPTI is worth naming."""
    cupti = None
    with contextlib.suppress(TrialFailed), node.record(start_probe) as (_, reader):
        cupti = reader.info.libraries.get("cuda")
    if not cupti:
        return Finding(State.ABSENT, f"{reason} No CUPTI either.")
    advice = "If your jobs use NVIDIA GPUs, run the doctor on their node: srun --gpus 1 hpcprof doctor"
    return Finding(State.ABSENT, f"{reason} Found {re.sub(r', driver for CUDA [0-9.]+', '', cupti)}.", advice)


def _try_probe(node: Node) -> Finding:
    try:
        with node.record(start_driver) as (_, reader):
            cupti = reader.info.libraries.get("cuda")
            complaints = " ".join(sentence for sentence in reader.info.warnings if sentence.startswith("CUDA"))
    except TrialFailed as failure:
        return Finding(State.PROBLEM, f"Starting CUDA under hpcprof failed: {failure}", _CHOOSE_CUPTI)
    if complaints:
        return Finding(State.PROBLEM, complaints, "" if "another tool" in complaints else _CHOOSE_CUPTI)
    if not cupti:
        advice = "A wrapper of the driver, or a container, may drop CUDA_INJECTION64_PATH."
        return Finding(State.PROBLEM, "The driver did not load hpcprof's probe.", advice)
    return Finding(State.OK, cupti)


def start_probe() -> None:
    """As the driver would."""
    ctypes.CDLL(None).InitializeInjection()


def start_driver() -> tuple[str, str, int]:
    """Makes no context, so no GPU is put to work."""
    cuda = ctypes.CDLL(_DRIVER)
    version, count = ctypes.c_int(), ctypes.c_int()
    cuda.cuDriverGetVersion(ctypes.byref(version))
    status = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
    name = ctypes.c_char_p(f"error {status}".encode())
    if status and hasattr(cuda, "cuGetErrorName"):
        cuda.cuGetErrorName(status, ctypes.byref(name))
    error = (name.value or b"an unknown error").decode() if status else ""
    return f"{version.value // 1000}.{version.value % 1000 // 10}", error, count.value
