"""Rows that stand for a run of polls which found nothing."""

import numpy as np

from hpcprof.store.codec import Columns


def without_time_between(rows: Columns) -> Columns:
    """Shrinks each run to the time inside its calls. Runs that alternated on a thread are laid end to end."""
    if "between_ns" not in rows or not rows["between_ns"].any():
        return rows
    start, end = rows["start"].copy(), rows["end"].copy()
    runs = np.flatnonzero(rows["polls"])
    for tid in np.unique(rows["tid"][runs]).tolist():
        own = runs[rows["tid"][runs] == tid]
        length = np.maximum(end[own] - start[own] - rows["between_ns"][own], 0)
        total = np.cumsum(length)
        end[own] = total + np.maximum.accumulate(start[own] - (total - length))
        start[own] = end[own] - length
    return {**rows, "start": start, "end": end}
