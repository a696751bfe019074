"""What each program's recording must hold. The counts and sizes are those in programs/."""

import signal
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from gpu_check.recording import Recording
from gpu_check.table import SKIP, Result, compare, judge
from gpu_check.vendors import AMD, NVIDIA, Vendor
from hpcprof.store.schema import Direction, MemoryAction

MIB = 2**20
_CLOCK_SLACK_NS = 50_000  # vendors interpolate the GPU's clock onto the host's
_TIMER_SLACK_NS, _TIMER_SLACK_SHARE = 50_000, 0.02  # a pair of events also times the gaps around its kernel
_HIP_6_4 = 60_400_000


def streams(run: Recording, vendor: Vendor) -> Iterator[Result]:
    kernels = run.kernels("work")
    counts = sorted(Counter(row.stream for row in kernels).values())
    if vendor is AMD:  # the stream is an HSA queue, which HIP's streams may share
        yield judge("kernels in each queue", sum(counts) == 100 and not any(n % 25 for n in counts), f"{counts}")
    else:
        yield compare("kernels in each stream", counts, [25] * 4)
    yield compare("kernel name", sorted({row.name for row in kernels}), ["work(long long)"])
    yield compare("grid", sorted({(row.grid_x, row.grid_y, row.grid_z) for row in kernels}), [(256, 6, 2)])
    yield compare("block", sorted({(row.block_x, row.block_y, row.block_z) for row in kernels}), [(32, 2, 1)])
    bus_ids = {row.device: row.bus_id for row in run.rows("devices")}
    found = sorted({bus_ids.get(row.device, "") for row in kernels})
    yield compare("bus id", found, [run.facts["bus_id"].lower()])

    calls = run.rows(vendor.api_table)
    launched = {row.correlation: row.start for row in reversed(calls) if "Launch" in row.name}
    tied = [row for row in kernels if row.correlation and row.correlation in launched]
    yield compare("tied to a launch call", len(tied), 100)
    waited = max((row.end for row in calls if row.waits and "Synchronize" in row.name), default=0)
    inside = sum(
        launched[row.correlation] - _CLOCK_SLACK_NS <= row.start < row.end <= waited + _CLOCK_SLACK_NS for row in tied
    )
    yield compare("between launch and wait", inside, 100)


def graph(run: Recording, vendor: Vendor) -> Iterator[Result]:
    kernels = run.kernels("work")
    yield compare("kernels of a graph", len(kernels), 30)
    if vendor is NVIDIA:  # HIP may run a graph as plain launches
        yield compare("with the graph's id", list(Counter(row.graph for row in kernels if row.graph).values()), [30])


def copies(run: Recording, vendor: Vendor) -> Iterator[Result]:
    expected = {Direction.HOST_TO_DEVICE: [8 * MIB] * 3, Direction.DEVICE_TO_HOST: [6 * MIB] * 2}
    if vendor is NVIDIA:  # HIP does these with kernels
        expected |= {Direction.DEVICE_TO_DEVICE: [4 * MIB], Direction.FILL: [2 * MIB]}
    rows = [row for row in run.rows("memory_copy") if row.bytes >= MIB]  # a runtime makes small ones of its own
    for direction, sizes in expected.items():
        title = f"bytes, {direction.name.lower().replace('_', ' ')}"
        yield compare(title, [row.bytes for row in rows if row.direction == direction], sizes)


def allocations(run: Recording, vendor: Vendor) -> Iterator[Result]:
    if vendor is AMD and int(run.facts["runtime"]) < _HIP_6_4:
        yield Result("allocations", SKIP, "rocprofiler-sdk reports them from ROCm 6.4")
        return
    sizes = [6 * MIB, 10 * MIB, 14 * MIB]
    rows = [row for row in run.rows("memory_allocation") if row.bytes in sizes]
    yield compare("bytes allocated", [row.bytes for row in rows if row.action == MemoryAction.ALLOCATE], sizes)
    yield compare("bytes freed", [row.bytes for row in rows if row.action == MemoryAction.FREE], sizes[:2])


def timers(run: Recording, vendor: Vendor) -> Iterator[Result]:
    title = "times against GPU events"
    recorded = [row.end - row.start for row in run.kernels("work")[1:]]
    timed = [float(word) * 1e6 for word in run.facts["event_ms"].split()]
    if len(recorded) != len(timed):
        yield judge(title, False, f"{len(recorded)} kernels, expected {len(timed)}")
        return
    excess, ours, theirs = max(
        (abs(ours - theirs) - _TIMER_SLACK_NS - _TIMER_SLACK_SHARE * theirs, ours, theirs)
        for ours, theirs in zip(recorded, timed, strict=True)
    )
    yield judge(title, excess <= 0, f"worst: {ours / 1e6:.3f} ms against {theirs / 1e6:.3f} ms")


def sensors(run: Recording, vendor: Vendor) -> Iterator[Result]:
    samples = run.rows("device_samples")
    yield compare("sensors read", sorted({row.bus_id for row in samples}), [run.facts["bus_id"].lower()])
    if samples:
        last = samples[-1]
        limits = ((last.clock_mhz, 100, 5000), (last.power_mw, 1000, 3_000_000), (last.temperature_c, 1, 125))
        known = [low <= value <= high for value, low, high in limits if value != -1]
        detail = f"{last.clock_mhz} MHz, {last.power_mw} mW, {last.temperature_c} C"
        yield judge("sensors plausible", bool(known) and all(known), detail)


def abort(run: Recording, vendor: Vendor) -> Iterator[Result]:
    yield compare("end of an abort", f"{run.info.end_state} {run.info.exit_code}", f"signaled {128 + signal.SIGABRT}")
    yield compare("kernels before the abort", len(run.kernels("work")), 50)


def launches(run: Recording, vendor: Vendor) -> Iterator[Result]:
    yield compare("kernels at full rate", len(run.kernels("nothing")), 70_000)


def collective(run: Recording, vendor: Vendor) -> Iterator[Result]:
    gpus = int(run.facts["gpus"])
    calls = [row for row in run.rows("rccl_api") if row.name == "ncclAllReduce"]
    yield compare("all-reduces of 1 MiB", sum(row.bytes == MIB for row in calls), 5 * gpus)
    yield compare("communicators' sizes", list({row.comm: row.comm_size for row in calls if row.comm}.values()), [gpus])
    numbered = {(row.comm_rank, row.seq) for row in calls} & {(rank, n) for rank in range(gpus) for n in range(5)}
    yield compare("with rank and number", len(numbered), 5 * gpus)
    launched = {(row.collective, row.device) for row in run.rows("kernel_dispatch") if row.collective}
    yield compare("tied to a kernel", sum((row.correlation, row.device) in launched for row in calls), 5 * gpus)


def losses(runs: Mapping[str, Recording]) -> Iterator[Result]:
    yield compare("events dropped", sum(run.status.dropped for run in runs.values()), 0)
    # What an older ROCm cannot report is a skipped check already.
    warnings = {text: name for name, run in runs.items() for text in run.info.warnings if "from ROCm 6.4" not in text}
    yield judge("warnings", not warnings, " ".join(f"{name}: {text}" for text, name in warnings.items()) or "none")


CHECKS: dict[str, Callable[[Recording, Vendor], Iterator[Result]]] = {
    check.__name__: check
    for check in (streams, graph, copies, allocations, timers, collective, sensors, abort, launches)
}
