"""A stage beside the matcher: the bytes that ranks sent each other, and how long messages took on each link."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import Groups, changes, combine, records, scatter, sum_by
from hpcprof.reduce.bandwidth import size_class
from hpcprof.reduce.endpoints import RECEIVES, SEND_CALLS, SENDS
from hpcprof.reduce.exchange import Mail, Topic, Workers
from hpcprof.reduce.job import Job
from hpcprof.reduce.matching import ClockErrors
from hpcprof.reduce.messages import pair_messages
from hpcprof.reduce.scan import Scan
from hpcprof.store.codec import Array, Columns
from hpcprof.store.schema import RequestState, Role

MOST_GROUPS = 64
_LATENCY_BOUND_CLASS = 12  # up to 4 KiB, a message's time hardly depends on its size
_EXCHANGES = [
    names.operation_id(f"MPI_{i}endrecv{r}{c}") for i in ("S", "Is") for r in ("", "_replace") for c in ("", "_c")
]

# Receives that had the call that completed them to themselves.
LONE_RECEIVES = Topic("lone_receives", np.dtype([("channel", "u8"), ("end", "i8")]))
_KEY = ("between_nodes", "size_class", "source", "target")
_SUMMED = ("count", "bytes", "ns")
# `fastest` is scaled to the largest size of the class. `at` is when the first of the messages was sent.
LINKS = np.dtype([(name, "i8") for name in (*_KEY, *_SUMMED, "fastest", "at", "error")])


class LoneReceiveScan(Scan[None, None]):
    reads: ClassVar = {"mpi_requests": ("tid", "role", "state", "comm", "peer", "tag")}

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        first = changes(rows["tid"], rows["start"])
        lone = first & np.roll(first, -1) & (rows["role"] == Role.RECEIVE) & (rows["state"] == RequestState.COMPLETED)
        if len(lone) < self.rank.reader.row_count(table):  # a call's rows may go on in another chunk
            lone[[0, -1]] = False
        comm, peer, tag, end = (rows[name][lone] for name in ("comm", "peer", "tag", "end"))
        channel = scatter(comm, peer, np.full(len(comm), self.rank.number), tag)
        partitions = self.rank.plan.partitions
        addresses = (channel % np.uint64(partitions)).astype(np.min_scalar_type(partitions))
        self.rank.mail.send(
            LONE_RECEIVES, addresses, records(LONE_RECEIVES.dtype, len(end), {"channel": channel, "end": end})
        )

    def summary(self) -> dict[None, None]:
        return {}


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
    layout: Layout
    bytes: Array  # by the sender's group and the receiver's
    messages: Array
    links: Array  # LINKS


def measure_traffic(job: Job, workers: Workers, partitions: int, failed: list[int], has_regions: bool) -> Traffic:
    layout = Layout(job)
    moved, messages = np.zeros((2, layout.groups, layout.groups), np.int64)
    traffic = Traffic(layout, moved, messages, np.empty(0, LINKS))
    meter = _Meter(layout, ClockErrors(job), failed, has_regions)
    for moved, messages, links in workers.map("timing messages", meter, range(partitions)):
        traffic.bytes += moved.reshape(traffic.bytes.shape)
        traffic.messages += messages.reshape(traffic.bytes.shape)
        traffic.links = _by_link(np.concatenate([traffic.links, links]))
    return traffic


@dataclass
class _Meter:
    layout: Layout
    errors: ClockErrors
    failed: list[int]
    has_regions: bool

    def __call__(self, partition: int, mail: Mail) -> tuple[Array, Array, Array]:
        sends, receives, _ = pair_messages(*(self._receive(topic, partition, mail) for topic in (SENDS, RECEIVES)))
        width, groups = self.layout.ranks_per_group, self.layout.groups
        cell = sends["rank"] // width * groups + receives["rank"] // width
        moved, messages = sum_by(cell, sends["bytes"], groups**2), np.bincount(cell, minlength=groups**2)
        timed = self._timed(sends, receives, partition, mail)
        return moved, messages, self._links(sends.take(timed), receives.take(timed))

    def _receive(self, topic: Topic, partition: int, mail: Mail) -> Array:
        rows = mail.receive(topic.with_region(self.has_regions and topic != SENDS), range(partition, partition + 1))
        return rows[~np.isin(rows["rank"], self.failed)] if self.failed else rows

    def _timed(self, sends: Array, receives: Array, partition: int, mail: Mail) -> Array:
        """The messages for which the time from the send to the receive's end is transfer and nothing else."""
        sent, arrived = sends["posted"], receives["end"]
        timed = (receives["start"] <= sent) & (sent < arrived) & (receives["tid"] >= 0) & ~receives["freed"]
        timed &= ~np.isin(receives["operation"], _EXCHANGES) & (sends["rank"] != receives["rank"])
        timed &= self.errors.comparable(sends["rank"], receives["rank"])
        if len(rows := np.flatnonzero(timed & (receives["request"] != 0))):
            lone = mail.receive(LONE_RECEIVES, range(partition, partition + 1))
            timed[rows] = _find(lone, receives.take(rows), ("channel", "end")) >= 0
        # A library may move nothing while the sender is outside it.
        if len(rows := np.flatnonzero(timed & (sends["request"] != 0))):
            calls = self._receive(SEND_CALLS, partition, mail)
            call = _find(calls, sends.take(rows), ("channel", "seq"))
            away = np.append(calls["start"], 0)[call] - sent[rows]
            timed[rows] = (call >= 0) & (10 * away <= arrived[rows] - sent[rows])
        return np.flatnonzero(timed)

    def _links(self, sends: Array, receives: Array) -> Array:
        source, target, size = sends["rank"], receives["rank"], sends["bytes"]
        length, sizes = receives["end"] - sends["posted"], size_class(size)
        scale = np.where(sizes > _LATENCY_BOUND_CLASS, 2.0**sizes / np.maximum(size, 1), 1)
        fields = {
            "between_nodes": self.layout.node[source] != self.layout.node[target],
            "size_class": sizes,
            "source": self.layout.link_end[source],
            "target": self.layout.link_end[target],
            "count": 1,
            "bytes": size,
            "ns": length,
            "fastest": length * scale,
            "at": sends["posted"],
            "error": self.errors.between(source, target),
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
