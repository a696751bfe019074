"""Notes on what devices did: a low clock, growing memory, and pageable copies with nothing to compare them to."""

from collections import defaultdict
from collections.abc import Iterator

from hpcprof.reduce.findings.devices import PINNING_ADVICE, pageable_evidence, pinned_rate, saving
from hpcprof.reduce.notes.note import elsewhere, note
from hpcprof.reduce.results import Report
from hpcprof.reduce.wording import duration, size

_LEAST_SAMPLES = 5
_THROTTLED = 0.8  # of the highest clock. A healthy GPU under load stays a little below its boost.


def find(report: Report) -> Iterator[Report]:
    for source in (_throttled, _growing_memory, _pageable_copies):
        yield from source(report)


def _throttled(report: Report) -> Iterator[Report]:
    """An idle GPU lowers its clock, so only the samples taken while a kernel ran count."""
    sampled = [device for device in report["devices"] if device["busy_clock_mhz"]]
    highest: dict[str, int] = defaultdict(int)
    for device in sampled:
        highest[device["name"]] = max(highest[device["name"]], device["busy_clock_mhz"]["max"])

    def share(device: Report) -> float:
        return float(device["busy_clock_mhz"]["median"] / highest[device["name"]])

    slow = [one for one in sampled if one["busy_clock_mhz"]["samples"] >= _LEAST_SAMPLES and share(one) < _THROTTLED]
    if slow:
        worst = min(slow, key=share)
        evidence = [
            f"{worst['bus_id']} on {worst['host']}, of rank {worst['rank']}, ran kernels at a median of "
            f"{worst['busy_clock_mhz']['median']:,} MHz, where that model reached {highest[worst['name']]:,} MHz"
        ]
        sensors = (("temperature_c", 1, "C"), ("power_mw", 1000, "W"))
        if peaks := [f"{worst[key]['max'] // scale:,} {unit}" for key, scale, unit in sensors if worst[key]]:
            evidence.append(f"it peaked at {' and '.join(peaks)}")
        evidence += elsewhere(len({(device["host"], device["bus_id"]) for device in slow}) - 1, "GPU")
        advice = "Check its cooling and its power limit. nvidia-smi -q or amd-smi metric gives the reason."
        yield note("throttled_gpu", "A GPU is throttled", (device["rank"] for device in slow), evidence, advice)


def _growing_memory(report: Report) -> Iterator[Report]:
    if growing := [rank for rank in report["ranks"] if rank["memory_growth"]]:
        worst = max(growing, key=lambda rank: rank["memory_growth"]["to_bytes"] - rank["memory_growth"]["from_bytes"])
        growth = worst["memory_growth"]
        evidence = [
            f"on device {growth['device']} of rank {worst['rank']} the peak rose steadily from "
            f"{size(growth['from_bytes'])} to {size(growth['to_bytes'])} in {duration(growth['over_ns'])}",
            *elsewhere(len(growing) - 1, "rank"),
        ]
        advice = "Look for a buffer that each step allocates and none frees. A longer run may run out of memory."
        yield note(
            "growing_memory", "Device memory keeps growing", (rank["rank"] for rank in growing), evidence, advice
        )


def _pageable_copies(report: Report) -> Iterator[Report]:
    if not pinned_rate(report) and (found := saving(report, lambda own: own["pageable_copies"]["exposed_ns"])):
        evidence = [
            pageable_evidence(report, found[1]),
            "the run has too few pinned copies to show what they would save",
        ]
        ranks = (
            rank["rank"]
            for rank in report["ranks"]
            if rank["gpu_overheads"] and rank["gpu_overheads"]["pageable_copies"]["count"]
        )
        yield note("pageable_copies", "The device waits for copies of pageable memory", ranks, evidence, PINNING_ADVICE)
