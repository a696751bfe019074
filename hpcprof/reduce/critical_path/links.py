"""What held up one rank's host, and each piece of its device work, within one slice of time."""

from dataclasses import dataclass

import numpy as np

from hpcprof.reduce.arrays import EARLIEST, combine, rows_by_value
from hpcprof.reduce.critical_path.activities import NEAR_NS, Lifetime, Part
from hpcprof.store.codec import Array

NONE = -1


@dataclass
class Exits:
    """Where the path leaves the host, by time: for the rank `late`, or else for the row `work`."""

    time: list[int]
    late: list[int]
    work: list[int]


@dataclass
class Causes:
    """For each row of work, what let it start, at `time`: the row `work`, the row `call`, or neither."""

    time: Array
    work: Array
    call: Array


def host_exits(calls: Array, work: Array, waits: Array, life: Lifetime) -> Exits:
    """`calls` are sorted by start. At equal times, the last exit is the one to take."""
    waits = waits.take(np.flatnonzero(waits["tid"] >= 0))
    blocking = np.flatnonzero(calls["waits"] & (calls["end"] - calls["start"] > NEAR_NS))
    blocked_until = np.maximum.accumulate(np.append(EARLIEST, calls["end"][blocking]))
    until = blocked_until[np.searchsorted(calls["start"][blocking], work["end"])]
    at_exit = work["end"] >= life.awaits_work_from
    awaited = np.flatnonzero(at_exit | ((until >= work["end"] - NEAR_NS) & (until > work["start"])))
    done = np.where(at_exit, work["end"], np.minimum(work["end"], until))[awaited]

    time = np.concatenate([done, waits["end"]])
    late = np.concatenate([np.full(len(done), NONE), waits["late"]])
    rows = np.concatenate([awaited, np.full(len(waits), NONE)])
    order = np.lexsort((-late, np.concatenate([work["end"][awaited], waits["arrival"]]), time))
    return Exits(time[order].tolist(), late[order].tolist(), rows[order].tolist())


def work_causes(calls: Array, work: Array, life: Lifetime) -> Causes:
    """`calls` and `work` are sorted by start."""
    start = work["start"]
    before = _work_before(work)
    time = np.where(before == NONE, EARLIEST, np.minimum(work["end"][before], start))

    # Nothing is known of the device before its rank started, or before a pause ended.
    resumed = np.sort(np.append(calls["end"][calls["part"] == Part.NOT_RECORDED], life.start))
    resumed = resumed[np.searchsorted(resumed, start, "right") - 1]
    before, time = np.where(resumed > time, NONE, before), np.maximum(time, resumed)

    call = _launch_calls(calls, work)
    launched = np.minimum(np.append(calls["start"], EARLIEST)[call], start)
    idle = launched >= time
    return Causes(np.maximum(time, launched), np.where(idle, NONE, before), np.where(idle, call, NONE))


def _work_before(work: Array) -> Array:
    """Its stream's previous work, if it followed at once. Else the last on its device to end before it started."""
    start, end = work["start"], work["end"]
    before = np.full(len(work), NONE)
    for _, rows in rows_by_value(combine(work["pid"], work["device"])):
        by_end = rows[np.lexsort((start[rows] == end[rows], end[rows]))]
        # Work of no length at that very moment is left out, so that every step goes back in time.
        key = 2 * end[by_end] + (start[by_end] == end[by_end])
        before[rows] = np.append(by_end, NONE)[np.searchsorted(key, 2 * start[rows], "right") - 1]
        rows = rows[np.argsort(work["stream"][rows], kind="stable")]
        first, second = rows[:-1], rows[1:]
        queued = (work["stream"][first] == work["stream"][second]) & (start[first] < start[second])
        queued &= np.abs(start[second] - end[first]) <= NEAR_NS
        before[second[queued]] = first[queued]
    return before


def _launch_calls(calls: Array, work: Array) -> Array:
    """Of nested calls that share a correlation, the innermost, unless that began well after the work."""
    rows = np.flatnonzero(calls["launch"])
    if not len(rows):
        return np.full(len(work), NONE)
    rows = rows[np.argsort(calls["launch"][rows], kind="stable")]
    launch, start = np.append(calls["launch"][rows], np.uint64(0)), np.append(calls["start"][rows], EARLIEST)
    place = np.searchsorted(launch[:-1], work["launch"], "right") - 1
    while (too_late := (launch[place] == work["launch"]) & (start[place] > work["start"] + NEAR_NS)).any():
        place -= too_late
    return np.where((place >= 0) & (launch[place] == work["launch"]), rows[place], NONE)
