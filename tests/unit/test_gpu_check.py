"""The verdicts of `make gpu-check`, on rank files that a faultless probe would write, and on ones with one fault."""

import pytest
from gpu_check import checks, table
from gpu_check.recording import Recording
from gpu_check.table import FAIL, MEASURED, PASS, SKIP, Result
from gpu_check.vendors import AMD, NVIDIA

from hpcprof.store.info import RankInfo, Status
from hpcprof.store.schema import TABLES, Direction, MemoryAction
from hpcprof.store.writer import RankWriter

MS, MIB = 10**6, 2**20
BUS_ID = "0000:c1:00.0"
OUTPUT = "bus_id 0000:C1:00.0\nruntime 70051831\ngpus 2\nevent_ms 1.01 2.01 4.02\n"


def kernel(number, **columns):
    return {"name": "work(long long)", "start": number * MS, "end": (number + 1) * MS, "device": 0, **columns}


def faultless(case):
    """Rows by table, written down from the programs' source."""
    if case == "streams":
        shape = {"grid_x": 8 * 32, "grid_y": 3 * 2, "grid_z": 2, "block_x": 32, "block_y": 2, "block_z": 1}
        calls = [{"name": "cudaLaunchKernel", "start": n * MS, "end": n * MS, "correlation": n} for n in range(1, 101)]
        return {
            "kernel_dispatch": [kernel(n, stream=n % 4, correlation=n, **shape) for n in range(1, 101)],
            "cuda_api": [{"name": "cudaDeviceSynchronize", "end": 101 * MS, "waits": 1}, *calls],
            "devices": [{"device": 0, "bus_id": BUS_ID}],
        }
    if case == "copies":
        sizes = [(Direction.HOST_TO_DEVICE, 8)] * 3 + [(Direction.DEVICE_TO_HOST, 6)] * 2
        sizes += [(Direction.DEVICE_TO_DEVICE, 4), (Direction.FILL, 2), (Direction.FILL, 0)]
        return {"memory_copy": [{"direction": direction, "bytes": size * MIB} for direction, size in sizes]}
    if case == "allocations":
        actions = [MemoryAction.ALLOCATE] * 3 + [MemoryAction.FREE] * 2
        sizes = zip(actions, [6, 10, 14, 6, 10], strict=True)
        return {"memory_allocation": [{"action": action, "bytes": size * MIB} for action, size in sizes]}
    if case == "collective":
        pairs = [(n, rank) for n in range(5) for rank in range(2)]
        call = {"name": "ncclAllReduce", "bytes": MIB, "comm": 9, "comm_size": 2}
        return {
            "rccl_api": [
                call | {"seq": n, "comm_rank": rank, "device": rank, "correlation": n + 1} for n, rank in pairs
            ],
            "kernel_dispatch": [kernel(n, device=rank, collective=n + 1) for n, rank in pairs],
        }
    if case == "sensors":
        return {"device_samples": [{"bus_id": BUS_ID, "clock_mhz": 1980, "power_mw": 300_000, "temperature_c": -1}]}
    kernels = {
        "graph": lambda: [kernel(n, graph=5) for n in range(30)],
        "timers": lambda: [kernel(0), *(kernel(10 * ms, end=11 * ms * MS) for ms in (1, 2, 4))],
        "abort": lambda: [kernel(n) for n in range(50)],
        "launches": lambda: [{"name": "nothing()"}] * 70_000,
    }
    return {"kernel_dispatch": kernels[case]()}


def write(folder, tables, dropped=0, output=OUTPUT, **info):
    info = {"end_state": "signaled", "exit_code": 134, **info}
    writer = RankWriter(folder / "rank-0.h5", RankInfo(0, "run", "node", "node", 0, 0, **info))
    for name, rows in tables.items():
        columns = {}
        for column in TABLES[name].columns:
            values = [row.get(column.name, "" if column.text else column.default) for row in rows]
            columns[column.name] = list(map(writer.intern, values)) if column.text else values
        writer.append(name, columns)
    writer.close(Status(0, dropped))
    return Recording(folder, output)


def failures(case, run, vendor=NVIDIA):
    results = list(checks.CHECKS[case](run, vendor))
    assert results
    return [result.title for result in results if result.verdict != PASS]


