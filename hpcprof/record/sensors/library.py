"""What a maker's sensor library provides, and the table of makers."""

import importlib
from typing import Any, NamedTuple, Protocol

NO_SENSOR = -1


class Reading(NamedTuple):
    clock_mhz: int
    power_mw: int
    temperature_c: int


class Library(Protocol):
    """Each call may raise, crash or hang."""

    def version(self) -> str: ...
    def open(self, bus_id: str) -> Any: ...
    def read(self, handle: Any) -> Reading: ...


class Maker(NamedTuple):
    title: str
    module: str  # its `load()` returns a Library, or None where none is installed
    pci_vendor: str
    apis: tuple[str, ...]  # in the table `devices`, those that only this maker's GPUs have

    def load(self) -> Library | None:
        library: Library | None = importlib.import_module(f"{__package__}.{self.module}").load()
        return library


MAKERS = {
    "nvidia": Maker("NVML", "nvml", "0x10de", ("cuda",)),
    "amd": Maker("AMD SMI", "amd_smi", "0x1002", ("hip", "hsa", "rocm")),
}
