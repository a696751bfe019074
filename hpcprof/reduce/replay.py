"""Runs the job's waits again without some ranks' delays, to find how much sooner it would have ended.

Each rank has a gain: how much earlier than in the real run it now is. A mended rank that made another wait gains on
that one the part of the wait that was its own doing. A rank that waited can gain at most that wait, and no more than
the rank that it waited for. So a delay off the critical path costs nothing, and one on it only until another binds.
"""

from collections.abc import Iterable

import numpy as np

from hpcprof._loops import replay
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
    ranks = np.stack([np.zeros(len(mended), np.int64), mended, has_gaps], axis=1)
    involved = np.zeros(len(mended), bool)
    for steps in periods:
        involved[steps["rank"]] = involved[steps["late"]] = True
        replay(
            np.stack([steps[name] for name in ("arrival", "own", "exposed", "rank", "late", "joint")], axis=1), ranks
        )
    if (involved & ~has_gaps).any():
        involved &= ~has_gaps
    gain = ranks[:, 0]
    return int(min((gain + slack)[involved].min(initial=LATEST), gain.max()))
