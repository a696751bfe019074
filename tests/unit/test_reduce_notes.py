"""The notes on a job's set-up, and on faults that have no measured cost."""

import numpy as np
import pytest
from support.handmade_devices import kinds, sample_clock, use_gpu
from support.handmade_job import HandmadeJob
from support.programs import HPCPROF, run

from hpcprof.record.node_gpus import node_gpus
from hpcprof.store.schema import MemoryAction

SECOND = 10**9
GPUS = ["0000:07:00.0", "0000:0f:00.0", "0000:87:00.0", "0000:90:00.0"]


@pytest.fixture
def gpus(tmp_path):
    """From a stand-in for sysfs: two GPUs on each of two NUMA nodes, and what else a driver's folder holds."""
    driver = tmp_path / "sys/bus/pci/drivers/nvidia"
    (driver / "module").mkdir(parents=True)
    (driver / "0000:aa:00.0").symlink_to("gone")
    for place, bus_id in enumerate(GPUS):
        device = tmp_path / "sys/devices" / bus_id
        device.mkdir(parents=True)
        (driver / bus_id).symlink_to(device)
        near = {"numa_node": place // 2, "local_cpulist": ("0-7,16-23", "8-15,24-31")[place // 2]}
        for name, value in {"vendor": "0x10de", "device": "0x2330", **near}.items():
            (device / name).write_text(f"{value}\n")
    return node_gpus(tmp_path / "sys")


def test_the_gpus_are_read_from_sysfs(gpus, tmp_path):
    assert [gpu["bus_id"] for gpu in gpus] == GPUS
    assert gpus[2] == {"bus_id": GPUS[2], "model": "0x10de:0x2330", "numa_node": "1", "cpus": "8-15,24-31"}
    assert node_gpus(tmp_path / "nothing") == []


@pytest.mark.parametrize(
    ("bindings", "crowded"),
    [
        (["0", "1", "2"], []),
        (["0-2", "0-2", "0-2"], []),
        (["0-1", "1-2", "0-2"], []),
        (["", "", "nonsense"], []),
        (["0-1", "0-1", "0-1"], [[0, 1, 2]]),
        (["0-63", "5", "5"], [[1, 2]]),
        (["0", "1", "0-1"], [[0, 1, 2]]),
    ],
)
def test_ranks_on_the_same_cores(tmp_path, bindings, crowded):
    report = HandmadeJob(tmp_path, 3, info=lambda rank: {"cpus": bindings[rank]}).report()
    assert [note["ranks"] for note in report["notes"]] == crowded


def test_the_same_core_number_on_two_nodes(tmp_path):
    assert not HandmadeJob(tmp_path, 2, info=lambda rank: {"cpus": "0", "host": f"n{rank}"}).report()["notes"]


@pytest.mark.parametrize(
    ("used", "cpus", "visible", "expected"),
    [
        ((0, 2), ("0-3", "8-11"), "", []),  # the other two may be another job's
        ((0, 2), ("0-31", "0-31"), "0,1", []),
        ((0, 2), ("0-3", "8-11"), "0,1,2,3", ["unused_gpus"]),
        ((0, 0), ("0-3", "4-7"), "", ["shared_gpu", "unused_gpus"]),
        ((0, 0), ("0-3", "4-7"), "MIG-1", []),
        ((0, 2), ("0-3", "4-7"), "", ["far_gpu"]),
    ],
)
def test_where_the_gpus_are(tmp_path, gpus, used, cpus, visible, expected):
    facts = {"node_gpus": gpus, "environment": {"CUDA_VISIBLE_DEVICES": visible}}
    job = HandmadeJob(tmp_path / "run", 2, info=lambda rank: {"cpus": cpus[rank], **facts})
    for rank in job:
        use_gpu(rank, GPUS[used[rank.rank]])
        rank.add("kernel_dispatch", "kernel", 100, 900, device=0)
    notes = job.report()["notes"]
    assert kinds(notes) == expected
    if expected == ["far_gpu"]:
        assert notes[0]["ranks"] == [1] and "NUMA node 1" in notes[0]["evidence"]


def test_settings_that_differ_are_printed(tmp_path):
    def info(rank):
        own = {"NCCL_IB_HCA": f"mlx5_{rank}", "CUDA_VISIBLE_DEVICES": str(rank), "NCCL_ALGO": "Ring"}
        return {"environment": own | ({"NCCL_P2P_DISABLE": "1"} if rank == 2 else {})}

    (note,) = HandmadeJob(tmp_path, 4, info=info).report()["notes"]
    assert (note["ranks"], note["evidence"]) == ([2], "NCCL_P2P_DISABLE is unset on ranks 0-1, 3; '1' on rank 2.")
    assert note["evidence"] in run(HPCPROF, "report", tmp_path).stdout


@pytest.mark.parametrize(("busy_until", "throttled"), [(20, [[1]]), (4, [])])
def test_a_low_clock_counts_only_while_kernels_run(tmp_path, busy_until, throttled):
    job = HandmadeJob(tmp_path, 2, end=20 * SECOND)
    for rank in job:
        use_gpu(rank, GPUS[rank.rank])
        rank.add("kernel_dispatch", "kernel", 0, busy_until * SECOND, device=0)
        clocks = [1980] * 5 + [900 if rank.rank else 1850] * 15
        sample_clock(rank, GPUS[rank.rank], SECOND * np.arange(20), clocks)
    assert [note["ranks"] for note in job.report()["notes"]] == throttled


@pytest.mark.parametrize(("leaking_steps", "dropped", "grows"), [(80, 0, True), (30, 0, False), (80, 1, False)])
def test_memory_that_grows_to_the_end(tmp_path, leaking_steps, dropped, grows):
    job = HandmadeJob(tmp_path, 1, end=8100)
    start = 100 * np.arange(80)
    job[0].status["dropped"] = dropped
    job[0].add("kernel_dispatch", "kernel", start, start + 100, device=0)
    for time, size, action in (
        (start[:leaking_steps] + 5, 10**6, MemoryAction.ALLOCATE),
        (start + 10, 10**8, MemoryAction.ALLOCATE),
        (start + 90, 10**8, MemoryAction.FREE),
    ):
        job[0].add("memory_allocation", "memory", time, time, device=0, bytes=size, action=action)
    report = job.report()
    expected = {"device": 0, "from_bytes": 110 * 10**6, "to_bytes": 180 * 10**6, "over_ns": 7000}
    assert report["ranks"][0]["memory_growth"] == (expected if grows else None)
    assert kinds(report["notes"]) == ["growing_memory"] * grows
