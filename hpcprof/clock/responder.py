"""The parent's side of sampling: it answers pings with the node's time."""

import os
from collections.abc import Sequence

from hpcprof.clock.node import now_ns
from hpcprof.clock.port import Port, Watch, hold_ns
from hpcprof.clock.wire import Kind, Message, seal, unseal

_MAX_PORTS = 16
_LINGER_NS = 300_000_000


class Responder:
    def __init__(self, addresses: Sequence[str]) -> None:
        self.secret = os.urandom(32)
        self.has_answered = False
        self._children: set[int] = set()  # those that have not said goodbye
        self._hold_until_ns = 0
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
        watch = Watch([*self._ports, stop_descriptor])
        while self._answer(watch, None):
            pass
        watch, deadline = Watch(list(self._ports)), now_ns() + _LINGER_NS
        while self._children and now_ns() < deadline:
            self._answer(watch, deadline)

    def close(self) -> None:
        for port in self._ports.values():
            port.close()

    def _answer(self, watch: Watch, until_ns: int | None) -> bool:
        """False once a descriptor that is not a port can be read."""
        for descriptor, _ in watch.wait(until_ns, self._hold_until_ns):
            port = self._ports.get(descriptor)
            if port is None:
                return False
            arrival = port.receive()
            if arrival is None or (opened := unseal(self.secret, arrival.datagram)) is None:
                continue
            kind, child, serial, _ = opened[0]
            if kind == Kind.PING:
                self._children.add(child)
                self.has_answered = True
                self._hold_until_ns = arrival.time_ns + hold_ns()
                port.send(seal(self.secret, Message(Kind.PONG, child, serial, arrival.time_ns)), arrival.sender)
            else:
                self._hold_until_ns = 0
                if kind == Kind.GOODBYE:
                    self._children.discard(child)
        return True
