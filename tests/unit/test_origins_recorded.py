"""What rank 3 of the MI300 job did while the others waited, worked out from the raw JSON and no clock alignment."""

import gzip
import json

import pytest
from support.traces import imported, trace

JOB = "kineto/amd-resnet-mi300-4rank"


def spans(events, wanted):
    return sorted((event["ts"], event["ts"] + event["dur"]) for event in events if wanted(event))


def time_inside(intervals, windows):
    """In microseconds. The windows do not overlap, and the intervals may."""
    total = 0
    for covered, stop in windows:
        for start, end in intervals:
            total += max(0, min(end, stop) - max(start, covered))
            covered = max(covered, min(end, stop))
    return total


def communicates(event):
    return event["cat"] == "kernel" and "ccl" in event["name"]


def test_the_report_says_what_rank_3_was_doing(tmp_path):
    ranks = []
    for rank in range(4):
        with gzip.open(trace(JOB) / f"rank{rank}.json.gz") as file:
            ranks.append([event for event in json.load(file)["traceEvents"] if event["ph"] == "X"])
    # A collective's kernels end together, so the longest began as much before rank 3's as it is longer.
    windows = []
    for kernels in zip(*(spans(events, communicates) for events in ranks), strict=True):
        lengths = [end - start for start, end in kernels]
        if min(lengths) == lengths[3] > 50:  # the sums; a broadcast takes under 20 us, and needs only its root
            windows.append((kernels[3][0] - (max(lengths) - lengths[3]), kernels[3][0]))
    held = sum(end - start for start, end in windows)
    work = spans(
        ranks[3], lambda event: event["cat"] in ("kernel", "gpu_memcpy", "gpu_memset") and not communicates(event)
    )
    idle = 1 - time_inside(work, windows) / held
    backward = time_inside(spans(ranks[3], lambda event: event["name"] == "aten::convolution_backward"), windows) / held

    report = imported(tmp_path, trace(JOB))[0].report()
    (origin,) = report["origins"]
    assert (origin["rank"], report["ranks"][3]["caused_wait_ns"]) == (3, pytest.approx(134.4e6, rel=0.005))
    assert origin["held_ns"] == pytest.approx(1000 * held, rel=0.01)
    assert origin["device_idle_ns"] / origin["held_ns"] == pytest.approx(idle, abs=0.01)
    (region,) = (entry for entry in origin["meanwhile"] if entry["name"] == "aten::convolution_backward")
    assert region["time_ns"] / origin["held_ns"] == pytest.approx(backward, abs=0.01)
    (finding,) = (finding for finding in report["findings"] if finding["kind"] == "straggler")
    assert "its host was in region 'aten::convolution_backward'" in finding["evidence"]
