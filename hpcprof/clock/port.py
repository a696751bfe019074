"""UDP sockets whose datagrams are timed without giving up the interpreter's lock.

Python's own socket calls release the lock, and getting it back from a busy thread takes milliseconds, which would
count as network delay. So during a burst the C library is called through PyDLL, which keeps the lock.
"""

import ctypes
import math
import select
import socket
import struct
import sys
from collections.abc import Sequence
from typing import NamedTuple

from hpcprof.clock.addresses import family
from hpcprof.clock.node import now_ns
from hpcprof.clock.wire import DATAGRAM_BYTES, STAMP

_ADDRESS_BYTES = 28  # a sockaddr_in6
_POLLFD = struct.Struct("ihh")

_libc = ctypes.PyDLL(None)
_sendto, _recvfrom, _poll = _libc.sendto, _libc.recvfrom, _libc.poll
_TRANSFER = (ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_char_p)
_sendto.argtypes, _sendto.restype = (*_TRANSFER, ctypes.c_uint), ctypes.c_ssize_t
_recvfrom.argtypes, _recvfrom.restype = (*_TRANSFER, ctypes.c_void_p), ctypes.c_ssize_t
_poll.argtypes = (ctypes.c_char_p, ctypes.c_ulong, ctypes.c_int)


def hold_ns() -> int:
    """How long to keep the lock while waiting: a little more than the other end may need to get its own."""
    return int(min(sys.getswitchinterval(), 0.005) * 1e9) + 2_000_000


class Arrival(NamedTuple):
    datagram: bytes
    time_ns: int
    sender: bytes  # a sockaddr


class Port:
    def __init__(self, local: str | None, remote: tuple[str, int] | None = None) -> None:
        """Binds to any free port of `local`. With `remote`, it hears from that address alone."""
        self._socket = socket.socket(family(remote[0] if remote else local or ""), socket.SOCK_DGRAM)
        try:
            self._socket.setblocking(False)
            if local:
                self._socket.bind((local, 0))
            if remote:
                self._socket.connect(remote)
        except OSError:
            self._socket.close()
            raise
        self.descriptor = self._socket.fileno()
        self._buffer = ctypes.create_string_buffer(DATAGRAM_BYTES + 1)  # one more shows a datagram that is too long
        self._sender = ctypes.create_string_buffer(_ADDRESS_BYTES)
        self._sender_bytes = ctypes.c_uint(_ADDRESS_BYTES)
        self._sender_bytes_at = ctypes.addressof(self._sender_bytes)

    @property
    def endpoint(self) -> tuple[str, int]:
        address, number = self._socket.getsockname()[:2]
        return address, number

    def send(self, sealed: bytes, to: bytes | None = None) -> int:
        """Appends the time, sends, and returns that time. A datagram that cannot be sent counts as lost."""
        to_bytes = len(to) if to else 0
        sent = now_ns()
        _sendto(self.descriptor, sealed + STAMP.pack(sent), DATAGRAM_BYTES, 0, to, to_bytes)
        return sent

    def receive(self) -> Arrival | None:
        """None where nothing waits, or where the remote port has turned out to be closed."""
        size = _recvfrom(self.descriptor, self._buffer, DATAGRAM_BYTES + 1, 0, self._sender, self._sender_bytes_at)
        received = now_ns()
        return None if size < 0 else Arrival(self._buffer.raw[:size], received, self._sender.raw)

    def close(self) -> None:
        self._socket.close()


class Watch:
    """Waits until one of several descriptors can be read."""

    def __init__(self, descriptors: Sequence[int]) -> None:
        self._count = len(descriptors)
        self._table = ctypes.create_string_buffer(
            b"".join(_POLLFD.pack(descriptor, select.POLLIN, 0) for descriptor in descriptors),
            self._count * _POLLFD.size,
        )
        self._poller = select.poll()
        for descriptor in descriptors:
            self._poller.register(descriptor, select.POLLIN)

    def wait(self, until_ns: int | None, hold_until_ns: int = 0) -> list[tuple[int, int]]:
        """Descriptors and their poll events; perhaps none, even before `until_ns`. Keeps the lock at first."""
        now = now_ns()
        if now >= hold_until_ns:
            return self._poller.poll(None if until_ns is None else max(until_ns - now, 0) / 1e6)
        end = hold_until_ns if until_ns is None else min(until_ns, hold_until_ns)
        if _poll(self._table, self._count, max(math.ceil((end - now) / 1e6), 0)) <= 0:
            return []
        return [(descriptor, events) for descriptor, _, events in _POLLFD.iter_unpack(self._table.raw) if events]
