"""The recorder's end. A child process calls the libraries, and nothing here waits for it."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from hpcprof import child
from hpcprof.record.sensors.library import MAKERS

_PATIENCE_SECONDS = 30.0  # a driver that is not kept loaded takes seconds to start
_LONGEST_COUNTED_PAUSE = 2.0  # a job that was suspended has not hung
_PIPE_BYTES = 65536


class DeviceSample(NamedTuple):
    time: int
    bus_id: str
    clock_mhz: int
    power_mw: int
    temperature_c: int


def maker_of(bus_id: str, api: str) -> str | None:
    """The key in MAKERS. The kernel knows a device's vendor without waking it."""
    for name, maker in MAKERS.items():
        if api.lower() in maker.apis:
            return name
    with contextlib.suppress(OSError, ValueError):
        vendor = Path("/sys/bus/pci/devices", bus_id, "vendor").read_text().strip()
        return next((name for name, maker in MAKERS.items() if maker.pci_vendor == vendor), None)
    return None


class SensorMonitor:
    def __init__(self, patience_seconds: float = _PATIENCE_SECONDS) -> None:
        self.cpu_ns = 0
        self.failures: dict[str, str] = {}  # the first for each bus id
        self._patience = patience_seconds
        self._poller: subprocess.Popen[bytes] | None = None
        self._wanted: dict[str, str] = {}
        self._stopped_because = ""
        self._unsent = self._unread = b""
        self._silence = 0.0
        self._last_look = 0.0

    def poll(self, gpus: Mapping[str, str]) -> list[DeviceSample]:
        """The samples since the last call. `gpus` has the maker of each bus id to read from now on."""
        samples = []
        if (gpus or self._poller) and not self._stopped_because:
            try:
                samples = self._exchange(self._poller or self._start(), gpus)
            except (OSError, ValueError) as error:
                self._give_up(f"the process that reads them failed ({error})")
        if self._stopped_because:
            self.failures = {**dict.fromkeys(gpus, self._stopped_because), **self.failures}
        return samples

    def stop(self) -> None:
        """Does not wait: a process that is stuck inside a driver outlasts even SIGKILL."""
        if self._poller:
            self._poller.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        command = child.command("hpcprof.record.sensors.poller")
        # Without the job's stderr, for which a launcher would wait.
        self._poller = subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        for stream in (self._poller.stdin, self._poller.stdout):
            assert stream
            os.set_blocking(stream.fileno(), False)
        self._last_look = time.monotonic()
        return self._poller

    def _exchange(self, poller: subprocess.Popen[bytes], gpus: Mapping[str, str]) -> list[DeviceSample]:
        assert poller.stdin and poller.stdout
        if gpus != self._wanted and not self._unsent:
            self._wanted = dict(gpus)
            self._unsent = json.dumps(self._wanted).encode() + b"\n"
        if self._unsent:
            with contextlib.suppress(BrokenPipeError):
                self._unsent = self._unsent[poller.stdin.write(self._unsent) or 0 :]
        *rounds, self._unread = (self._unread + (poller.stdout.read(_PIPE_BYTES) or b"")).split(b"\n")
        samples = []
        for result in map(json.loads, rounds):
            samples += [DeviceSample(*sample) for sample in result["samples"]]
            self.failures = {**result["failures"], **self.failures}
            self.cpu_ns = result["cpu_ns"]
        self._check_health(poller, heard=bool(rounds))
        return samples

    def _check_health(self, poller: subprocess.Popen[bytes], heard: bool) -> None:
        before, self._last_look = self._last_look, time.monotonic()
        self._silence = 0 if heard else self._silence + min(self._last_look - before, _LONGEST_COUNTED_PAUSE)
        if (status := poller.poll()) is not None:
            self._give_up(f"the process that reads them {child.describe_ending(status)}")
        elif self._silence > self._patience:
            self._give_up(f"the library did not answer for {self._patience:g} s")

    def _give_up(self, reason: str) -> None:
        self._stopped_because = reason
        self.stop()
