"""The child's side of sampling: bursts of round trips to a parent."""

import contextlib
import os
import time
from collections.abc import Sequence
from typing import NamedTuple

from hpcprof.clock.addresses import family
from hpcprof.clock.node import now_ns
from hpcprof.clock.port import Arrival, Port, readable
from hpcprof.clock.slots import Holder
from hpcprof.clock.wire import Kind, Message, seal, spins, unseal

_ROUND_TRIPS = 32
_BURST_NS = 120_000_000
_RESEND_NS = 40_000_000
_OUT_OF_STEP_NS = 2_000_000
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

    def probe(self) -> None:
        sealed = self._next(Kind.PROBE)
        self._unanswered[self._serial] = self.port.send(sealed)

    def collect(self) -> Sample | None:
        """Reads one datagram, and returns the round trip that it completes, if any."""
        return self._completed(self.port.receive())

    def burst(self, within_ns: int = _BURST_NS) -> list[Sample]:
        """The best round trips of a burst; none if the parent did not answer."""
        deadline = now_ns() + within_ns
        samples: list[Sample] = []
        self._unanswered.clear()
        while len(samples) < _ROUND_TRIPS and now_ns() < deadline and not self.port.refused:
            if len(samples) % 3 == 2 and samples[-1].delay > _OUT_OF_STEP_NS:
                # Two busy recorders can each get the interpreter's lock just as the other loses its own.
                # Letting go of ours now brings it back while the parent holds its.
                sealed = self._next(Kind.PING)
                sent, arrival = self.port.send(sealed), None
                time.sleep(0.001)
            else:
                sent, arrival = self.port.exchange(self._next(Kind.PING), spins(self._serial))
            self._unanswered[self._serial] = sent
            if sample := self._completed(arrival):
                samples.append(sample)
            # Until the latest ping is answered, a new one would only queue behind it.
            resend_at = min(sent + _RESEND_NS, deadline)
            while self._serial in self._unanswered and now_ns() < resend_at and not self.port.refused:
                if readable([self.port.descriptor], resend_at) and (sample := self.collect()):
                    samples.append(sample)
        self._tell(Kind.PAUSE)
        return _best(samples)

    def leave(self) -> None:
        """Tells the parent not to wait for this child, and closes the port."""
        self._tell(Kind.GOODBYE)
        self.port.close()

    def _next(self, kind: Kind) -> bytes:
        self._serial += 1
        return seal(self.parent.secret, Message(kind, self._child, self._serial))

    def _completed(self, arrival: Arrival | None) -> Sample | None:
        if arrival is None or (opened := unseal(self.parent.secret, arrival.datagram)) is None:
            return None
        message, parent_sent = opened
        if message.kind != Kind.PONG or (sent := self._unanswered.pop(message.serial, None)) is None:
            return None
        return Sample(self.parent.clock, sent, message.received, parent_sent, arrival.time_ns)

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
                uplink.probe()
        for descriptor in readable(silent, min(resend_at, deadline)):
            if silent[descriptor].collect():
                answering.append(silent.pop(descriptor))
                deadline = min(deadline, now_ns() + _GRACE_NS)
            elif silent[descriptor].port.refused:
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
