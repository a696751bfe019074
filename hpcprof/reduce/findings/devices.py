"""Findings about how devices are fed: launches, copies and allocations, and a device that is slower than the others."""

from collections.abc import Callable, Iterator

from hpcprof.reduce.findings.finding import LEAST_COST_NS, LEAST_SHARE, finding
from hpcprof.reduce.results import Report
from hpcprof.reduce.wording import counted, duration, percent, shortened, size

_LEAST_SHARE_OF_SPAN = 0.1  # every run has some of these losses
_LEAST_SHARE_OF_RUN = 0.01
_LEAST_REPEATS = 100  # of launches or copies, for their number to be the fault
_LEAST_FREES = 10
_LEAST_PINNED_BYTES = 10**7  # for their rate to say what pinned memory can do

PINNING_ADVICE = (
    "Allocate those buffers with cudaMallocHost, register them with cudaHostRegister, or use pin_memory in PyTorch. "
    "Then they can be copied asynchronously, too."
)


def find(report: Report) -> list[Report]:
    sources = (_launch_bound, _small_copies, _pageable_copies, _allocations, _slow_device)
    return [found for source in sources for found in source(report)]


def _are_coupled(report: Report) -> bool:
    matched = report["matching"]["messages"] or report["matching"]["collectives"] or report["waits"]["total_ns"]
    return len(report["ranks"]) > 1 and bool(matched)


