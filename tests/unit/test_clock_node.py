import socket
import time
from pathlib import Path

from hpcprof.clock import node
from hpcprof.clock.addresses import local_addresses


def test_both_readings_of_a_pair_are_taken_during_the_call():
    before = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW), time.time_ns()
    pair = node.wall_pair()
    after = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW), time.time_ns()
    assert before[0] <= pair[0] <= after[0]
    assert before[1] <= pair[1] <= after[1]


def test_the_clock_id_begins_with_the_host_name_even_without_proc(monkeypatch, tmp_path):
    complete = node.clock_id()
    monkeypatch.setattr(node, "Path", lambda path: tmp_path / Path(path).name)
    assert node.clock_id() != complete
    assert node.clock_id().startswith(socket.gethostname())
    assert complete.startswith(socket.gethostname())


def test_an_interface_restricts_the_addresses():
    assert "127.0.0.1" in local_addresses("lo")
    assert set(local_addresses("lo")) <= set(local_addresses(None))
    assert local_addresses("no-such-thing") == []
