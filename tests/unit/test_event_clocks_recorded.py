"""Alignment from events, on traces from real GPUs. The MI300 job ran on one node, so its own times are the truth."""

import gzip
import re

import numpy as np
import pytest
from support.traces import imported, trace

SHIFTS_S = (0, 7, -3, 40)


def first_kernels(run):
    starts = np.array([run.events("kernel_dispatch", rank, columns=["start"])["start"][0] for rank in run.ranks])
    return starts - starts[0]


def true_first_kernels(texts):
    kernels = (re.findall(rb'"cat": "kernel".*?"ts": ([0-9.]+)', text) for text in texts)
    starts = np.array([min(map(float, times)) for times in kernels]) * 1000
    return starts - starts[0]


def texts_of(name):
    return [gzip.decompress(path.read_bytes()) for path in sorted(trace(name).glob("*.json.gz"))]


@pytest.mark.parametrize("shifts", [(0, 0, 0, 0), SHIFTS_S], ids=["as recorded", "shifted"])
def test_the_mi300_job_names_rank_3_whatever_its_clocks_read(tmp_path, shifts):
    texts = texts_of("kineto/amd-resnet-mi300-4rank")
    for rank, (text, shift) in enumerate(zip(texts, shifts, strict=True)):
        moved = re.sub(rb'(?<="ts": )\d+', lambda whole, by=shift * 10**6: b"%d" % (int(whole[0]) + by), text)
        (tmp_path / f"rank{rank}.json").write_bytes(moved)
    run, _ = imported(tmp_path / "out", *sorted(tmp_path.glob("*.json")))
    report = run.report()
    assert [entry["rank"] for entry in report["stragglers"]] == [3]
    (sums,) = (entry for entry in report["waits"]["by_call"] if entry["call"] == "ncclAllReduce")
    assert (sums["late_rank"], sums["late_rank_wait_ns"]) == (3, pytest.approx(134.4e6, rel=0.02))
    assert [(clock["method"], clock["drift_ppm"]) for clock in report["clocks"][1:]] == [("events", None)] * 3
    errors = np.abs(first_kernels(run) - true_first_kernels(texts))
    bound = max(clock["error_ns"] for clock in report["clocks"])
    print(f"errors {errors.round()} ns; bound {bound} ns; waits {sums['late_rank_wait_ns']} ns")
    assert errors.max() <= 30_000
    assert bound == pytest.approx(1.7e6, rel=0.05)


def test_the_sampled_trace_moves_no_clock(tmp_path):
    run, _ = imported(tmp_path, trace("kineto/hta-sampled-2of128"))
    assert [clock["method"] for clock in run.report()["clocks"]] == ["reference", "wall"]
    apart = run.info(1).start_wall_ns - run.info(0).start_wall_ns
    first, second = (rank["start_ns"] for rank in run.report()["ranks"])
    assert second - first == apart
