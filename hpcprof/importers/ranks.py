"""Which parts are one process, and which rank each process is."""

import itertools
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcprof.errors import HpcprofError, TraceError
from hpcprof.importers.trace import Part
from hpcprof.store.limits import MOST_RANKS

_RANK_IN_PATH = re.compile(r"(?<![a-z])rank[-_.=]?([0-9]{1,7})(?![0-9])", re.IGNORECASE)


@dataclass
class Placed:
    rank: int
    rank_from: str  # "trace", "path" or "order"
    parts: list[Part]
    passed_over: list[Part]  # the same process in other formats


def place(parts: Sequence[Part], preference: Sequence[str]) -> list[Placed]:
    """`preference` lists the formats' names, best first."""
    in_file = Counter(part.path for part in parts if part.events)
    claimed: dict[int, Placed] = {}
    unclaimed: dict[Hashable, list[Part]] = {}
    for part in parts:
        rank, rank_from = _claim(part, alone=in_file[part.path] <= 1)
        if rank is None:
            unclaimed.setdefault(_identity(part), []).append(part)
        elif part.events or in_file[part.path] == 0:
            placed = claimed.setdefault(rank, Placed(rank, rank_from, [], []))
            if placed.parts and not _one_process(placed.parts[0], part):
                raise HpcprofError(
                    f"{_described(placed.parts[0])} and {_described(part)} both claim rank {rank}, and are not one "
                    "process: import them into separate folders"
                )
            placed.parts.append(part)
    by_identity = {_identity(part): placed for placed in claimed.values() for part in placed.parts}
    free = (rank for rank in itertools.count() if rank not in claimed)
    by_event = {event: placed for placed in claimed.values() for event in _own_events(placed.parts)}
    for identity, group in unclaimed.items():
        copied = (by_event[event] for event in _own_events(group) if event in by_event)
        if same := by_identity.get(identity) or next(copied, None):
            same.parts += group
        elif any(part.events for part in group):
            rank = next(free)
            claimed[rank] = Placed(rank, "order", group, [])
            by_event |= dict.fromkeys(_own_events(group), claimed[rank])
    found = [placed for _, placed in sorted(claimed.items()) if any(part.events for part in placed.parts)]
    for placed in found:
        _keep_one_format(placed, preference)
        _refuse_copies(placed.parts)
    return found


def _claim(part: Part, alone: bool) -> tuple[int | None, str]:
    if part.rank is None:
        return _rank_in(part.path) if alone else None, "path"
    if not 0 <= part.rank < MOST_RANKS:
        raise TraceError(part.path, "", f"{part.rank} is not a possible rank")
    return part.rank, "trace"


def _rank_in(path: Path) -> int | None:
    for name in (path.name, path.absolute().parent.name, path.absolute().parent.parent.name):
        if found := _RANK_IN_PATH.search(name):
            return int(found[1])
    return None


def _identity(part: Part) -> Hashable:
    """Process ids repeat from node to node, and a file that names no node is taken to share one with its folder."""
    if part.pid:
        return part.path.parent, part.host, part.pid
    return part.path.parent, part.family or part.path.name


def _own_events(parts: list[Part]) -> list[Hashable]:
    """By which a process is known again in a copy or a conversion, in whatever folder that lies."""
    return [(part.pid, event) for part in parts if part.pid for event in part.fingerprint]


def _one_process(first: Part, second: Part) -> bool:
    if first.pid and second.pid:
        return first.pid == second.pid and (first.host == second.host or not first.host or not second.host)
    return _identity(first) == _identity(second)


def _described(part: Part) -> str:
    return f"{part.path} (process {part.pid})" if part.pid else str(part.path)


def _keep_one_format(placed: Placed, preference: Sequence[str]) -> None:
    best = min((part.format for part in placed.parts if part.events), key=preference.index)
    placed.passed_over = [part for part in placed.parts if part.format != best]
    placed.parts = sorted((part for part in placed.parts if part.format == best), key=lambda part: part.first_ns)


def _refuse_copies(parts: list[Part]) -> None:
    seen: dict[Hashable, Part] = {}
    for part in parts:
        for event in part.fingerprint:
            if (first := seen.setdefault(event, part)) is not part:
                raise HpcprofError(f"{first.path} and {part.path} hold the same events: leave one of them out")
