"""Adds up waits by where in the program they happened."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcprof.reduce.arrays import Groups, changes, combine, scatter
from hpcprof.reduce.matching import WaitKind
from hpcprof.reduce.region_labels import NO_REGION
from hpcprof.store.codec import Array
from hpcprof.store.schema import Role

MOST_PLACES = 4096  # of one period
_MOST_KEPT = 1 << 16  # in all; then the shorter half is forgotten


class Place(NamedTuple):
    kind: int
    operation: int
    site: int
    region: int
    members: int  # of a collective's communicator; 0: a message, or not known
    late: int  # -1: any rank


@dataclass(frozen=True)
class Waited:
    count: int
    wait_ns: int
    worst: tuple[int, int]  # the longest wait, and its start

    def __add__(self, other: "Waited") -> "Waited":
        return Waited(self.count + other.count, self.wait_ns + other.wait_ns, max(self.worst, other.worst))


def kinds(waits: Array) -> Array:
    rooted = (waits["kind"] == WaitKind.COLLECTIVE) & (waits["role"] == Role.FROM_ROOT)
    return np.where(rooted, WaitKind.LATE_ROOT, waits["kind"])


def by_place(waits: Array, own: Array) -> dict[Place, Waited]:
    """All waiting under `late` -1, and under each late rank the waiting that it began.

    `waits` are sorted by end, and `own` is the part of each that was its late rank's doing.
    """
    region = waits["region"] if "region" in (waits.dtype.names or ()) else np.full(len(waits), NO_REGION)
    keys = [kinds(waits), waits["operation"], waits["site"], region, waits["members"]]
    order = np.argsort(combine(scatter(*keys) >> np.uint64(24), waits["late"]))
    keys, late, start = [key[order] for key in keys], waits["late"][order], waits["start"][order]
    everybody = sum_places([*keys, np.full(len(waits), -1)], start, waits["end"][order] - start)
    return everybody | sum_places([*keys, late], start, _begun(waits, own)[order])


def _begun(waits: Array, own: Array) -> Array:
    """A delay belongs to the first wait that it ends. The waits that it goes on to end only repeat it."""
    rows = np.flatnonzero(own)
    rows = rows[np.argsort(waits["late"][rows], kind="stable")]
    end, length = waits["end"][rows], own[rows]
    repeated = np.clip(np.roll(end, 1) - (end - length), 0, np.roll(length, 1))
    begun = np.zeros(len(own), np.int64)
    begun[rows] = length - np.where(changes(waits["late"][rows]), 0, repeated)
    return begun


def sum_places(keys: list[Array], start: Array, length: Array) -> dict[Place, Waited]:
    """Rows with equal `keys`, which are the fields of a place, must be adjacent."""
    if not len(start):
        return {}
    groups = Groups(*keys)
    sums = np.add.reduceat(length, groups.firsts)
    kept = np.argsort(-sums, kind="stable")[: min(MOST_PLACES, np.count_nonzero(sums))]
    worst = groups.greatest(length, start)[kept]
    places = zip(*(key[worst].tolist() for key in keys), strict=True)
    values = (column.tolist() for column in (groups.sizes[kept], sums[kept], length[worst], start[worst]))
    found: dict[Place, Waited] = {}
    for place, count, total, longest, at in zip(places, *values, strict=True):
        add_places(found, {Place(*place): Waited(count, total, (longest, at))})
    return found


def add_places(sums: dict[Place, Waited], more: dict[Place, Waited]) -> None:
    for place, waited in more.items():
        sums[place] = sums[place] + waited if place in sums else waited
    if len(sums) > _MOST_KEPT:
        for place in sorted(sums, key=lambda place: (-sums[place].wait_ns, place))[_MOST_KEPT // 2 :]:
            del sums[place]
