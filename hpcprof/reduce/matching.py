"""Stage 2: matches one partition's endpoints, and mails the waits that it finds to their slices of time."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from hpcprof.reduce.arrays import records
from hpcprof.reduce.bandwidth import TransferKey, Transfers
from hpcprof.reduce.clock_errors import ClockErrors
from hpcprof.reduce.collectives import match_collectives
from hpcprof.reduce.endpoints import COLLECTIVES, PROBES, RECEIVES, SEND_CALLS, SENDS
from hpcprof.reduce.exchange import Mail, Topic
from hpcprof.reduce.messages import match_messages
from hpcprof.reduce.traffic import Layout, Traffic, measure_traffic
from hpcprof.store.codec import Array


class WaitKind(IntEnum):
    COLLECTIVE = 0
    LATE_SENDER = 1
    SETUP = 2
    LATE_RECEIVER = 3
    LATE_ROOT = 4  # mailed as COLLECTIVE, and told apart by its role
    DEVICE = 5  # the host for its device, which needs no matching


# `rank` waited from `start` to `end` for `late`. Its `arrival` is the same as `end`, but for the clocks' error.
# `role` and `members` are a collective's, and 0 for a message.
WAITS = Topic(
    "waits",
    np.dtype(
        [(name, "i8") for name in ("start", "end", "arrival")]
        + [(name, "i4") for name in ("rank", "late", "tid")]
        + [("operation", "u4"), ("kind", "u1"), ("role", "u1"), ("members", "i4"), ("site", "u4"), ("hidden", "i8")]
    ),
)


@dataclass
class Matching:
    traffic: Traffic
    messages: int = 0
    unmatched: Counter[str] = field(default_factory=Counter)  # endpoints, by reason
    collectives: Counter[str] = field(default_factory=Counter)  # by outcome
    causality_violations: int = 0
    violations_within_error: int = 0  # on the timeline alone: the clocks' error explains them
    waits_per_slice: Counter[int] = field(default_factory=Counter)
    transfers: dict[TransferKey, Transfers] = field(default_factory=dict)

    def absorb(self, other: "Matching") -> None:
        self.traffic.absorb(other.traffic)
        self.messages += other.messages
        self.unmatched += other.unmatched
        self.collectives += other.collectives
        self.causality_violations += other.causality_violations
        self.violations_within_error += other.violations_within_error
        self.waits_per_slice += other.waits_per_slice
        for key, transfers in other.transfers.items():
            self.transfers[key] = self.transfers[key] + transfers if key in self.transfers else transfers


@dataclass
class Matcher:
    errors: ClockErrors
    layout: Layout
    failed: list[int]  # ranks whose files broke off after some of their endpoints were mailed
    edges: Array  # slice n lasts from edges[n] up to edges[n + 1]
    has_regions: bool = False

    def __call__(self, partition: int, mail: Mail) -> Matching:
        result = self._match_messages(partition, mail)
        self._match_collectives(partition, mail, result)
        return result

    def _match_messages(self, partition: int, mail: Mail) -> Matching:
        send_calls, probes = (self._receive(topic, partition, mail) for topic in (SEND_CALLS, PROBES))
        found = match_messages(
            self._receive(SENDS, partition, mail), send_calls, self._receive(RECEIVES, partition, mail), probes
        )
        traffic = measure_traffic(self.layout, self.errors, found.sends, found.receives, send_calls)
        result = Matching(traffic, len(found.sends), found.unmatched)
        for kind, (calls, peers) in (
            *((WaitKind.LATE_SENDER, pair) for pair in found.late_senders),
            (WaitKind.LATE_RECEIVER, found.late_receivers),
        ):
            self._mail_waits(calls, peers["posted"], peers["rank"], np.full(len(calls), kind, np.uint8), mail, result)
        return result

    def _match_collectives(self, partition: int, mail: Mail, result: Matching) -> None:
        found = match_collectives(self._receive(COLLECTIVES, partition, mail), self.errors.comparable)
        result.collectives, result.transfers = found.outcomes, found.transfers
        kind = np.where(found.calls["setup"], WaitKind.SETUP, WaitKind.COLLECTIVE)
        self._mail_waits(found.calls, found.awaited_at, found.awaited, kind, mail, result)

    def _receive(self, topic: Topic, partition: int, mail: Mail) -> Array:
        topic = topic.with_region(self.has_regions and topic != SENDS)
        rows = mail.receive(topic, range(partition, partition + 1))
        return rows[~np.isin(rows["rank"], self.failed)] if self.failed else rows

    def _mail_waits(self, calls: Array, arrival: Array, late: Array, kind: Array, mail: Mail, result: Matching) -> None:
        # A call that ended before its peer can have arrived did not wait for that peer.
        comparable = self.errors.comparable(calls["rank"], late)
        impossible = comparable & (arrival - calls["end"] > self.errors.between(calls["rank"], late))
        result.causality_violations += int(impossible.sum())
        result.violations_within_error += int((comparable & ~impossible & (arrival > calls["end"])).sum())
        end = np.minimum(calls["end"], arrival)
        rows = np.flatnonzero((end > calls["start"]) & (late != calls["rank"]) & comparable & ~impossible)

        # A wait goes to every slice that it touches, so that each sees all the waiting within its time.
        first, last = (np.searchsorted(self.edges, times[rows], "right") - 1 for times in (calls["start"], end))
        copies = last - first + 1
        slices = np.repeat(last + 1 - np.cumsum(copies), copies) + np.arange(copies.sum())
        rows = np.repeat(rows, copies)

        fields = {name: calls[name][rows] for name in ("start", "rank", "tid", "operation", "site", "hidden")}
        for name in ("role", "members"):
            fields[name] = calls[name][rows] if name in (calls.dtype.names or ()) else np.zeros(len(rows), np.uint8)
        fields |= {"end": end[rows], "arrival": arrival[rows], "late": late[rows], "kind": kind[rows]}
        addresses = slices.astype(np.min_scalar_type(len(self.edges)))
        if self.has_regions:
            fields["region"] = calls["region"][rows]
        topic = WAITS.with_region(self.has_regions)
        mail.send(topic, addresses, records(topic.dtype, len(rows), fields))
        result.waits_per_slice += Counter(dict(enumerate(np.bincount(slices).tolist())))