def saving(report: Report, loss: Callable[[Report], int]) -> tuple[int, Report] | None:
    """What the job gains if each rank is rid of the `loss` in its overheads, and the rank that sets that figure.

    Ranks that communicate gain at most what the median rank does. What one loses beyond that is the others' wait for
    it, which is a finding of its own.
    """
    # While a shared device works for another rank, nothing is lost.
    most = {rank: device["idle_ns"] or 0 for device in report["shared_devices"] for rank in device["ranks"]}
    losses = [
        (min(loss(rank["gpu_overheads"]), most.get(rank["rank"], rank["elapsed_ns"])), rank)
        for rank in report["ranks"]
        if rank["gpu_overheads"]
    ]
    if not losses:
        return None
    if _are_coupled(report):
        cost, rank = sorted(losses, key=lambda pair: pair[0])[(len(losses) - 1) // 2]
        # A rank that gains time and then waits for longer has gained nothing.
        slack = [(max(one["time"]["mpi_wait_ns"], one["gpu_comm_wait_ns"]), time) for time, one in losses]
        cost = min(cost, min(map(sum, slack)) - min(slack)[0])
    else:
        own, rank = max(losses, key=lambda pair: pair[1]["elapsed_ns"])
        lost = {rank["rank"]: time for time, rank in losses}
        then = max(other["elapsed_ns"] - lost.get(other["rank"], 0) for other in report["ranks"])
        cost = min(own, rank["elapsed_ns"] - then)
    least = max(_LEAST_SHARE_OF_SPAN * rank["gpu"]["span_ns"], _LEAST_SHARE_OF_RUN * report["recorded_ns"])
    return (cost, rank) if cost >= max(LEAST_COST_NS, least) else None


def where(report: Report, rank: Report) -> str:
    return f"on rank {rank['rank']}, for one, " if len(report["ranks"]) > 1 else ""


def _repeated(key: str) -> Callable[[Report], int]:
    return lambda overheads: overheads[key]["exposed_ns"] if overheads[key]["count"] >= _LEAST_REPEATS else 0


def _launch_bound(report: Report) -> Iterator[Report]:
    if found := saving(report, _repeated("launches")):
        cost, rank = found
        own = rank["gpu_overheads"]["launches"]
        evidence = [
            f"{where(report, rank)}the device was idle before {counted(own['count'], 'kernel')}, for a mean of "
            f"{duration(own['exposed_ns'] / own['count'])}, while the host did little but launch",
            f"that is {percent(own['exposed_ns'], rank['gpu']['span_ns'])} of its span",
        ]
        advice = (
            "Fuse short kernels, give each more work, or replay them as a CUDA or HIP graph. Do not wait for the "
            "device between launches."
        )
        yield finding(
            "launch_bound", "Launching kernels kept the device idle", cost, evidence, advice, at_ns=own["at_ns"]
        )


def _small_copies(report: Report) -> Iterator[Report]:
    if found := saving(report, _repeated("small_copies")):
        cost, rank = found
        own = rank["gpu_overheads"]["small_copies"]
        evidence = [
            f"{where(report, rank)}{own['count']:,} copies between host and device had a mean size of "
            f"{size(own['bytes'] / own['count'])}",
            f"they and the gaps before them took {duration(own['exposed_ns'])}, in which nothing else ran",
        ]
        advice = "Pack the data into one buffer and copy it once, or keep it on the device."
        yield finding(
            "small_copies", "Many small copies held up the device", cost, evidence, advice, at_ns=own["at_ns"]
        )


def pinned_rate(report: Report) -> int | None:
    """Bytes a second, where the run has enough copies of pinned memory to tell."""
    pinned = [rank["gpu_overheads"]["pinned_copies"] for rank in report["ranks"] if rank["gpu_overheads"]]
    moved, time = (sum(copies[key] for copies in pinned) for key in ("bytes", "total_ns"))
    return moved * 10**9 // time if moved >= _LEAST_PINNED_BYTES and time else None


def pageable_evidence(report: Report, rank: Report) -> str:
    own = rank["gpu_overheads"]["pageable_copies"]
    return (
        f"{where(report, rank)}{size(own['bytes'])} of pageable memory moved at "
        f"{size(own['bytes'] * 1e9 / own['total_ns'])}/s, and for {duration(own['exposed_ns'])} nothing else ran"
    )


def _pageable_copies(report: Report) -> Iterator[Report]:
    def loss(overheads: Report) -> int:
        own = overheads["pageable_copies"]
        slower = own["total_ns"] - own["bytes"] * 10**9 // (rate or 1)
        return int(own["exposed_ns"] * slower // own["total_ns"]) if slower > 0 else 0

    if (rate := pinned_rate(report)) and (found := saving(report, loss)):
        cost, rank = found
        evidence = [pageable_evidence(report, rank), f"pinned memory moved at {size(rate)}/s in this run"]
        at = rank["gpu_overheads"]["pageable_copies"]["at_ns"]
        yield finding(
            "pageable_copies", "Copies of pageable memory were slow", cost, evidence, PINNING_ADVICE, at_ns=at
        )


def _allocations(report: Report) -> Iterator[Report]:
    def loss(overheads: Report) -> int:
        made, freed = overheads["allocations"], overheads["frees"]
        if min(made["count"], freed["count"]) < _LEAST_FREES:
            return 0
        # What is allocated and kept has to be allocated anyway.
        return int(freed["exposed_ns"] + made["exposed_ns"] * min(made["count"], freed["count"]) // made["count"])

    if found := saving(report, loss):
        cost, rank = found
        made, freed = (rank["gpu_overheads"][key] for key in ("allocations", "frees"))
        evidence = [
            f"{where(report, rank)}the device stood idle {made['count']:,} times, for {duration(made['exposed_ns'])}, "
            f"while the host allocated, and for {duration(freed['exposed_ns'])} while it freed"
        ]
        advice = "Allocate before the loop and reuse the buffers, or take them from a pool, as cudaMallocAsync does."
        title = "Memory is allocated and freed inside the loop"
        yield finding("allocations_in_loop", title, cost, evidence, advice, at_ns=made["at_ns"])


def slow_kernel(slow: Report) -> str:
    others = f" So did {counted(slow['kernels'] - 1, 'other kernel')}." if slow["kernels"] > 1 else ""
    return (
        f"kernel '{shortened(slow['kernel'])}' took longer on device {slow['bus_id'] or slow['device']} of rank "
        f"{slow['rank']} than on the median device, at the same size: {duration(slow['mean_ns'])} against "
        f"{duration(slow['usual_ns'])}.{others}"
    )


def _slow_device(report: Report) -> Iterator[Report]:
    """Where ranks communicate, the others wait for this one, and the finding about that names the kernel."""
    if not report["slow_devices"] or _are_coupled(report):
        return
    slow = report["slow_devices"][0]
    place = slow["rank"], slow["device"]
    computed = {(device["rank"], device["device"]): device["compute_ns"] for device in report["devices"]}
    elapsed = {rank["rank"]: rank["elapsed_ns"] for rank in report["ranks"]}
    # The job gains only until another device, or another rank, is the last.
    leads = [computed[place] - time for other, time in computed.items() if other != place and other[0] == place[0]]
    leads += [elapsed[place[0]] - time for rank, time in elapsed.items() if rank != place[0]]
    cost = min([slow["excess_ns"], *leads])
    if cost >= max(LEAST_COST_NS, LEAST_SHARE * report["recorded_ns"]):
        title = f"A device of rank {slow['rank']} ran the same kernel more slowly"
        advice = (
            "Give that work to another device. If the delay stays with the device, check its clock, its power limit "
            "and who else uses it. If not, the kernel's data differs."
        )
        yield finding("slow_device", title, cost, [slow_kernel(slow)], advice, slow["rank"], slow["at_ns"])
