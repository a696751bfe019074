"""Picks each rank's side of every message and collective out of its rows, and mails it to where it is matched."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import ClassVar

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import LATEST, changes, records, scatter
from hpcprof.reduce.completions import Completions, select
from hpcprof.reduce.exchange import Topic
from hpcprof.reduce.posting_order import PostingOrder
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.sites import Site, SiteIds
from hpcprof.store.codec import Array, Columns, row_count
from hpcprof.store.schema import RequestState, Role, Special

SAMPLE_STRIDE = 256
# Were the same calls sampled on all the ranks of a job that runs in step, the slice between two would hold all others.
RANKS_SAMPLED_ALIKE = 256
_PHASE_STEP = 159  # the stride over the golden ratio, so that any number of phases lie evenly
STRETCH_MESSAGES = 1 << 12  # of one channel, that are matched in one partition


class Stage(IntEnum):
    """How far a rank got with a collective."""

    POSTED = 0  # the non-blocking call that began it
    COMPLETED = 1  # the call that completed a non-blocking one
    BLOCKING = 2
    UNFINISHED = 3  # blocking, and the rank was last seen inside it


def _topic(name: str, /, **fields: str) -> Topic:
    return Topic(name, np.dtype(list(fields.items())))


# `channel` hashes communicator, sender, receiver and tag. `start`, `end` and `tid` are those of the call in which the
# rank may have waited, and `posted` is when its side of the operation began. For an operation on a device they are
# its kernel's, `tid` is negative, and compute kernels ran for `hidden` of its time. In a job with markers, all but
# SENDS also have the `region` of that call.
_MESSAGE = {"channel": "u8", "seq": "i8", "posted": "i8", "bytes": "i8", "request": "i8", "rank": "i4"}
_CALL = {"start": "i8", "end": "i8", "tid": "i4", "operation": "u4", "site": "u4", "hidden": "i8"}
SENDS = _topic("sends", **_MESSAGE, cancelled="?")
SEND_CALLS = _topic("send_calls", **_CALL, channel="u8", seq="i8", rank="i4")  # the calls in which sends completed
PROBES = Topic("probes", SEND_CALLS.dtype)
RECEIVES = _topic("receives", **_MESSAGE, **_CALL, freed="?", lone="?")  # lone: no other request ended in its call
COLLECTIVES = _topic(
    "collectives",
    **_CALL,
    comm="u8",
    seq="i8",
    posted="i8",
    bytes="i8",
    rank="i4",
    root="i4",
    place="i4",  # the rank's number in the communicator
    members="i4",  # 0 where the communicator is not described
    role="u1",
    stage="u1",
    setup="?",
    is_root="?",
    alone="?",  # the only operation in its kernel
)
# The pass that aligns clocks needs only these, and keeps them apart from those that are mailed on the final timeline.
FOR_CLOCKS = {topic: Topic(f"unaligned_{topic.name}", topic.dtype) for topic in (SENDS, RECEIVES, COLLECTIVES)}


@dataclass
class Mailed:
    unmatched: Counter[str] = field(default_factory=Counter)  # endpoints kept back, by reason
    operations: dict[int, str] = field(default_factory=dict)  # by `names.operation_id`
    samples: list[Array] = field(default_factory=list)  # the start of one in SAMPLE_STRIDE calls that may have waited
    sites: dict[int, Site] = field(default_factory=dict)

    def __add__(self, other: "Mailed") -> "Mailed":
        samples = [*self.samples, np.concatenate([np.empty(0, np.int64), *other.samples])]
        return Mailed(
            self.unmatched + other.unmatched, self.operations | other.operations, samples, self.sites | other.sites
        )


class Mailer:
    """Sends one rank's endpoints to their partitions."""

    def __init__(self, rank: Rank) -> None:
        self._sites = SiteIds(rank.reader)
        self.mailed = Mailed(sites=self._sites.sites)
        self._rank = rank
        self._until_sample = rank.number // RANKS_SAMPLED_ALIKE * _PHASE_STEP % SAMPLE_STRIDE
        self._receives = PostingOrder(rank.new_spool)

    def send_waiters(self, topic: Topic, rows: Columns) -> None:
        """For the calls in which a rank may have waited."""
        rows["operation"] = self._rank.by_name(rows["name"], self._operation_id, np.uint32)
        rows["site"] = self._sites.of(rows["pid"], rows["site"])
        rows.setdefault("hidden", np.zeros(row_count(rows), np.int64))
        self.mailed.samples.append(rows["start"][self._until_sample :: SAMPLE_STRIDE].copy())
        self._until_sample = (self._until_sample - row_count(rows)) % SAMPLE_STRIDE
        if self._rank.plan.has_regions and "region" not in rows:
            rows["region"] = self._rank.regions.id_at(rows["pid"], rows["tid"], rows["start"])
        if topic == RECEIVES:
            self._receives.add(records(topic.with_region(self._rank.plan.has_regions).dtype, row_count(rows), rows))
        else:
            self.send(topic.with_region(self._rank.plan.has_regions), rows)

    def send(self, topic: Topic, rows: Columns) -> None:
        self._post(topic, records(topic.dtype, row_count(rows), rows))

    def finish(self) -> Mailed:
        for receives in self._receives.renumbered():
            self._post(RECEIVES.with_region(self._rank.plan.has_regions), receives)
        return self.mailed

    def _post(self, topic: Topic, rows: Array) -> None:
        if topic.name == COLLECTIVES.name:
            hashes = scatter(rows["comm"], rows["seq"])
        else:
            hashes = scatter(rows["channel"] + (rows["seq"] // STRETCH_MESSAGES).view(np.uint64))
        if self._rank.plan.for_clocks:
            if topic not in FOR_CLOCKS:
                return
            topic = FOR_CLOCKS[topic]
        partitions = self._rank.plan.partitions
        self._rank.mail.send(topic, (hashes % np.uint64(partitions)).astype(np.min_scalar_type(partitions)), rows)

    def _operation_id(self, call: str) -> int:
        number = names.operation_id(call)
        self.mailed.operations[number] = names.operation(call)
        return number


_OPERATION = ("name", "pid", "tid", "unfinished", "role", "bytes", "comm", "seq", "peer", "root", "tag", "request")


class EndpointScan(Scan[None, Mailed]):
    reads: ClassVar = {"mpi_api": (*_OPERATION, "site"), "mpi_requests": (*_OPERATION, "state", "posted")}

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._mailer = Mailer(rank)
        self._mailed = self._mailer.mailed
        self._completions = Completions()
        described = rank.reader.read("communicators", ["comm", "rank", "size", "remote_size"])
        order = np.argsort(described["comm"], kind="stable")
        # Each ends with the entry for a communicator that is not described.
        self._comms = np.append(described["comm"][order], np.uint64(0))
        self._places = np.append(described["rank"][order], 0)
        self._members = np.append((described["size"] + described["remote_size"])[order], 0)

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        if self.rank.reader.info.mpi_size == 1:  # it has no peers, whatever other tasks the launcher started
            return
        rows = {**rows, "rank": np.full(row_count(rows), self.rank.number, np.int32)}
        if table == "mpi_api":
            self._add_calls({**rows, "posted": rows["start"]})
        else:
            rows["lone"] = self._lone(rows)
        self._completions.add(table, rows)
        self._add_completed(watermark)

    def summary(self) -> dict[None, Mailed]:
        self._add_completed(LATEST)
        return {None: self._mailer.finish()}

    def _lone(self, requests: Columns) -> Array:
        first = changes(requests["tid"], requests["start"])
        lone: Array = first & np.roll(first, -1)
        if len(lone) < self.rank.reader.row_count("mpi_requests"):  # a call's rows may go on in another chunk
            lone[[0, -1]] = False
        return lone

    def _add_completed(self, watermark: int) -> None:
        requests, probes = self._completions.take(watermark)
        if requests:
            self._add_requests(requests)
        if probes:
            self._mail_probes(probes, np.ones(row_count(probes), bool))

    def _add_calls(self, rows: Columns) -> None:
        role, blocking, finished = rows["role"], rows["request"] == 0, rows["unfinished"] == 0
        never = np.zeros(len(role), bool)
        stage = np.where(blocking, np.where(finished, Stage.BLOCKING, Stage.UNFINISHED), Stage.POSTED)
        self._mail_sends({**rows, "cancelled": never}, role == Role.SEND)
        self._mail_send_calls(rows, (role == Role.SEND) & blocking & finished)
        self._mail_receives({**rows, "freed": never, "lone": ~never}, (role == Role.RECEIVE) & blocking & finished)
        self._mail_collectives({**rows, "stage": stage}, is_collective(role))

    def _add_requests(self, rows: Columns) -> None:
        role, state = rows["role"], rows["state"]
        started, cancelled = state == RequestState.STARTED, state == RequestState.CANCELLED
        freed, completed = state == RequestState.FREED, (state == RequestState.COMPLETED) & (rows["unfinished"] == 0)
        stage = np.where(completed, Stage.COMPLETED, Stage.POSTED)
        self._mail_sends({**rows, "cancelled": cancelled}, (role == Role.SEND) & (started | cancelled))
        self._mail_send_calls(rows, (role == Role.SEND) & completed)
        self._mail_receives({**rows, "freed": freed}, (role == Role.RECEIVE) & (completed | freed))
        self._mail_collectives({**rows, "stage": stage}, is_collective(role) & (started | completed))

    def _mail_sends(self, rows: Columns, chosen: Array) -> None:
        if rows := self._matchable_messages(rows, chosen, np.where(rows["cancelled"], -1, 1)):
            rows["channel"] = scatter(rows["comm"], rows["rank"], rows["peer"], rows["tag"])
            self._mailer.send(SENDS, rows)

    def _mail_send_calls(self, rows: Columns, chosen: Array) -> None:
        if rows := self._matchable_messages(rows, chosen, np.zeros(len(chosen), np.int64)):
            rows["channel"] = scatter(rows["comm"], rows["rank"], rows["peer"], rows["tag"])
            self._mailer.send_waiters(SEND_CALLS, rows)

    def _mail_probes(self, rows: Columns, chosen: Array) -> None:
        if rows := self._matchable_messages(rows, chosen, np.zeros(len(chosen), np.int64)):
            rows["channel"] = scatter(rows["comm"], rows["peer"], rows["rank"], rows["tag"])
            self._mailer.send_waiters(PROBES, rows)

    def _mail_receives(self, rows: Columns, chosen: Array) -> None:
        if rows := self._matchable_messages(rows, chosen, np.ones(len(chosen), np.int64)):
            rows["channel"] = scatter(rows["comm"], rows["peer"], rows["rank"], rows["tag"])
            self._mailer.send_waiters(RECEIVES, rows)

    def _mail_collectives(self, rows: Columns, chosen: Array) -> None:
        unknown = chosen & ((rows["comm"] == 0) | (rows["seq"] < 0))
        self._mailed.unmatched["unidentified_collective"] += int((unknown & (rows["stage"] != Stage.COMPLETED)).sum())
        if rows := select(rows, chosen & ~unknown):
            entry = np.searchsorted(self._comms[:-1], rows["comm"])
            entry[self._comms[entry] != rows["comm"]] = -1
            rows["place"], rows["members"] = self._places[entry], self._members[entry]
            rows["is_root"], rows["alone"] = rows["root"] == rows["rank"], np.ones(len(entry), bool)
            rows["setup"] = self.rank.by_name(rows["name"], names.is_setup)
            self._mailer.send_waiters(COLLECTIVES, rows)

    def _matchable_messages(self, rows: Columns, chosen: Array, weights: Array) -> Columns:
        """Counts the others by reason. A cancellation's weight is -1, which takes its send out of that count."""
        chosen = chosen & (rows["peer"] != Special.NULL_PROCESS)
        if not chosen.any():
            return {}
        for reason, applies in (
            ("unknown_communicator", rows["comm"] == 0),
            ("peer_outside_job", rows["peer"] == Special.OUTSIDE),
            ("no_sequence_number", (rows["seq"] < 0) | (rows["peer"] < 0)),
            ("peer_not_recorded", ~self.rank.plan.is_recorded(rows["peer"])),
        ):
            self._mailed.unmatched[reason] += int(weights[chosen & applies].sum())
            chosen &= ~applies
        return select(rows, chosen)


def is_collective(role: Array) -> Array:
    return (role >= Role.ALL_TO_ALL) & (role <= Role.LOOSE)
