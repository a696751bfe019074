"""Turns return addresses into places that are the same on every rank, and those into names."""

import contextlib
import re
import subprocess
import zlib
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcprof.reduce.arrays import rows_by_value
from hpcprof.store.codec import Array
from hpcprof.store.reader import RankReader

_HEADER_BYTES = 64 * 1024  # linkers put the build id just after the program headers
_LIMIT_SECONDS = 20
_BINDINGS = re.compile(r"/(mpi4py|pyopencl)/|/lib(mpi_mpifh|mpi_usempi\w*|mpi(ch)?fort)[^/]*$")


class Site(NamedTuple):
    path: str  # empty if no module is known to hold it
    build_id: str
    offset: int


class Modules:
    def __init__(self, reader: RankReader) -> None:
        self._rows = reader.read("modules")
        self._names = reader.names

    def place(self, pid: int, address: int) -> Site:
        rows, at = self._rows, np.uint64(address)
        found = np.flatnonzero((rows["pid"] == pid) & (rows["low"] <= at) & (at < rows["high"]))
        if not len(found):
            return Site("", "", address)
        path, build_id, base = (int(rows[name][found[-1]]) for name in ("path", "build_id", "base"))
        return Site(self._names[path], self._names[build_id], address - base)


class SiteIds:
    """Numbers that stand for one rank's sites in exchanged rows. They agree between ranks, and 0 is no site."""

    def __init__(self, reader: RankReader) -> None:
        self.sites: dict[int, Site] = {}
        self._reader = reader
        self._known: dict[tuple[int, int], int] = {}

    def of(self, pid: Array, address: Array) -> Array:
        ids = np.zeros(len(pid), np.uint32)
        for process, rows in rows_by_value(pid) if address.any() else ():
            distinct = np.unique(address[rows])
            table = np.array([self._id(process, value) for value in distinct.tolist()], np.uint32)
            ids[rows] = table[np.searchsorted(distinct, address[rows])]
        return ids

    @cached_property
    def _modules(self) -> Modules:
        return Modules(self._reader)

    def _id(self, pid: int, address: int) -> int:
        if (pid, address) not in self._known:
            site = self._modules.place(pid, address)
            # An address in no module, or in a language binding, says nothing of where the program was.
            telling = site.path and not _BINDINGS.search(site.path)
            number = self._known[pid, address] = zlib.crc32(repr(site).encode()) if telling else 0
            self.sites[number] = site
        return self._known[pid, address]


def name_sites(sites: Iterable[Site]) -> dict[Site, str]:
    """Such as "solve (cg.c:41)". Where the file has gone or been rebuilt, or addr2line is missing: "app+0x11d4"."""
    by_module = defaultdict(list)
    for site in sites:
        by_module[site.path, site.build_id].append(site)
    names = {}
    for (path, build_id), inside in by_module.items():
        lines = _look_up(path, build_id, [site.offset for site in inside])
        for site, function, source in zip(inside, lines[::2], lines[1::2], strict=True):
            line = re.match(r"(?:.*/)?([^/?]+:[1-9]\d*)", source)
            place = line[1] if line else f"{Path(path).name}+{site.offset:#x}" if path else f"{site.offset:#x}"
            # The body of an enclosing parallel or target region has only a name that the compiler made up.
            made_up = function == "??" or "omp_outlined" in function or function.startswith("__omp_offloading")
            names[site] = place if made_up else f"{function.partition('(')[0] or function} ({place})"
    return names


def _look_up(path: str, build_id: str, offsets: list[int]) -> list[str]:
    """Two lines for each: the function, and the file and line."""
    with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
        if build_id and Path(path).is_file() and _has_build_id(path, build_id):
            calls = [f"{offset - 1:#x}" for offset in offsets]  # what follows a call may be another line's
            command = ["addr2line", "--functions", "--demangle", f"--exe={path}", *calls]
            output = subprocess.run(command, capture_output=True, check=True, timeout=_LIMIT_SECONDS).stdout
            if len(lines := output.decode(errors="replace").splitlines()) == 2 * len(offsets):
                return lines
    return ["??"] * 2 * len(offsets)


def _has_build_id(path: str, build_id: str) -> bool:
    with Path(path).open("rb") as file:
        return bytes.fromhex(build_id) in file.read(_HEADER_BYTES)
