"""Runs the job's waits again without some ranks' delays, to find how much sooner it would have ended.

Each rank has a gain: how much earlier than in the real run it now is. A mended rank that made another wait gains on
that one the part of the wait that was its own doing. A rank that waited can gain at most that wait, and no more than
the rank that it waited for. So a delay off the critical path costs nothing, and one on it only until another binds.
"""

from collections.abc import Iterable
from operator import add

import numpy as np

from hpcprof.reduce.arrays import LATEST, changes, records
from hpcprof.reduce.exchange import Topic
from hpcprof.store.codec import Array
from hpcprof.store.schema import Role

# A period's waits, by arrival. `own` is the part of a wait that was not passed on, and `exposed` the part that no
# compute kernel hid. In a `joint` operation all members leave together.
STEPS = Topic(
    "steps",
    np.dtype(
        [(name, "i8") for name in ("arrival", "own", "exposed")]
        + [(name, "i4") for name in ("rank", "late", "place")]
        + [("joint", "?")]
    ),
)


def steps_of(waits: Array, own: Array) -> Array:
    fields = {name: waits[name] for name in ("arrival", "rank", "late")}
    fields |= {"own": own, "exposed": np.maximum(waits["end"] - waits["start"] - waits["hidden"], 0)}
    fields["joint"] = (waits["role"] == Role.ALL_TO_ALL) | (waits["role"] == Role.LOOSE)
    order = np.lexsort((fields["joint"], waits["late"], waits["arrival"]))
    fields = {name: values[order] for name, values in fields.items()}
    return records(STEPS.dtype, len(order), {**fields, "place": np.arange(len(order))})


def releases(steps: Array) -> Array:
    """The first of each run of steps that one arrival ended."""
    return np.flatnonzero(changes(steps["arrival"], steps["late"], steps["joint"]) | ~steps["joint"])


def saving(periods: Iterable[Array], mended: Array, has_gaps: Array, slack: Array) -> int:
    """The arrays are by rank. One that `has_gaps` lost waits, and holds nobody back. `slack` follows its own end."""
    gain = [0] * len(mended)
    involved = np.zeros(len(mended), bool)
    for steps in periods:
        involved[steps["rank"]] = involved[steps["late"]] = True
        _advance(gain, steps, mended, has_gaps)
    if (involved & ~has_gaps).any():
        involved &= ~has_gaps
    return int(min((np.array(gain) + slack)[involved].min(initial=LATEST), max(gain)))


def _advance(gain: list[int], steps: Array, mended: Array, has_gaps: Array) -> None:
    firsts = releases(steps)
    removed = np.minimum(steps["own"], steps["exposed"])
    free = has_gaps[steps["rank"]] | (mended[steps["rank"]] & mended[steps["late"]])
    ranks, exposed, own = steps["rank"].tolist(), steps["exposed"].tolist(), removed.tolist()
    limits = np.where(free, LATEST, steps["exposed"]).tolist()
    late = steps["late"][firsts]
    columns = (firsts, np.append(firsts[1:], len(steps)), late, mended[late], steps["joint"][firsts])
    # Each step needs the one before, so this cannot be an array operation.
    for first, stop, awaited, is_mended, joint in zip(*(values.tolist() for values in columns), strict=False):
        if not joint:
            rank = ranks[first]
            if is_mended and own[first] and gain[rank] + own[first] > gain[awaited]:
                gain[awaited] = gain[rank] + own[first]
            most = gain[rank] + exposed[first]
            gain[rank] = most if most < gain[awaited] else gain[awaited]
            continue
        members = ranks[first:stop]
        before = [gain[rank] for rank in members]
        common = max(gain[awaited], *map(add, before, own[first:stop])) if is_mended else gain[awaited]
        most = min(map(add, before, limits[first:stop]))
        if most >= LATEST:  # all are mended, and become like the typical one
            most = sorted(map(add, before, exposed[first:stop]))[len(members) // 2]
        gain[awaited] = common = min(common, most)
        for rank in members:
            gain[rank] = common
