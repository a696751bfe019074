"""What a process says about itself when it hands over a ring."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from hpcprof.record.variables import REPORTED


class Description(NamedTuple):
    start_ns: int
    command: list[str]
    environment: dict[str, str]
    cpus: str
    pmi_server: int = 0  # the process at the other end of PMI_FD


def parse_description(data: bytes, fallback_start_ns: int) -> Description:
    entries = [os.fsdecode(entry).partition("=")[::2] for entry in data.split(b"\0")]

    def numbers(wanted: str) -> list[int]:
        return [int(value) for key, value in entries if key == wanted and value.isdecimal()]

    return Description(
        start_ns=next(iter(numbers("start_ns")), fallback_start_ns),
        command=[value for key, value in entries if key == "argument"],
        environment={key: value for key, value in entries if key in REPORTED},
        cpus=format_cpus(numbers("cpu")),
        pmi_server=next(iter(numbers("pmi_server")), 0),
    )


def format_cpus(cpus: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for cpu in sorted(cpus):
        if runs and runs[-1][1] == cpu - 1:
            runs[-1][1] = cpu
        else:
            runs.append([cpu, cpu])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