@pytest.mark.parametrize("case", checks.CHECKS)
def test_a_faultless_recording_passes(case, tmp_path):
    assert failures(case, write(tmp_path, faultless(case))) == []


def test_an_empty_recording_passes_nothing(tmp_path):
    run = write(tmp_path, {}, end_state="exited", exit_code=0)
    for vendor in (NVIDIA, AMD):
        assert {result.verdict for check in checks.CHECKS.values() for result in check(run, vendor)} == {FAIL}


@pytest.mark.parametrize(
    ("case", "name", "change", "expected"),
    [
        ("streams", "kernel_dispatch", {"stream": 2}, ["kernels in each stream"]),
        ("streams", "kernel_dispatch", {"name": "_Z4workx"}, ["kernel name"]),
        ("streams", "kernel_dispatch", {"grid_x": 8}, ["grid"]),
        ("streams", "kernel_dispatch", {"block_y": 1}, ["block"]),
        ("streams", "kernel_dispatch", {"correlation": 0}, ["tied to a launch call", "between launch and wait"]),
        ("streams", "kernel_dispatch", {"start": 0}, ["between launch and wait"]),
        ("streams", "cuda_api", {"end": 100 * MS}, ["between launch and wait"]),
        ("streams", "devices", {"bus_id": "0000:01:00.0"}, ["bus id"]),
        ("graph", "kernel_dispatch", {"graph": 0}, ["with the graph's id"]),
        ("copies", "memory_copy", {"bytes": 4 * MIB}, ["bytes, host to device"]),
        ("allocations", "memory_allocation", {"bytes": 1}, ["bytes allocated"]),
        ("timers", "kernel_dispatch", {"start": 50 * MS, "end": 51 * MS}, ["times against GPU events"]),
        ("collective", "rccl_api", {"bytes": MIB // 4}, ["all-reduces of 1 MiB"]),
        ("collective", "rccl_api", {"comm": 8}, ["communicators' sizes"]),
        ("collective", "rccl_api", {"seq": 1}, ["with rank and number"]),
        ("collective", "kernel_dispatch", {"collective": 0}, ["tied to a kernel"]),
        ("sensors", "device_samples", {"power_mw": 300}, ["sensors plausible"]),
        ("abort", "kernel_dispatch", {"name": "other"}, ["kernels before the abort"]),
    ],
)
def test_one_wrong_row_fails_its_own_check(case, name, change, expected, tmp_path):
    tables = faultless(case)
    tables[name][0] |= change
    assert failures(case, write(tmp_path, tables)) == expected


def test_amd_may_share_queues_and_an_old_rocm_skips_allocations(tmp_path):
    tables = faultless("streams")
    tables["hip_api"] = tables.pop("cuda_api")
    tables["kernel_dispatch"] = [row | {"stream": row["stream"] % 3} for row in tables["kernel_dispatch"]]
    run = write(tmp_path, tables, output=OUTPUT + "runtime 60342131\n")
    assert failures("streams", run, AMD) == []
    assert [result.verdict for result in checks.allocations(run, AMD)] == [SKIP]


def test_loss_and_warnings_fail(tmp_path):
    assert list(checks.losses({"graph": write(tmp_path, {}, dropped=3, warnings=["Oh."])})) == [
        ("events dropped", FAIL, "3, expected 0"),
        ("warnings", FAIL, "graph: Oh."),
    ]


@pytest.mark.parametrize(
    ("verdicts", "status"), [([PASS, MEASURED], 0), ([PASS, FAIL, SKIP], 1), ([PASS, SKIP], 2), ([MEASURED], 2)]
)
def test_the_status_is_0_only_if_all_passed(verdicts, status):
    assert table.exit_status([Result("check", verdict, "") for verdict in verdicts]) == status


def test_the_table_fits_80_columns():
    results = [Result("grid", PASS, "1"), Result("graph", FAIL, "x" * 200), Result("sensors", SKIP, "no NVML")]
    lines = table.render({"gpu": "word " * 40}, results).splitlines()
    assert max(map(len, lines)) <= 80
    assert lines[-3:] == ["skipped   sensors                    no NVML", "", "1 passed, 1 failed, 1 skipped"]
