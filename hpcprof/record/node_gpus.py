"""The node's GPUs, from what the kernel already knows: no driver library is loaded and no GPU is woken."""

import contextlib
from pathlib import Path

_DRIVERS = ("nvidia", "amdgpu")  # their folders list a few devices, where the bus has hundreds
_FILES = ("vendor", "device", "numa_node", "local_cpulist")


def node_gpus(sysfs: Path = Path("/sys")) -> list[dict[str, str]]:
    """As RankInfo holds them. What cannot be read is left out."""
    gpus = []
    for driver in _DRIVERS:
        with contextlib.suppress(OSError):
            for folder in sorted((sysfs / "bus/pci/drivers" / driver).glob("*:*:*.*")):
                with contextlib.suppress(OSError, ValueError):
                    vendor, device, numa_node, cpus = ((folder / name).read_text().strip() for name in _FILES)
                    model = f"{vendor}:{device}"
                    gpus.append({"bus_id": folder.name, "model": model, "numa_node": numa_node, "cpus": cpus})
    return gpus
