"""NVIDIA's sensors, through its own binding."""

from collections.abc import Callable
from typing import Any

import pynvml

from hpcprof.record.sensors.library import NO_SENSOR, Reading


class Nvml:
    def version(self) -> str:
        return str(pynvml.nvmlSystemGetNVMLVersion())

    def open(self, bus_id: str) -> Any:
        return pynvml.nvmlDeviceGetHandleByPciBusId(bus_id)

    def read(self, handle: Any) -> Reading:
        return Reading(
            _optional(pynvml.nvmlDeviceGetClockInfo, handle, pynvml.NVML_CLOCK_SM),
            _optional(pynvml.nvmlDeviceGetPowerUsage, handle),
            _optional(_temperature, handle),
        )


def load() -> Nvml | None:
    try:
        pynvml.nvmlInit()  # starts no GPU: each is started when its handle is asked for
    except pynvml.NVMLError_LibraryNotFound:
        return None
    return Nvml()


def _temperature(handle: Any) -> Any:
    try:
        return pynvml.nvmlDeviceGetTemperatureV(handle, pynvml.NVML_TEMPERATURE_GPU)
    except pynvml.NVMLError_FunctionNotFound:  # an older driver
        return pynvml.nvmlDeviceGetTemperature(handle, pynvml.NVML_TEMPERATURE_GPU)


def _optional(query: Callable[..., Any], *arguments: Any) -> int:
    try:
        return int(query(*arguments))
    except (pynvml.NVMLError_NotSupported, pynvml.NVMLError_NoPermission):  # the second: a MIG instance's user
        return NO_SENSOR
