"""The datagrams that samplers exchange.

Each is a signed body and then the sender's time. That time is read last, so that signing is no part of the measured
delay. All have one size: both directions take equally long, and an answer is never larger than its question.
"""

import hashlib
import hmac
import struct
from enum import IntEnum
from typing import NamedTuple

STAMP = struct.Struct("<q")
_BODY = struct.Struct("<BQQq")
_SIGNATURE_BYTES = 16
_SIGNED_BYTES = _BODY.size + _SIGNATURE_BYTES
DATAGRAM_BYTES = _SIGNED_BYTES + STAMP.size


class Kind(IntEnum):
    PING = 1  # another datagram will follow at once
    PROBE = 2  # a ping by itself
    PONG = 3
    PAUSE = 4  # this burst is over
    GOODBYE = 5  # and it was the last


class Message(NamedTuple):
    kind: int
    child: int  # tells a parent's children apart
    serial: int = 0  # a pong repeats its ping's
    received: int = 0  # in a pong, when the ping arrived


def spins(serial: int) -> bool:
    """Whether both ends spin, rather than sleep, while they wait for the datagrams of this round trip.

    Waking an idle core takes long and varies, but spinning keeps a busy core from the other end or is preempted. So a
    burst tries each in turn, and both ends do the same, which keeps the delay symmetric.
    """
    return serial & 8 != 0


def seal(secret: bytes, message: Message) -> bytes:
    """The datagram, up to the sender's time."""
    body = _BODY.pack(*message)
    return body + _signature(secret, body)


def unseal(secret: bytes, datagram: bytes) -> tuple[Message, int] | None:
    """The message and the sender's time, if the sender knew the secret."""
    body, signature = datagram[: _BODY.size], datagram[_BODY.size : _SIGNED_BYTES]
    if len(datagram) != DATAGRAM_BYTES or not hmac.compare_digest(signature, _signature(secret, body)):
        return None
    return Message(*_BODY.unpack(body)), STAMP.unpack_from(datagram, _SIGNED_BYTES)[0]


def _signature(secret: bytes, body: bytes) -> bytes:
    return hashlib.blake2s(body, key=secret, digest_size=_SIGNATURE_BYTES).digest()
