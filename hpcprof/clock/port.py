"""UDP sockets whose datagrams are timed without giving up the interpreter's lock.

Python's own socket calls release the lock, and getting it back from a busy thread takes milliseconds, which would
count as network delay. So during a burst the C library is called through PyDLL, which keeps the lock.
"""

import ctypes
import errno
import select
import socket
import struct
from collections.abc import Iterable
from typing import NamedTuple

from hpcprof.clock.addresses import family
from hpcprof.clock.node import now_ns
from hpcprof.clock.wire import DATAGRAM_BYTES, STAMP

_ADDRESS_BYTES = 28  # a sockaddr_in6
_BUFFER_BYTES = DATAGRAM_BYTES + 1  # one more shows a datagram that is too long
_HOLD_US = 7000  # a little over the interpreter's switch interval, which the other end may need to get its own lock
_SPIN_NS = 150_000
_DONTWAIT = int(socket.MSG_DONTWAIT)

_libc = ctypes.PyDLL(None, use_errno=True)
_sendto, _recvfrom = _libc.sendto, _libc.recvfrom
_TRANSFER = (ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_char_p)
_sendto.argtypes, _sendto.restype = (*_TRANSFER, ctypes.c_uint), ctypes.c_ssize_t
_recvfrom.argtypes, _recvfrom.restype = (*_TRANSFER, ctypes.c_void_p), ctypes.c_ssize_t


class Arrival(NamedTuple):
    datagram: bytes
    time_ns: int
    sender: bytes  # a sockaddr


class Port:
    def __init__(self, local: str | None, remote: tuple[str, int] | None = None) -> None:
        """Binds to any free port of `local`. With `remote`, it hears from that address alone."""
        self._socket = socket.socket(family(remote[0] if remote else local or ""), socket.SOCK_DGRAM)
        try:
            self._socket.setblocking(True)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, _HOLD_US))
            if local:
                self._socket.bind((local, 0))
            if remote:
                self._socket.connect(remote)
        except OSError:
            self._socket.close()
            raise
        self.descriptor = self._socket.fileno()
        self.refused = False  # the remote port has turned out to be closed
        self._buffer = ctypes.create_string_buffer(_BUFFER_BYTES)
        self._sender = ctypes.create_string_buffer(_ADDRESS_BYTES)
        self._sender_bytes = ctypes.c_uint(_ADDRESS_BYTES)
        self._into = (self._sender, ctypes.addressof(self._sender_bytes))

    @property
    def endpoint(self) -> tuple[str, int]:
        address, number = self._socket.getsockname()[:2]
        return address, number

    def send(self, sealed: bytes, to: bytes | None = None) -> int:
        """Appends the time, sends, and returns that time. A datagram that cannot be sent counts as lost."""
        sent = now_ns()
        _sendto(self.descriptor, sealed + STAMP.pack(sent), DATAGRAM_BYTES, _DONTWAIT, to, len(to or b""))
        return sent

    def receive(self) -> Arrival | None:
        """Never waits."""
        return self._arrival(_recvfrom(self.descriptor, self._buffer, _BUFFER_BYTES, _DONTWAIT, *self._into), now_ns())

    def exchange(self, sealed: bytes, spin: bool, to: bytes | None = None) -> tuple[int, Arrival | None]:
        """Sends, and waits a few milliseconds for the next datagram.

        On a busy core, whatever runs between the two system calls delays one direction only, so next to nothing does.
        """
        descriptor, buffer, (sender, sender_bytes), to_bytes = self.descriptor, self._buffer, self._into, len(to or b"")
        size = -1
        sent = now_ns()
        _sendto(descriptor, sealed + STAMP.pack(sent), DATAGRAM_BYTES, _DONTWAIT, to, to_bytes)
        while spin and size < 0 and now_ns() - sent < _SPIN_NS:
            size = _recvfrom(descriptor, buffer, _BUFFER_BYTES, _DONTWAIT, sender, sender_bytes)
        if size < 0:
            size = _recvfrom(descriptor, buffer, _BUFFER_BYTES, 0, sender, sender_bytes)
        return sent, self._arrival(size, now_ns())

    def close(self) -> None:
        self._socket.close()

    def _arrival(self, size: int, time_ns: int) -> Arrival | None:
        if size < 0:
            self.refused |= ctypes.get_errno() == errno.ECONNREFUSED
            return None
        return Arrival(self._buffer.raw[:size], time_ns, self._sender.raw)


def readable(descriptors: Iterable[int], until_ns: int | None) -> list[int]:
    """Waits, without the interpreter's lock, until some can be read."""
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return [ready for ready, _ in poller.poll(None if until_ns is None else max(until_ns - now_ns(), 0) / 1e6)]
