"""The reducer against the tests' own reference, on random jobs. TEST_DOSE multiplies their number."""

import os
from collections import Counter

import pytest
from support.random_job import RandomJob
from support.reference import CriticalPath, Matched

from hpcprof.reduce import waits
from hpcprof.reduce.critical_path import activities
from hpcprof.reduce.pipeline import reduce_locally

SEEDS = range(2 * int(os.environ.get("TEST_DOSE", "1")))
FLAWS = {"whole": {}, "absent": {"absent": 1}, "dropped": {"dropped": 0.1}, "both": {"absent": 1, "dropped": 0.3}}


def summed(pairs):
    sums = Counter()
    for key, value in pairs:
        sums += {key: value}
    return sums


def check_matching(report, matched):
    matching = report["matching"]
    counts = {key: matching[key] for key in ("messages", "collectives")} | matching["unmatched_endpoints"]
    counts.pop("without_kernel", None)
    assert +Counter(counts, incomplete=matching["incomplete_collectives"]) == matched.counts
    assert (matching["causality_violations"], matching["inconsistent_collectives"]) == (0, 0)


def check_waits(report, expected):
    for on_device, of in ((False, lambda rank: rank["time"]["mpi_wait_ns"]), (True, lambda r: r["gpu_comm_wait_ns"])):
        found = summed((rank["rank"], of(rank)) for rank in report["ranks"])
        assert found == summed((w.rank, w.end - w.start) for w in expected if (w.device is not None) == on_device)
    by_call = report["waits"]["by_call"]
    assert summed((e["call"], e["wait_ns"]) for e in by_call) == summed((w.name, w.end - w.start) for w in expected)
    assert summed((e["call"], e["waits"]) for e in by_call) == Counter(w.name for w in expected)
    for_rank = summed((w.late, w.end - w.start) for w in expected)
    assert report["stragglers"]
    assert all(entry["direct_wait_ns"] == for_rank[entry["rank"]] for entry in report["stragglers"])


def check_path(path, expected):
    parts = [((rank["rank"], key[:-3]), time) for rank in path["ranks"] for key, time in rank["parts"].items()]
    assert summed(parts) == expected.parts
    names = [((key, entry["name"]), entry["time_ns"]) for key in ("kernels", "copies", "calls") for entry in path[key]]
    assert summed(names) == expected.names
    assert summed((entry["name"], entry["time_ns"]) for entry in path["regions"]) == expected.regions
    assert path["rank_changes"] == expected.rank_changes


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize("devices", [False, True], ids=["hosts", "devices"])
def test_matching_waits_and_the_path_equal_the_reference(tmp_path, monkeypatch, devices, flaw, seed):
    job = RandomJob(f"{devices} {flaw} {seed}", devices, **FLAWS[flaw])
    job.write(tmp_path)
    if seed % 2:  # a small job is one slice of time otherwise
        monkeypatch.setattr(activities, "SLICE_ROWS", 25)
        monkeypatch.setattr(waits, "SLICE_CALLS", 1)
    report = reduce_locally(tmp_path, jobs=1, partitions=1 + seed % 3)
    matched = Matched(job)
    check_matching(report, matched)
    check_waits(report, matched.longest_waits())
    path = report["critical_path"]
    check_path(path, CriticalPath(job, matched.waits))
    elapsed = max(job.end[rank] for rank in job.ranks) - min(job.start[rank] for rank in job.ranks)
    assert path["length_ns"] == report["elapsed_ns"] == elapsed
    assert bool(path["blind_to"]) == (flaw != "whole")


def test_the_path_is_the_same_however_the_work_is_divided(tmp_path, monkeypatch):
    RandomJob(1, devices=True, dropped=0.05).write(tmp_path)
    whole = reduce_locally(tmp_path, jobs=1, partitions=1)["critical_path"]
    monkeypatch.setattr(activities, "SLICE_ROWS", 100)
    assert reduce_locally(tmp_path, jobs=2, partitions=5)["critical_path"] == whole
