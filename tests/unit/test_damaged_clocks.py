"""Address files and samples as bad input. Nothing here opens a socket."""

import os
import random
import warnings

import numpy as np
import pytest
from support.damage import MUTATIONS, seeds
from support.handmade_job import NODE_ZERO, HandmadeJob

from hpcprof.clock.alignment import ClockEvidence, align
from hpcprof.clock.slots import Holder, Slots


def test_a_damaged_address_file_gives_a_usable_holder_or_none(tmp_path):
    Slots(tmp_path, "run", Holder("a", (("127.0.0.1", 4000), ("::1", 4001)), bytes(32)))
    (slot,) = (tmp_path / ".clock").iterdir()
    whole, child = slot.read_bytes(), Slots(tmp_path, "run", Holder("b", (), bytes(32)))
    found = []
    for seed in seeds(400):
        slot.write_bytes(MUTATIONS[seed % len(MUTATIONS)](whole, random.Random(seed)))
        found.append(child.holder(slot.name))
    assert None in found
    for holder in filter(None, found):
        assert len(holder.secret) == 32 and all(0 < port < 2**16 for _, port in holder.endpoints)
    for content in (b"[" * 10_000, whole.replace(b"4000", b"4e900")):
        slot.write_bytes(content)
        assert child.holder(slot.name) is None
    slot.unlink()
    os.mkfifo(slot)
    assert child.holder(slot.name) is None


def absurd_trips(chance):
    """Each is in order by itself, so that it reaches the fit, but they need not agree with each other or any clock."""
    count = chance.choice([1, 2, 3, 10, 200])
    sent, at_parent = (
        chance.choice([0, 2**60, -(2**60)]) + chance.integers(0, 2 ** chance.integers(1, 61), count) for _ in range(2)
    )
    if chance.random() < 0.5:
        at_parent = (sent * chance.choice([1, 1.001, 0.5, -1])).astype(np.int64)
    trip = chance.integers(1, 2 ** chance.integers(1, 34), count)
    return np.stack([sent, at_parent, at_parent + trip // 2, sent + trip], axis=1)


def test_absurd_samples_leave_every_map_in_order():
    times = np.linspace(0, 10**10, 50).astype(np.int64)
    for seed in seeds(60):
        chance = np.random.default_rng(seed)
        samples = {"a": {}, "b": {"a": absurd_trips(chance)}, "c": {"b": absurd_trips(chance)}}
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # such as numpy's, of an overflow
            maps = align({clock: ClockEvidence(0, 10**18, 10**10, samples[clock]) for clock in "abc"}, "a")
            for found in maps.values():
                mapped = found.to_common(times)
                assert found.error_ns >= 0 and (np.diff(mapped) > 0).all(), seed


@pytest.mark.parametrize(("own", "parents", "method"), [(0, 0, "samples"), (2**58, 0, "wall"), (0, -(2**58), "wall")])
def test_samples_from_outside_the_run_are_not_used(tmp_path, own, parents, method):
    job = HandmadeJob(tmp_path, 2, end=10**9, info=lambda rank: {"clock": f"node {rank}"})
    sent = NODE_ZERO + np.arange(0, 10**9, 10**8)
    at_parent = dict.fromkeys(["parent_received", "parent_sent"], sent + parents + 500)
    row = {"parent": job[1].writer.intern("node 0"), "sent": sent + own, "received": sent + own + 1000, **at_parent}
    job[1].writer.append("clock_samples", row)
    report = job.report()
    assert (report["clocks"][1]["method"], report["elapsed_ns"]) == (method, 10**9)
