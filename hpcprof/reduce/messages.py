"""Pairs the receives in some stretches of channels with their sends."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from hpcprof.reduce.arrays import Groups, changes, combine, dense, kept, sort_rows
from hpcprof.store.codec import Array


@dataclass
class Messages:
    sends: Array  # a row for each message, in both
    receives: Array
    # Each holds calls, and for each call the peer's side of its message.
    late_senders: list[tuple[Array, Array]]
    late_receivers: tuple[Array, Array]
    unmatched: Counter[str]  # endpoints, by reason


def match_messages(sends: Array, send_calls: Array, receives: Array, probes: Array) -> Messages:
    sends, receives, unmatched = pair_messages(sends, receives)
    timed = ~receives["freed"]
    late_senders = [(kept(receives, timed), kept(sends, timed)), _held_up(probes, sends, sends)]
    return Messages(sends, receives, late_senders, _held_up(send_calls, sends, receives), unmatched)


def pair_messages(sends: Array, receives: Array) -> tuple[Array, Array, Counter[str]]:
    """A send and a receive for each message, sorted by channel and seq; and the other endpoints, by reason."""
    sends = _without_cancelled(sends)
    channel = dense(np.concatenate([sends["channel"], receives["channel"]]))
    seq = np.concatenate([sends["seq"], receives["seq"]])

    # One group per message, which should hold a send and then a receive.
    key = combine(channel, seq, np.arange(len(seq)) >= len(sends))
    order = np.argsort(key)
    groups = Groups(channel[order], seq[order])
    send, receive = order[groups.firsts], order[groups.firsts + groups.sizes - 1] - len(sends)
    alone = groups.sizes == 1
    paired = (groups.sizes == 2) & (send < len(sends)) & (receive >= 0)
    unmatched = Counter(
        no_receive=int((alone & (receive < 0)).sum()),
        no_send=int((alone & (receive >= 0)).sum()),
        duplicate_sequence_number=int(groups.sizes[~alone & ~paired].sum()),
    )

    sends, receives = sends.take(send[paired]), receives.take(receive[paired])
    # A freed receive never learned the message's size, and holds that of its buffer.
    fits = np.where(receives["freed"], sends["bytes"] <= receives["bytes"], sends["bytes"] == receives["bytes"])
    unmatched["sizes_differ"] = 2 * int((~fits).sum())
    return kept(sends, fits), kept(receives, fits), unmatched


def _held_up(calls: Array, sends: Array, peers: Array) -> tuple[Array, Array]:
    """The calls that were running when the peer's side of their message was posted, and those rows of `peers`.

    A send that returned earlier was buffered, and needed nobody. `sends` are sorted by channel and seq, and `peers`
    has a row for each.
    """
    if not len(sends) or not len(calls):
        return calls[:0], peers[:0]
    key = combine(*(np.concatenate([sends[name], calls[name]]) for name in ("channel", "seq")))
    message = np.minimum(np.searchsorted(key[: len(sends)], key[len(sends) :]), len(sends) - 1)
    posted = peers["posted"][message]
    held = np.flatnonzero((key[message] == key[len(sends) :]) & (calls["start"] < posted) & (posted <= calls["end"]))
    return calls.take(held), peers.take(message[held])


def _without_cancelled(sends: Array) -> Array:
    if not sends["cancelled"].any():
        return sends
    identity = ("channel", "seq", "request")
    # A persistent request may send again with the same seq, so a cancellation belongs to the send just before it.
    sends = sort_rows(sends, *(sends[name] for name in (*identity, "posted", "cancelled")))
    cancels_previous = sends["cancelled"] & ~changes(*(sends[name] for name in identity))
    return kept(sends, ~sends["cancelled"] & ~np.roll(cancels_previous, -1))
