"""This node's clock, and the name that tells it from the clocks of other nodes."""

import os
import time
from pathlib import Path


def now_ns() -> int:
    """The node's time. NTP neither steps nor slews this clock, so its drift is that of the crystal alone."""
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)


def clock_id() -> str:
    """Equal for two processes exactly when they agree in host name, boot and time namespace."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        boot = ""
    try:
        namespace = str(Path("/proc/self/ns/time").readlink())
    except OSError:  # Linux before 5.6 has no time namespaces
        namespace = ""
    return f"{os.uname().nodename}/{boot}/{namespace}"


def wall_pair() -> tuple[int, int]:
    """The node's time and the wall clock's at one moment."""
    # The tightest of a few readings is the one that was not preempted.
    readings = [(now_ns(), time.time_ns(), now_ns()) for _ in range(5)]
    before, wall, after = min(readings, key=lambda reading: reading[2] - reading[0])
    return (before + after) // 2, wall
