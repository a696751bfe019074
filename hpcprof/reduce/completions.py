"""Joins each request to the call that completed it: that call's site, and the polling that led up to it."""

import numpy as np

from hpcprof.reduce.arrays import EARLIEST, LATEST, rows_by_value
from hpcprof.store.codec import Array, Columns, row_count
from hpcprof.store.schema import RequestState, Role

_LONGEST_PAUSE_NS = 10**6  # from poll to poll, as in the collector's folding; any longer, and the thread is working
_CALL = ("start", "end", "pid", "tid", "site", "polls", "between_ns")


def select(rows: Columns, chosen: Array) -> Columns:
    """Empty where no row is chosen."""
    index = np.flatnonzero(chosen)
    if len(index) and index[-1] - index[0] == len(index) - 1:  # as when a watermark cuts them
        return {name: values[index[0] : index[-1] + 1].copy() for name, values in rows.items()}
    return {name: values.take(index) for name, values in rows.items()} if len(index) else {}


def join(first: Columns, second: Columns) -> Columns:
    if not first or not second:
        return first or second
    return {name: np.concatenate([values, second[name]]) for name, values in first.items()}


class Completions:
    """Holds rows of `mpi_requests`, and probes, until the calls around them have been read."""

    def __init__(self) -> None:
        self._calls: Columns = {}
        self._held: dict[str, Columns] = {"mpi_requests": {}, "mpi_api": {}}
        self._settled = EARLIEST
        self._polling: dict[int, tuple[int, int]] = {}  # by thread: since when, and until when a call continues it

    def add(self, table: str, rows: Columns) -> None:
        if table == "mpi_api":
            none = np.zeros(row_count(rows), np.uint32)
            self._calls = join(self._calls, {name: rows.get(name, none) for name in _CALL})
            rows = select(rows, (rows["role"] == Role.PROBE) & (rows["unfinished"] == 0))
        self._held[table] = join(self._held[table], rows)

    def take(self, watermark: int) -> tuple[Columns, Columns]:
        """Requests and probes that start before `watermark`. Those that ended some polling now start with it."""
        if watermark <= self._settled:
            return {}, {}
        self._settled = watermark if watermark < LATEST else EARLIEST
        calls, self._calls = _split(self._calls, watermark)
        requests, self._held["mpi_requests"] = _split(self._held["mpi_requests"], watermark)
        probes, self._held["mpi_api"] = _split(self._held["mpi_api"], watermark)
        threads = {}
        for tid, rows in rows_by_value(calls["tid"]) if calls else ():
            order = rows[np.argsort(calls["start"][rows], kind="stable")]
            own = {name: values.take(order) for name, values in calls.items()}
            threads[tid] = own["start"], own["site"], self._polling_since(tid, own)
        if requests:
            requests["site"], since = _look_up(threads, requests)
            completed = requests["state"] == RequestState.COMPLETED
            requests["start"] = np.where(
                completed, np.clip(requests["posted"], since, requests["start"]), requests["start"]
            )
        if probes:
            probes["start"] = _look_up(threads, probes)[1]
        return requests, probes

    def open_since(self, watermark: int) -> int:
        """No row still to be taken starts before this."""
        return min([watermark, *(since for since, reach in self._polling.values() if reach >= watermark)])

    def _polling_since(self, tid: int, calls: Columns) -> Array:
        """For each of a thread's calls, the start of the unbroken polling just before it, or else its own."""
        start, polls = calls["start"], calls["polls"]
        if tid not in self._polling and not polls.any():
            return start
        since, reach = self._polling.pop(tid, (EARLIEST, EARLIEST))
        # A scan gets a run of polls without the time between them. The system may also set a polling thread aside.
        length = calls["end"] - start + calls["between_ns"]
        spinning = polls > 0
        reaches = np.where(spinning, start + length + np.maximum(_LONGEST_PAUSE_NS, length // 4), EARLIEST)
        continues = start <= np.append(reach, reaches[:-1])
        begun: Array = np.maximum.accumulate(np.where(continues, since, start))
        if spinning[-1]:
            self._polling[tid] = int(begun[-1]), int(reaches[-1])
        return begun


def _split(rows: Columns, watermark: int) -> tuple[Columns, Columns]:
    return (select(rows, rows["start"] < watermark), select(rows, rows["start"] >= watermark)) if rows else ({}, {})


def _look_up(threads: dict[int, tuple[Array, Array, Array]], rows: Columns) -> tuple[Array, Array]:
    """The site of each row's call and the start of its polling; 0 and its own start where that call was dropped."""
    site, since = np.zeros(row_count(rows), np.uint64), rows["start"].copy()
    for tid, chosen in rows_by_value(rows["tid"]):
        if tid in threads:
            starts, sites, begun = threads[tid]
            call = np.minimum(np.searchsorted(starts, rows["start"][chosen]), len(starts) - 1)
            found = starts[call] == rows["start"][chosen]
            site[chosen[found]], since[chosen[found]] = sites[call[found]], begun[call[found]]
    return site, since
