"""The tree that nodes form by claiming files."""

import stat
from collections import Counter

import pytest

from hpcprof.clock.slots import FAN_OUT, Holder, Slots


def holder(clock, port=4000):
    return Holder(clock, (("127.0.0.1", port),), bytes(range(32)))


def test_thousands_of_nodes_form_one_shallow_tree(tmp_path):
    nodes = {f"n{i}": Slots(tmp_path, "run", holder(f"n{i}")) for i in range(2000)}
    parents = {name: slots.holder(slots.above[0]).clock for name, slots in nodes.items() if slots.above}
    assert nodes.keys() - parents.keys() == {"n0"}
    assert all(len(nodes[parent].above) == len(nodes[child].above) - 1 for child, parent in parents.items())
    assert max(Counter(parents.values()).values()) == FAN_OUT
    assert max(len(slots.above) for slots in nodes.values()) <= 5


def test_only_the_owner_can_read_the_secrets(tmp_path):
    Slots(tmp_path, "run", holder("a"))
    Slots(tmp_path, "run", holder("a", 4001))
    (slot,) = (tmp_path / ".clock").iterdir()
    assert stat.S_IMODE(slot.stat().st_mode) == 0o600
    assert stat.S_IMODE(slot.parent.stat().st_mode) == 0o700


def test_a_later_sampler_of_the_same_clock_takes_the_slot_over(tmp_path):
    Slots(tmp_path, "run", holder("a"))
    child = Slots(tmp_path, "run", holder("b"))
    assert Slots(tmp_path, "run", holder("a", 4001)).above == []
    assert child.holder(child.above[0]) == holder("a", 4001)


def test_runs_do_not_share_a_tree(tmp_path):
    Slots(tmp_path, "first", holder("a"))
    assert Slots(tmp_path, "second/../x", holder("b")).above == []


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b'{"clock": "a", "endpo',
        b"\xff\x00",
        b"[1]",
        b'{"clock": "a", "endpoints": [["a-name", 1]], "secret": "' + b"00" * 32 + b'"}',
        b'{"clock": "a", "endpoints": [["127.0.0.1", 70000]], "secret": "' + b"00" * 32 + b'"}',
        b'{"clock": "a", "endpoints": [["127.0.0.1", 1]], "secret": ""}',
    ],
)
def test_an_unreadable_slot_counts_as_taken_until_it_is_complete(tmp_path, content):
    Slots(tmp_path, "run", holder("a"))
    (slot,) = (tmp_path / ".clock").iterdir()
    complete = slot.read_bytes()
    slot.write_bytes(content)
    child = Slots(tmp_path, "run", holder("b"))
    assert child.holder(child.above[0]) is None
    slot.write_bytes(complete)
    assert child.holder(child.above[0]) == holder("a")


def test_the_first_orphan_stands_in_for_a_silent_parent(tmp_path):
    Slots(tmp_path, "run", holder("gone"))
    first, second = Slots(tmp_path, "run", holder("a")), Slots(tmp_path, "run", holder("b"))
    assert len(first.above) == len(second.above) == 1
    assert [first.holder(slot).clock for slot in first.candidates()] == ["gone"]
    assert [second.holder(slot).clock for slot in second.candidates()] == ["gone", "a"]
