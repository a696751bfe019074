"""A responder and its children, on loopback, in one process."""

import os
import random
import socket
import threading
import time

import pytest
from support.damage import MUTATIONS, seeds

from hpcprof.clock import responder as responder_module
from hpcprof.clock.responder import Responder
from hpcprof.clock.slots import Holder
from hpcprof.clock.uplink import connect
from hpcprof.clock.wire import DATAGRAM_BYTES, STAMP, Kind, Message, seal, unseal


class Parent:
    def __init__(self):
        self.responder = Responder(["127.0.0.1"])
        self.holder = Holder("parent", self.responder.endpoints, self.responder.secret)
        self.reader, self.writer = os.pipe()
        self.thread = threading.Thread(target=self.responder.serve, args=(self.reader,), daemon=True)
        self.thread.start()

    def stop(self):
        os.write(self.writer, b"x")


@pytest.fixture
def parent():
    parent = Parent()
    yield parent
    parent.stop()
    parent.thread.join(30)
    parent.responder.close()
    os.close(parent.reader)
    os.close(parent.writer)


@pytest.fixture
def client():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.bind(("127.0.0.1", 0))
        client.settimeout(30)
        yield client


def datagram(secret, kind, serial=0):
    return seal(secret, Message(kind, 1, serial)) + STAMP.pack(0)


def connected(holder):
    deadline = time.monotonic() + 30
    while (found := connect(holder, 1, ["127.0.0.1"])) is None:
        assert time.monotonic() < deadline
    return found


def test_a_burst_keeps_a_few_round_trips_whose_times_are_in_order(parent):
    uplink, samples = connected(parent.holder)
    uplink.leave()
    assert 1 <= len(samples) <= 3
    for sample in samples:
        assert sample.parent == "parent"
        assert sample.sent < sample.parent_received <= sample.parent_sent < sample.received


def test_only_a_ping_with_the_secret_is_answered(parent, client):
    secret, rng = parent.holder.secret, random.Random(0)
    good = datagram(secret, Kind.PING, 7)
    noise = [b"", good[:-1], good + b"x", bytes([good[0], good[1] ^ 1]) + good[2:], rng.randbytes(9000)]
    noise += [datagram(bytes(32), Kind.PING), datagram(secret, Kind.PONG), datagram(secret, 200)]
    noise += [rng.randbytes(DATAGRAM_BYTES) for _ in range(20)]
    for item in [*noise, datagram(secret, Kind.PING, 99)]:
        client.sendto(item, parent.holder.endpoints[0])
    # Loopback keeps the order, so an answer to any of the noise would come first.
    answer = client.recv(1000)
    message, _ = unseal(secret, answer)
    assert (message.kind, message.serial, len(answer)) == (Kind.PONG, 99, len(good))


def test_a_damaged_datagram_is_refused_unless_only_its_time_changed():
    secret, signed = bytes(range(32)), DATAGRAM_BYTES - STAMP.size
    for seed in seeds(4000):
        rng = random.Random(seed)
        message = Message(rng.randrange(256), rng.getrandbits(64), rng.getrandbits(64), rng.getrandbits(64) - 2**63)
        whole = seal(secret, message) + rng.randbytes(STAMP.size)
        damaged = rng.choice(MUTATIONS)(whole, rng)
        intact = len(damaged) == len(whole) and damaged[:signed] == whole[:signed]
        time_ns = int.from_bytes(damaged[signed:], "little", signed=True)
        assert unseal(secret, damaged) == ((message, time_ns) if intact else None)


def test_a_parent_goes_on_answering_through_noise(parent, client):
    secret, endpoint = parent.holder.secret, parent.holder.endpoints[0]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as noisy:
        noisy.bind(("127.0.0.1", 0))
        for seed in seeds(20):
            rng = random.Random(seed)
            for _ in range(30):  # few enough for the socket's buffer
                fields = rng.choice([*Kind, 0, 255]), rng.getrandbits(64), rng.choice([0, 7, 2**64 - 1]), -(2**63)
                whole = seal(secret, Message(*fields)) + rng.randbytes(STAMP.size)
                damaged = rng.choice(MUTATIONS)(whole, rng)
                noisy.sendto(rng.choice([whole, damaged, rng.randbytes(rng.randrange(2000))]), endpoint)
            client.sendto(datagram(secret, Kind.PROBE, seed), endpoint)
            assert unseal(secret, client.recv(1000))[0][:3] == (Kind.PONG, 1, seed)


def test_a_child_finds_the_address_that_answers(parent, client):
    silent = client.getsockname()
    uplink, samples = connected(parent.holder._replace(endpoints=(silent, *parent.holder.endpoints)))
    uplink.leave()
    assert samples


def test_a_child_with_the_wrong_secret_gets_nothing(parent):
    assert connect(parent.holder._replace(secret=bytes(32)), 1, ["127.0.0.1"]) is None
    assert not parent.responder.has_answered


def test_a_stopped_parent_answers_until_its_child_says_goodbye(parent, client, monkeypatch):
    monkeypatch.setattr(responder_module, "_LINGER_NS", 600 * 10**9)
    client.connect(parent.holder.endpoints[0])
    for serial in range(3):
        client.send(datagram(parent.holder.secret, Kind.PING, serial))
        assert unseal(parent.holder.secret, client.recv(1000))[0].serial == serial
        parent.stop()
    client.send(datagram(parent.holder.secret, Kind.GOODBYE))
    parent.thread.join(30)
    assert not parent.thread.is_alive()


def test_a_parent_does_not_wait_for_ever_for_a_child_that_was_killed(parent, client):
    client.sendto(datagram(parent.holder.secret, Kind.PING), parent.holder.endpoints[0])
    client.recv(1000)
    parent.stop()
    parent.thread.join(30)
    assert not parent.thread.is_alive()
