"""Turns return addresses into places that are the same on every rank, and those into names."""

import contextlib
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcprof.store.reader import RankReader

_HEADER_BYTES = 64 * 1024  # linkers put the build id just after the program headers
_LIMIT_SECONDS = 20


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
