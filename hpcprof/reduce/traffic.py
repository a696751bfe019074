"""From matched messages: the bytes that ranks sent each other, and how long messages took on each link."""

from dataclasses import dataclass

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import Groups, combine, records, sum_by
from hpcprof.reduce.bandwidth import size_class
from hpcprof.reduce.clock_errors import ClockErrors
from hpcprof.reduce.job import Job
from hpcprof.store.codec import Array

MOST_GROUPS = 64
_LATENCY_BOUND_CLASS = 12  # up to 4 KiB, a message's time hardly depends on its size
_EXCHANGES = [
    names.operation_id(f"MPI_{i}endrecv{r}{c}") for i in ("S", "Is") for r in ("", "_replace") for c in ("", "_c")
]

_KEY = ("between_nodes", "size_class", "source", "target")
_SUMMED = ("count", "bytes", "ns")
# `fastest` is scaled to the largest size of the class. `at` is when the first of the messages was sent.
LINKS = np.dtype([(name, "i8") for name in (*_KEY, *_SUMMED, "fastest", "at", "error")])


class Layout:
    """Which ranks share a row of the matrix, and which an end of a link."""

    def __init__(self, job: Job) -> None:
        size = job.launch.size
        self.ranks_per_group = -(-size // MOST_GROUPS)
        self.groups = -(-size // self.ranks_per_group)
        self.hosts = sorted({file.info.host for file in job.launch.files})
        numbers = {host: number for number, host in enumerate(self.hosts)}
        self.node = np.full(size, -1)
        for file in job.launch.files:
            self.node[file.info.rank] = numbers[file.info.host]
        self.links_join_nodes = size > MOST_GROUPS
        self.link_end = self.node if self.links_join_nodes else np.arange(size)


@dataclass
class Traffic:
    bytes: Array  # by the sender's group and the receiver's
    messages: Array
    links: Array  # LINKS

    @staticmethod
    def none(layout: Layout) -> "Traffic":
        moved, messages = np.zeros((2, layout.groups, layout.groups), np.int64)
        return Traffic(moved, messages, np.empty(0, LINKS))

    def absorb(self, other: "Traffic") -> None:
        self.bytes += other.bytes
        self.messages += other.messages
        self.links = _by_link(np.concatenate([self.links, other.links]))


def measure_traffic(layout: Layout, errors: ClockErrors, sends: Array, receives: Array, send_calls: Array) -> Traffic:
    """`sends` and `receives` have a row for each message."""
    width, groups = layout.ranks_per_group, layout.groups
    cell = sends["rank"] // width * groups + receives["rank"] // width
    moved, messages = sum_by(cell, sends["bytes"], groups**2), np.bincount(cell, minlength=groups**2)
    timed = _timed(errors, sends, receives, send_calls)
    links = _links(layout, errors, sends.take(timed), receives.take(timed))
    return Traffic(moved.reshape(groups, groups), messages.reshape(groups, groups), links)


def _timed(errors: ClockErrors, sends: Array, receives: Array, send_calls: Array) -> Array:
    """The messages for which the time from the send to the receive's end is transfer and nothing else."""
    rows = np.flatnonzero(receives["lone"] | (receives["request"] == 0))
    sends, receives = sends.take(rows), receives.take(rows)
    sent, arrived = sends["posted"], receives["end"]
    timed = (receives["start"] <= sent) & (sent < arrived) & (receives["tid"] >= 0) & ~receives["freed"]
    timed &= ~np.isin(receives["operation"], _EXCHANGES) & (sends["rank"] != receives["rank"])
    timed &= errors.comparable(sends["rank"], receives["rank"])
    # A library may move nothing while the sender is outside it.
    if len(begun := np.flatnonzero(timed & (sends["request"] != 0))):
        call = _find(send_calls, sends.take(begun), ("channel", "seq"))
        away = np.append(send_calls["start"], 0)[call] - sent[begun]
        timed[begun] = (call >= 0) & (10 * away <= arrived[begun] - sent[begun])
    return rows.compress(timed)


def _links(layout: Layout, errors: ClockErrors, sends: Array, receives: Array) -> Array:
    source, target, size = sends["rank"], receives["rank"], sends["bytes"]
    length, sizes = receives["end"] - sends["posted"], size_class(size)
    scale = np.where(sizes > _LATENCY_BOUND_CLASS, 2.0**sizes / np.maximum(size, 1), 1)
    fields = {
        "between_nodes": layout.node[source] != layout.node[target],
        "size_class": sizes,
        "source": layout.link_end[source],
        "target": layout.link_end[target],
        "count": 1,
        "bytes": size,
        "ns": length,
        "fastest": length * scale,
        "at": sends["posted"],
        "error": errors.between(source, target),
    }
    return _by_link(records(LINKS, len(size), fields))


def _find(rows: Array, wanted: Array, columns: tuple[str, ...]) -> Array:
    """For each of `wanted`, one of the `rows` that agrees with it, or -1."""
    if not len(rows):
        return np.full(len(wanted), -1)
    key = combine(*(np.concatenate([rows[name], wanted[name]]) for name in columns))
    known, sought = key[: len(rows)], key[len(rows) :]
    order = np.argsort(known)
    found = order[np.minimum(np.searchsorted(known[order], sought), len(rows) - 1)]
    return np.where(known[found] == sought, found, -1)


def _by_link(rows: Array) -> Array:
    if not len(rows):
        return rows
    key = combine(*(rows[name] for name in _KEY))
    order = np.argsort(key)
    firsts = Groups(key[order]).firsts
    links = rows.take(order[firsts])
    for columns, function in ((_SUMMED, np.add), (("fastest", "at"), np.minimum), (("error",), np.maximum)):
        for name in columns:
            links[name] = function.reduceat(rows[name][order], firsts)
    return links
