"""Writes the parts of one process as a rank file."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcprof.errors import TraceError
from hpcprof.importers.ranks import Placed
from hpcprof.importers.trace import Part
from hpcprof.record.variables import REPORTED
from hpcprof.store.info import RankInfo, Status
from hpcprof.store.limits import check_facts
from hpcprof.store.schema import TABLES
from hpcprof.store.writer import RankWriter


@dataclass
class Order:
    """One rank file to write."""

    placed: Placed
    path: Path
    run: str
    size: int
    imported_ns: int
    warnings: list[str]


def write_rank(order: Order) -> None:
    parts = order.placed.parts
    info = _info(order)
    status = Status(max(part.last_ns for part in parts), dropped=sum(part.dropped for part in parts))
    try:
        check_facts(info, status)
    except ValueError as error:
        raise TraceError(parts[0].path, f"events from {info.start_ns} to {status.time_ns} ns", str(error)) from None
    writer = RankWriter(order.path, info)
    pid = max(part.pid for part in parts)
    for part in parts:
        _copy(part, writer, pid)
    for start, end in _gaps(parts):
        writer.append("pauses", {"start": start, "end": end, "name": writer.intern("the gaps between its traces")})
    writer.close(status)


def _info(order: Order) -> RankInfo:
    parts = order.placed.parts
    start_ns = min(part.first_ns for part in parts)
    wall_offsets = [part.wall_offset_ns for part in parts if part.wall_offset_ns is not None]
    return RankInfo(
        rank=order.placed.rank,
        run=order.run,
        host=_first(part.host for part in parts),
        clock=_first(part.clock for part in parts) or f"that of {parts[0].path}",
        start_ns=start_ns,
        start_wall_ns=start_ns + (wall_offsets[0] if wall_offsets else 0),
        size=order.size,
        command=max((part.command for part in parts), key=len),
        environment={name: value for part in parts for name, value in part.environment.items() if name in REPORTED},
        libraries={name: version for part in parts for name, version in part.libraries.items()},
        warnings=order.warnings,
        end_state="exited",
        imported={
            "format": parts[0].format,
            "files": [str(part.path) for part in parts],
            "rank_from": order.placed.rank_from,
            "has_wall_clock": bool(wall_offsets),
            "wall_ns": order.imported_ns,
        },
    )


def _gaps(parts: list[Part]) -> Iterator[tuple[int, int]]:
    """A profiler that saves a file for each of its cycles recorded nothing in between. `parts` are in order of time."""
    seen: set[str] = set()
    until = parts[0].first_ns
    for part in (part for part in parts if part.events):
        if part.first_ns > until and seen & part.events.keys():
            yield until, part.first_ns
        seen |= part.events.keys()
        until = max(until, part.last_ns)


def _first(texts: Iterable[str]) -> str:
    return next(filter(None, texts), "")


def _copy(part: Part, writer: RankWriter, pid: int) -> None:
    if not part.spool.exists():
        return
    numbers = np.empty(0, np.uint32)
    for name, rows, texts in part.blocks():
        table = TABLES[name]
        if texts:
            numbers = np.append(numbers, [writer.intern(text.encode(errors="backslashreplace")) for text in texts])
        rows = {key: numbers[values] if table.column(key).text else values for key, values in rows.items()}
        writer.append(name, {**rows, "pid": pid} if table.has("pid") else rows)
    part.spool.unlink()
