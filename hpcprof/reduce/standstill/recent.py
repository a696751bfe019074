"""Bounded reads of a table of events: its end, and the stretches in which it grew most slowly."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import EARLIEST
from hpcprof.reduce.job import on_common_timeline
from hpcprof.reduce.scan import Rank
from hpcprof.store.codec import Array, Columns, join, take
from hpcprof.store.schema import TABLES

_CHUNKS = 2  # the last may be nearly empty
_CHUNKS_BEHIND_POLLS = 16
_LEAST_STRETCH = 2048  # the rows at a table's end that the smallest summary keeps
_SLOWEST_CHUNKS = 4


@dataclass
class Recent:
    rows: Columns  # on the common timeline, with `polls` 0 where the table has no such column
    whole_from_ns: int  # no row that ended later is missing


def read_recent(rank: Rank, table: str, columns: Sequence[str]) -> Recent:
    recent = _last_chunks(rank, table, columns, _CHUNKS)
    rows = recent.rows
    if recent.whole_from_ns > EARLIEST and ((rows["polls"] > 0) | (rows["unfinished"] != 0)).all():
        recent = _last_chunks(rank, table, columns, _CHUNKS_BEHIND_POLLS)
    ends = np.sort(recent.rows["end"][recent.rows["unfinished"] == 0])
    if len(ends) >= _LEAST_STRETCH and len(left_out := rank.pauses[1]):
        recent.whole_from_ns = max(recent.whole_from_ns, min(int(left_out[-1]), int(ends[-_LEAST_STRETCH])))
    return recent


def _last_chunks(rank: Rank, table: str, columns: Sequence[str], count: int) -> Recent:
    ends = np.sort(rank.reader.chunk_extents(table)["greatest_end"]) if rank.reader.row_count(table) else np.empty(0)
    since = min(int(ends[-count - 1]) + 1, int(ends[-1])) if len(ends) > count else None
    wanted = ("start", "end", "name", "pid", "tid", "unfinished", "polls", *columns)
    rows = rank.reader.read(table, [name for name in wanted if TABLES[table].has(name)], start=since)
    rows = on_common_timeline(table, rows, rank.clock)
    rows["polls"] = _polls(rank, rows)
    return Recent(rows, EARLIEST if since is None else int(rank.clock.to_common(np.array([since]))[0]))


def _polls(rank: Rank, rows: Columns) -> Array:
    """Also counts the poll inside which a rank was caught."""
    if "polls" not in rows:
        return np.zeros(len(rows["end"]), np.uint32)
    caught = (rows["unfinished"] != 0) & rank.by_name(rows["name"], names.is_poll)
    polls: Array = np.maximum(rows["polls"], caught | rank.by_name(rows["name"], names.is_unfolded_poll))
    return polls


@dataclass
class History:
    """The longest that a rank took over anything which did come to an end."""

    event_ns: int = 0
    gap_ns: int = 0  # between events; empty polls do not end a gap


def read_history(rank: Rank, table: str, until_ns: int) -> History:
    """A chunk has a fixed number of rows, so the longest stalls are in those that span the most time."""
    history = History()
    if not rank.reader.row_count(table):
        return history
    extents = rank.reader.chunk_extents(table)
    last = extents["greatest_end"]
    first = np.minimum(extents["least_start"], np.append(last[:1], last[:-1]))  # with the gap before it
    columns = [name for name in ("start", "end", "name", "unfinished", "polls") if TABLES[table].has(name)]
    for chunk in np.argsort(first - last, kind="stable")[:_SLOWEST_CHUNKS].tolist():
        if last[chunk] - first[chunk] > min(history.event_ns, history.gap_ns):
            pieces = islice(rank.reader.chunks(table, columns, int(first[chunk]), int(last[chunk])), 3)
            if rows := join(list(pieces)):
                rows = on_common_timeline(table, rows, rank.clock)
                _add_rows(rank, take(rows, rows["end"] <= until_ns), history)
    stalls = rank.reader.read("summary_stalls")
    stalls = take(stalls, rank.clock.to_common(stalls["time"] + stalls["length_ns"]) <= until_ns)
    texts = rank.reader.names
    for category, name, length in zip(stalls["category"], stalls["name"], stalls["length_ns"].tolist(), strict=True):
        if texts[category] == table and not name:
            history.gap_ns = max(history.gap_ns, length)
        elif texts[category] == table and not names.is_start_up(texts[name]) and not names.is_poll(texts[name]):
            history.event_ns = max(history.event_ns, length)
    return history


def _add_rows(rank: Rank, rows: Columns, history: History) -> None:
    rows = take(rows, _polls(rank, rows) == 0)
    if not len(rows["start"]):
        return
    rows = take(rows, np.argsort(rows["start"], kind="stable"))
    finished = rows["unfinished"] == 0
    counts = finished & ~rank.by_name(rows["name"], names.is_start_up)
    history.event_ns = max(history.event_ns, int((rows["end"] - rows["start"])[counts].max(initial=0)))
    reached = np.maximum.accumulate(np.where(finished, rows["end"], rows["start"]))[:-1]
    gaps = (rows["start"][1:] - reached)[~_meets_pause(rank, reached, rows["start"][1:])]
    history.gap_ns = max(history.gap_ns, int(gaps.max(initial=0)))


def _meets_pause(rank: Rank, start: Array, end: Array) -> Array:
    paused_from, paused_until = rank.pauses
    meets: Array = np.searchsorted(paused_from, end) > np.searchsorted(paused_until, start, "right")
    return meets
