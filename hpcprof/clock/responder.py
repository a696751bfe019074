"""The parent's side of sampling: it answers pings with the node's time."""

import os
from collections.abc import Sequence

from hpcprof.clock.node import now_ns
from hpcprof.clock.port import Port, readable
from hpcprof.clock.wire import Kind, Message, seal, spins, unseal

_MAX_PORTS = 16
_TURN = 64  # datagrams of one port before the others are looked at
_LINGER_NS = 300_000_000


class Responder:
    def __init__(self, addresses: Sequence[str]) -> None:
        self.secret = os.urandom(32)
        self.has_answered = False
        self._children: set[int] = set()  # those that have not said goodbye
        # With a socket for each address, an answer comes from the address that was asked, as a child requires.
        self._ports: dict[int, Port] = {}
        failure = OSError("no network interface is up")
        for address in addresses[:_MAX_PORTS]:
            try:
                port = Port(address)
            except OSError as error:
                failure = error
            else:
                self._ports[port.descriptor] = port
        if not self._ports:
            raise failure
        self.endpoints = tuple(port.endpoint for port in self._ports.values())

    def serve(self, stop_descriptor: int) -> None:
        """Answers until `stop_descriptor` can be read, and then briefly, for the children's last bursts."""
        while stop_descriptor not in (ready := readable([*self._ports, stop_descriptor], None)):
            for descriptor in ready:
                self._answer(self._ports[descriptor])
        deadline = now_ns() + _LINGER_NS
        while self._children and now_ns() < deadline:
            for descriptor in readable(self._ports, deadline):
                self._answer(self._ports[descriptor])

    def close(self) -> None:
        for port in self._ports.values():
            port.close()

    def _answer(self, port: Port) -> None:
        arrival = port.receive()
        for left in reversed(range(_TURN)):
            if arrival is None or (opened := unseal(self.secret, arrival.datagram)) is None:
                return
            kind, child, serial, _ = opened[0]
            if kind == Kind.GOODBYE:
                self._children.discard(child)
            if kind not in (Kind.PING, Kind.PROBE):
                return
            self._children.add(child)
            self.has_answered = True
            pong = seal(self.secret, Message(Kind.PONG, child, serial, arrival.time_ns))
            if kind == Kind.PROBE or not left:
                port.send(pong, arrival.sender)
                return
            _, arrival = port.exchange(pong, spins(serial + 1), arrival.sender)
