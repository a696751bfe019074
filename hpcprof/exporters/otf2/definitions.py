"""What an archive's events refer to by number. It is written after them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import _otf2

Key = TypeVar("Key", bound=Hashable)

_NONE = 2**32 - 1  # an undefined reference
_PARADIGMS = {
    "mpi_api": "MPI",
    "cuda_api": "CUDA",
    "hip_api": "HIP",
    "hsa_api": "HIP",
    "opencl_api": "OPENCL",
    "openmp": "OPENMP",
    "marker_api": "USER",
    "pauses": "MEASUREMENT_SYSTEM",
}
_ROLES = {"memory_copy": "DATA_TRANSFER", "memory_allocation": "ALLOCATE", "marker_api": "CODE", "pauses": "ARTIFICIAL"}


def _number(known: dict[Key, int], key: Key) -> int:
    return known.setdefault(key, len(known))


@dataclass
class Location:
    title: str
    process: int
    on_device: bool
    events: int = 0


@dataclass
class Communicator:
    number: int
    name: str
    groups: tuple[int, ...]  # two for an intercommunicator


@dataclass
class Definitions:
    """A process's number is its place among the exported ranks, and is also that of its main location."""

    processes: list[tuple[int, str]] = field(default_factory=list)  # rank and host
    locations: dict[int, Location] = field(default_factory=dict)
    communicators: dict[int, Communicator] = field(default_factory=dict)  # by `comm`
    regions: dict[tuple[str, str], int] = field(default_factory=dict)  # by table and name
    groups: dict[tuple[int, ...], int] = field(default_factory=dict)  # by their processes
    first_ns: int | None = None
    last_ns: int = 0

    def region(self, table: str, name: str) -> int:
        return _number(self.regions, (table, name))

    def communicator(self, comm: int, name: str, *sides: Sequence[int]) -> int:
        if comm not in self.communicators:
            groups = tuple(1 + _number(self.groups, tuple(side)) for side in sides)  # 0 is that of all locations
            number = len(self.communicators)
            self.communicators[comm] = Communicator(number, name or f"communicator {number}", groups)
        return self.communicators[comm].number

    def write(self, writer: Any, wall_zero_ns: int | None) -> None:
        first = self.first_ns or 0
        wall = 2**64 - 1 if wall_zero_ns is None else max(0, wall_zero_ns + first)
        _otf2.GlobalDefWriter_WriteClockProperties(writer, 10**9, first, self.last_ns - first, wall)
        strings = _Strings(writer)
        self._write_system(writer, strings)
        for (table, name), number in self.regions.items():
            role = getattr(_otf2, f"REGION_ROLE_{_ROLES.get(table, 'FUNCTION')}")
            paradigm = getattr(_otf2, f"PARADIGM_{_PARADIGMS.get(table, 'NONE')}")
            texts = strings[name], strings[name], strings[table]
            _otf2.GlobalDefWriter_WriteRegion(
                writer, number, *texts, role, paradigm, _otf2.REGION_FLAG_NONE, strings[""], 0, 0
            )
        self._write_communicators(writer, strings)

    def _write_system(self, writer: Any, strings: "_Strings") -> None:
        _otf2.GlobalDefWriter_WriteSystemTreeNode(writer, 0, strings["job"], strings["machine"], _NONE)
        nodes = {host: 1 + at for at, host in enumerate(dict.fromkeys(host for _, host in self.processes))}
        for host, node in nodes.items():
            _otf2.GlobalDefWriter_WriteSystemTreeNode(writer, node, strings[host or "node"], strings["node"], 0)
        for number, (rank, host) in enumerate(self.processes):
            _otf2.GlobalDefWriter_WriteLocationGroup(
                writer, number, strings[f"rank {rank}"], _otf2.LOCATION_GROUP_TYPE_PROCESS, nodes[host], _NONE
            )
        for number, location in sorted(self.locations.items()):
            kind = _otf2.LOCATION_TYPE_ACCELERATOR_STREAM if location.on_device else _otf2.LOCATION_TYPE_CPU_THREAD
            _otf2.GlobalDefWriter_WriteLocation(
                writer, number, strings[location.title], kind, location.events, location.process
            )

    def _write_communicators(self, writer: Any, strings: "_Strings") -> None:
        def write_group(number: int, kind: Any, members: Sequence[int]) -> None:
            flags = _otf2.PARADIGM_MPI, _otf2.GROUP_FLAG_NONE
            _otf2.GlobalDefWriter_WriteGroup(writer, number, strings[""], kind, *flags, list(members))

        write_group(0, _otf2.GROUP_TYPE_COMM_LOCATIONS, range(len(self.processes)))
        for members, number in self.groups.items():
            write_group(1 + number, _otf2.GROUP_TYPE_COMM_GROUP, members)
        for entry in self.communicators.values():
            write = _otf2.GlobalDefWriter_WriteComm if len(entry.groups) == 1 else _otf2.GlobalDefWriter_WriteInterComm
            write(writer, entry.number, strings[entry.name], *entry.groups, _NONE, _otf2.COMM_FLAG_NONE)


class _Strings(dict[str, int]):
    """Writes each at its first use, and so before what refers to it."""

    def __init__(self, writer: Any) -> None:
        super().__init__()
        self._writer = writer

    def __missing__(self, text: str) -> int:
        number = self[text] = len(self)
        _otf2.GlobalDefWriter_WriteString(self._writer, number, text[:100_000])  # a record must fit a chunk
        return number
