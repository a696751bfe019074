"""The process that reads the sensors.

Each line of its input is a JSON object with the GPUs to read from then on: bus ids, and their makers. Each line of its
output is one round: the samples, the failures, and its own CPU time.
"""

import json
import os
import select
import signal
import sys
import time
from typing import Any

from hpcprof.child import attach_to_parent
from hpcprof.record.sensors.library import MAKERS, Library, Reading


class _Gpus:
    """Loads each library and opens each GPU at its first use, and tries that only once."""

    def __init__(self) -> None:
        self._libraries: dict[str, Library | None] = {}
        self._handles: dict[str, Any] = {}

    def read(self, bus_id: str, maker: str) -> Reading | None:
        if maker not in self._libraries:
            self._libraries[maker] = None
            self._libraries[maker] = MAKERS[maker].load()
        library = self._libraries[maker]
        if library and bus_id not in self._handles:
            self._handles[bus_id] = None
            self._handles[bus_id] = library.open(bus_id)
        return library.read(self._handles[bus_id]) if library and self._handles[bus_id] is not None else None


def main(arguments: list[str]) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # what is sent to the whole job is for the application
    channel = attach_to_parent()
    gpus = _Gpus()
    wanted: dict[str, str] = {}
    pending = b""
    while True:
        # Half-way between two flushes, so that the next one finds the round complete.
        if select.select([sys.stdin], [], [], 1 - (time.time() + 0.5) % 1)[0]:
            if not (data := os.read(sys.stdin.fileno(), 65536)):
                return
            *lines, pending = (pending + data).split(b"\n")
            wanted = json.loads(lines[-1]) if lines else wanted
        else:
            print(json.dumps(_poll(gpus, wanted)), file=channel)


def _poll(gpus: _Gpus, wanted: dict[str, str]) -> dict[str, Any]:
    samples, failures = [], {}
    for bus_id, maker in wanted.items():
        try:
            if reading := gpus.read(bus_id, maker):
                samples.append([time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW), bus_id, *reading])
        except Exception as error:
            failures[bus_id] = f"{MAKERS[maker].title} failed for {bus_id} ({' '.join(str(error).split())})"
    return {"samples": samples, "failures": failures, "cpu_ns": time.process_time_ns()}
