"""HIP and rocprofiler-sdk. The probe itself has the SDK loaded, so the answer is that of a real run."""

import ctypes
import os
from collections.abc import Iterator
from pathlib import Path

from hpcprof.doctor import libraries
from hpcprof.doctor.finding import Finding, State
from hpcprof.doctor.node import Node, TrialFailed

_NOT_RECORDED = "AMD GPUs are not recorded"


def examine(node: Node) -> Iterator[Finding]:
    folders = [*libraries.rocm_folders(), *libraries.beside_program("hipcc"), *libraries.in_wheels("torch/lib")]
    runtimes = libraries.find("libamdhip64.so*", folders)
    if not runtimes:
        yield Finding(State.ABSENT, "No HIP runtime (libamdhip64.so). If it is elsewhere, set ROCM_PATH.")
        return
    runtime = runtimes[0]
    try:
        version, gpus = node.ask(start_runtime, runtime)
    except TrialFailed as failure:
        advice = "That is without hpcprof. See whether rocminfo works."
        yield Finding(State.PROBLEM, f"{runtime} is broken: {failure}", advice)
        return
    if gpus:
        yield Finding(State.OK, f"HIP {version}, with {gpus} GPU{'s' * (gpus != 1)} ({runtime})")
        yield from _try_probe(node, runtime)
    elif Path("/dev/kfd").exists() and not os.access("/dev/kfd", os.R_OK | os.W_OK):
        yield Finding(State.WARNING, f"HIP {version}, but you may not use /dev/kfd.", "Ask to join its group.")
    else:
        advice = "If your jobs use AMD GPUs, run the doctor on their node: srun --gpus 1 hpcprof doctor"
        sdk = next(iter(libraries.find("librocprofiler-sdk.so*", [runtime.parent])), None)
        found = f"rocprofiler-sdk is {sdk.resolve()}." if sdk else "No rocprofiler-sdk either."
        yield Finding(State.ABSENT, f"HIP {version} ({runtime}), but no usable GPU. {found}", advice)


def _try_probe(node: Node, runtime: Path) -> Iterator[Finding]:
    try:
        with node.record(start_runtime, runtime) as (_, reader):
            sdk = reader.info.libraries.get("rocm")
            complaints = [text for text in reader.info.warnings if "rocprofiler-sdk" in text or _NOT_RECORDED in text]
    except TrialFailed as failure:
        advice = "See whether rocprofv3 works. The SDK must be of the same ROCm release as the runtime."
        yield Finding(State.PROBLEM, f"Starting HIP under hpcprof failed: {failure}", advice)
        return
    refusals = [text for text in complaints if _NOT_RECORDED in text]
    if sdk and not refusals:
        yield Finding(State.OK, sdk)
    elif not complaints:
        advice = "Use ROCm 6.3 or later, built with rocprofiler-register as AMD's own packages are."
        yield Finding(State.PROBLEM, "The runtime did not start rocprofiler-sdk.", advice)
    yield from (Finding(State.PROBLEM if text in refusals else State.WARNING, text) for text in complaints)


def start_runtime(path: str) -> tuple[str, int]:
    hip = ctypes.CDLL(path)
    version, count = ctypes.c_int(), ctypes.c_int()
    hip.hipRuntimeGetVersion(ctypes.byref(version))
    failed = hip.hipGetDeviceCount(ctypes.byref(count))
    return f"{version.value // 10**7}.{version.value // 10**5 % 100}", 0 if failed else count.value
