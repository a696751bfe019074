"""Builds the stand-ins for NVML and AMD SMI. Each function returns the variables that lead to one."""

import importlib.util
import re
import sysconfig
from pathlib import Path

from support.programs import ROOT, build, missing

DOUBLES = ROOT / "tests/doubles"


def nvml(folder, *flags):
    headers = list(Path(sysconfig.get_path("platlib")).glob("nvidia/*/include/nvml.h")) or missing("nvidia-nvml-dev")
    build(folder / "libnvidia-ml.so.1", DOUBLES / "nvml.c", f"-I{headers[0].parent}", "-shared", "-fPIC", *flags)
    return {"LD_LIBRARY_PATH": str(folder)}


def amd_smi(folder):
    """Laid out as ROCm is. The binding looks up every function when it loads, so the unused ones need a name too."""
    binding = Path((importlib.util.find_spec("amdsmi") or missing("amdsmi")).origin).parent
    names = set(re.findall(r"\['libamd_smi.so'\]\.(\w+)", (binding / "amdsmi_wrapper.py").read_text()))
    (folder / "unused.c").write_text("".join(f"__attribute__((weak)) int {name}() {{ return 2; }}\n" for name in names))
    (folder / "lib").mkdir(exist_ok=True)
    build(folder / "lib/libamd_smi.so", DOUBLES / "amd_smi.c", folder / "unused.c", "-shared", "-fPIC")
    (folder / "share/amd_smi").mkdir(parents=True)
    (folder / "share/amd_smi/amdsmi").symlink_to(binding)
    return {"ROCM_PATH": str(folder), "ROCM_HOME": str(folder)}
