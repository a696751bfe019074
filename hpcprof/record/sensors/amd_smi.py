"""AMD's sensors, through the binding that ROCm installs: the library's structures change from release to release."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hpcprof.record.sensors.library import NO_SENSOR, Reading

_LEAST_UNKNOWN = 0xFFFF  # the binding turns only some of the all-ones values into "N/A"


class AmdSmi:
    def __init__(self, smi: Any) -> None:
        self._smi = smi
        smi.amdsmi_init(smi.AmdSmiInitFlags.INIT_AMD_GPUS)

    def version(self) -> str:
        parts = self._smi.amdsmi_get_lib_version()
        return ".".join(str(parts[key]) for key in ("year", "major", "minor", "release") if key in parts)

    def open(self, bus_id: str) -> Any:
        return self._smi.amdsmi_get_processor_handle_from_bdf(bus_id)

    def read(self, handle: Any) -> Reading:
        smi = self._smi
        clock = self._optional(smi.amdsmi_get_clock_info, handle, smi.AmdSmiClkType.GFX) or {}
        power = self._optional(smi.amdsmi_get_power_info, handle) or {}
        # An MI300 has the current power and the hot spot, and older GPUs have the average and the edge.
        watts = _first_known(power.get("current_socket_power") or None, power.get("average_socket_power"))
        temperatures = [
            self._optional(smi.amdsmi_get_temp_metric, handle, place, smi.AmdSmiTemperatureMetric.CURRENT)
            for place in (smi.AmdSmiTemperatureType.HOTSPOT, smi.AmdSmiTemperatureType.EDGE)
        ]
        milliwatts = NO_SENSOR if watts == NO_SENSOR else 1000 * watts
        return Reading(_first_known(clock.get("clk")), milliwatts, _first_known(*temperatures))

    def _optional(self, query: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return query(*arguments)
        except self._smi.AmdSmiLibraryException as error:
            if error.get_error_code() != self._smi.amdsmi_wrapper.AMDSMI_STATUS_NOT_SUPPORTED:
                raise
            return None


def load() -> AmdSmi | None:
    shipped = Path(os.environ.get("ROCM_PATH") or "/opt/rocm", "share/amd_smi")
    if (shipped / "amdsmi").is_dir():
        sys.path.insert(0, str(shipped))
    elif not importlib.util.find_spec("amdsmi"):
        return None
    try:
        smi = importlib.import_module("amdsmi")
    except KeyError:  # how the binding fails where there is no library
        return None
    return AmdSmi(smi)


def _first_known(*values: object) -> int:
    return next((value for value in values if isinstance(value, int) and 0 <= value < _LEAST_UNKNOWN), NO_SENSOR)
