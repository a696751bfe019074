"""MPI_COMMUNICATORS, which says what a handle meant to a rank at a time."""

import bisect
import hashlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from hpcprof.importers.formats.nsight.session import NULL, Export
from hpcprof.importers.trace import Process
from hpcprof.store.schema import Special


class _Row(NamedTuple):
    rank: int
    timestamp: int
    commHandle: int
    localRank: int
    size: int
    groupRoot: int
    groupRootUid: int
    commUid: int


@dataclass
class Communicator:
    id: int = 0
    size: int = 0
    members: dict[int, int] = field(default_factory=dict)  # ranks of MPI_COMM_WORLD by place: all of them, or none
    in_world_order: bool = False
    first_member: int = Special.NONE

    def peer(self, place: int) -> int:
        if self.members or not self.in_world_order:
            return self.members.get(place, Special.NONE)
        return place if 0 <= place < self.size else Special.NONE

    def root(self, place: int) -> int:
        return self.first_member if place == 0 else self.peer(place)


_UNKNOWN = Communicator()


class Described:
    """The rows of the whole file, which has those of its own processes only."""

    def __init__(self, export: Export) -> None:
        self.by_rank: dict[int, list[_Row]] = defaultdict(list)
        self.members: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        found = export.database.rows("MPI_COMMUNICATORS", dict.fromkeys(_Row._fields, NULL))
        for row in sorted(map(_Row._make, found), key=lambda row: row.timestamp):
            self.by_rank[row.rank].append(row._replace(timestamp=row.timestamp + export.start_ns))
            self.members[row.groupRoot, row.groupRootUid][row.localRank] = row.rank


class Communicators:
    """Of one process. Making it writes their rows."""

    def __init__(self, described: Described, process: Process, rank: int) -> None:
        self._by_uid: dict[int, Communicator] = {}
        self._by_handle: dict[int, list[tuple[int, Communicator]]] = defaultdict(list)
        rows = described.by_rank[rank]
        first = next((row for row in rows if row.size > 1), None)
        world = first if first and first.localRank == rank and first.groupRoot == 0 else None
        process.part.size = world.size if world else 0
        for row in rows:
            found = _UNKNOWN
            if row.groupRootUid != NULL and row.groupRoot >= 0 and 0 <= row.localRank < row.size:
                members = described.members[row.groupRoot, row.groupRootUid]
                digest = hashlib.blake2b(f"{row.groupRoot} {row.groupRootUid}".encode(), digest_size=8).digest()
                found = Communicator(
                    int.from_bytes(digest, "little"),
                    row.size,
                    members if len(members) == row.size else {},
                    # Two ranks that each keep their own number are right about each other, so no match can be wrong.
                    in_world_order=row.localRank == rank and row.size == process.part.size,
                    first_member=row.groupRoot,
                )
                name = "MPI_COMM_WORLD" if row is world else ""
                process.row("communicators", comm=found.id, name=name, rank=row.localRank, size=row.size)
                if row is world:
                    process.row("communicator_members", comm=found.id, first=0, stride=1, count=row.size)
            self._by_uid[row.commUid] = found
            self._by_handle[row.commHandle].append((row.timestamp, found))

    def at(self, time: int, handle: int, uid: int) -> Communicator:
        if uid != NULL:
            return self._by_uid.get(uid, _UNKNOWN)
        uses = self._by_handle.get(handle, []) if handle != NULL else []  # a library reuses a freed handle
        later = bisect.bisect_right(uses, time, key=lambda use: use[0])
        return uses[later - 1][1] if later else _UNKNOWN
