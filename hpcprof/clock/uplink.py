"""The child's side of sampling: bursts of round trips to a parent."""

import contextlib
import os
import select
from collections.abc import Sequence
from typing import NamedTuple

from hpcprof.clock.addresses import family
from hpcprof.clock.node import now_ns
from hpcprof.clock.port import Port, Watch, hold_ns
from hpcprof.clock.slots import Holder
from hpcprof.clock.wire import Kind, Message, seal, unseal

_ROUND_TRIPS = 32
_BURST_NS = 120_000_000
_RESEND_NS = 40_000_000
_GRACE_NS = 10_000_000  # for a parent's other addresses to answer, once one has


class Sample(NamedTuple):
    """One round trip. `sent` and `received` are on this node's clock, the other two on the parent's."""

    parent: str
    sent: int
    parent_received: int
    parent_sent: int
    received: int

    @property
    def delay(self) -> int:
        return self.received - self.sent - (self.parent_sent - self.parent_received)


class Uplink:
    """A path to one of a parent's addresses."""

    def __init__(self, parent: Holder, port: Port, child: int) -> None:
        self.parent = parent
        self.port = port
        self._child = child
        self._serial = int.from_bytes(os.urandom(7), "little")
        self._unanswered: dict[int, int] = {}  # when each serial was sent

    def ping(self) -> None:
        self._serial += 1
        sealed = seal(self.parent.secret, Message(Kind.PING, self._child, self._serial))
        self._unanswered[self._serial] = self.port.send(sealed)

    def collect(self) -> Sample | None:
        """Reads one datagram, and returns the round trip that it completes, if any."""
        arrival = self.port.receive()
        if arrival is None or (opened := unseal(self.parent.secret, arrival.datagram)) is None:
            return None
        message, parent_sent = opened
        if message.kind != Kind.PONG or (sent := self._unanswered.pop(message.serial, None)) is None:
            return None
        return Sample(self.parent.clock, sent, message.received, parent_sent, arrival.time_ns)

    def burst(self, within_ns: int = _BURST_NS) -> list[Sample]:
        """The best round trips of a burst; none if the parent did not answer."""
        watch, deadline = Watch([self.port.descriptor]), now_ns() + within_ns
        samples: list[Sample] = []
        self._unanswered.clear()
        resend_at = hold_until = 0
        while len(samples) < _ROUND_TRIPS and (now := now_ns()) < deadline:
            if now >= resend_at:
                resend_at, hold_until = min(now + _RESEND_NS, deadline), now + hold_ns()
                self.ping()
            for _, events in watch.wait(resend_at, hold_until):
                if sample := self.collect():
                    samples.append(sample)
                    # Until the latest ping is answered, a new one would only queue behind it.
                    if self._serial not in self._unanswered:
                        resend_at = 0
                elif events & select.POLLERR:
                    deadline = 0  # the parent's port is closed
        self._tell(Kind.PAUSE)
        return _best(samples)

    def leave(self) -> None:
        """Tells the parent not to wait for this child, and closes the port."""
        self._tell(Kind.GOODBYE)
        self.port.close()

    def _tell(self, kind: Kind) -> None:
        self.port.send(seal(self.parent.secret, Message(kind, self._child)))


def connect(parent: Holder, child: int, local: Sequence[str] | None) -> tuple[Uplink, list[Sample]] | None:
    """The quickest path to `parent`, and a first burst. `local`, if given, holds the only addresses to send from."""
    uplinks = []
    for endpoint in parent.endpoints:
        sources: list[str | None] = [None] if local is None else [a for a in local if family(a) == family(endpoint[0])]
        if sources:
            with contextlib.suppress(OSError):  # no route
                uplinks.append(Uplink(parent, Port(sources[0], endpoint), child))
    answering = _answering(uplinks)
    bursts = [(uplink, samples) for uplink in answering if (samples := uplink.burst(_BURST_NS // len(answering)))]
    best = min(bursts, key=lambda burst: min(sample.delay for sample in burst[1]), default=None)
    for uplink in uplinks:
        if best is None:
            uplink.leave()
        elif uplink is not best[0]:
            uplink.port.close()
    return best


def _answering(uplinks: Sequence[Uplink]) -> list[Uplink]:
    """Asks all at once, so that addresses behind a firewall cost one wait between them."""
    silent = {uplink.port.descriptor: uplink for uplink in uplinks}
    answering = []
    deadline, resend_at = now_ns() + _BURST_NS, 0
    while silent and (now := now_ns()) < deadline:
        if now >= resend_at:
            resend_at = now + _RESEND_NS
            for uplink in silent.values():
                uplink.ping()
        for descriptor, events in Watch(list(silent)).wait(min(resend_at, deadline)):
            if silent[descriptor].collect():
                answering.append(silent.pop(descriptor))
                deadline = min(deadline, now_ns() + _GRACE_NS)
            elif events & select.POLLERR:
                del silent[descriptor]
    return answering


def _best(samples: Sequence[Sample]) -> list[Sample]:
    """The quickest way there and the quickest way back, which between them say all that the burst does."""
    if not samples:
        return []
    there = min(samples, key=lambda sample: sample.parent_received - sample.sent)
    back = min(samples, key=lambda sample: sample.received - sample.parent_sent)
    # Over a slow burst drift can outweigh delay, and then neither of those need be the quickest round trip.
    return sorted({there, back, min(samples, key=lambda sample: sample.delay)})
