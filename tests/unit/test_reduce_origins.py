"""What mending a late rank would save, on jobs whose answers are worked out by hand."""

import pytest
from support.handmade_job import HandmadeJob, waited

from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.store.schema import Role

MS = 10**6


def barriers(directory, work, steps=10, **options):
    """Each rank works for its milliseconds, and then all meet."""
    length = max(work) * MS + 1000
    job = HandmadeJob(directory, len(work), end=steps * length, **options)
    for step in range(steps):
        for rank in job:
            rank.collective(step * length + work[rank.rank] * MS, (step + 1) * length)
    return job


def found(report):
    return [(finding["kind"], finding["rank"], finding["cost_ns"] / MS) for finding in report["findings"]]


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        ([10, 10, 50, 10], [("straggler", 2, 400)]),
        ([10, 14, 50, 12], [("straggler", 2, 360)]),
        ([10, 45, 50, 10], [("slow_ranks", None, 400)]),
        ([10, 10, 10, 10], []),
    ],
)
def test_a_fix_saves_time_only_until_the_next_slowest_binds(tmp_path, work, expected):
    assert found(barriers(tmp_path, work).report()) == expected


@pytest.mark.parametrize(("work", "kind"), [([10, 10, 50, 49], "slow_host"), ([10, 10, 50, 10], "straggler")])
def test_a_rank_is_told_from_its_node(tmp_path, work, kind):
    (finding,) = barriers(tmp_path, work, info=lambda rank: {"host": f"n{rank // 2}"}).report()["findings"]
    assert (finding["kind"], finding["cost_ns"]) == (kind, 400 * MS)
    assert ("The rest of n1 kept up" in finding["evidence"]) == (kind == "straggler")


@pytest.mark.parametrize(("others", "saving"), [(10, 40), (35, 15), (49, 1)])
def test_a_delay_in_a_sub_communicator_costs_what_the_others_leave_room_for(tmp_path, others, saving):
    end = max(50, others) * MS + 2000
    job = HandmadeJob(tmp_path, 8, end=end)
    job.communicator(5, [0, 1])
    job[0].collective(10 * MS, 50 * MS + 10, comm=5)
    job[1].collective(50 * MS, 50 * MS + 10, comm=5)
    for rank in job:
        rank.collective(50 * MS + 20 if rank.rank < 2 else others * MS, end)
    (origin,) = (origin for origin in job.report()["origins"] if origin["rank"] == 1)
    assert origin["saving_ns"] == pytest.approx(saving * MS, abs=100)
    assert (origin["waited_at"]["members"], origin["at_ns"]) == (2, 10 * MS)


def test_a_rank_that_lost_events_does_not_hide_the_saving(tmp_path):
    job = HandmadeJob(tmp_path, 4, end=500 * MS)
    job[0].status["dropped"] = 5
    for step in range(10):
        for rank in job:
            if rank.rank or step > 4:
                rank.collective((50 * step + (49 if rank.rank == 2 else 9)) * MS, 50 * (step + 1) * MS, seq=step)
    assert found(job.report()) == [("straggler", 2, 400)]


@pytest.mark.parametrize(("hidden", "expected"), [(0, 40), (30, 10), (40, 0)])
def test_a_wait_on_the_device_costs_only_what_compute_does_not_hide(tmp_path, hidden, expected):
    job = HandmadeJob(tmp_path, 2, end=51 * MS)
    for rank, arrival in zip(job, (10, 50), strict=True):
        call = {"role": Role.ALL_TO_ALL, "comm": 7, "seq": 0, "comm_rank": rank.rank, "comm_size": 2}
        rank.add("rccl_api", "ncclAllReduce", 0, 10, correlation=1, device=0, **call)
        rank.add("kernel_dispatch", "solve", 0, arrival * MS, device=0)
        rank.add("kernel_dispatch", "ncclDevKernel_AllReduce", arrival * MS, 51 * MS, device=0, collective=1)
    job[0].add("kernel_dispatch", "update", 10 * MS, (10 + hidden) * MS, device=0, stream=2)
    report = job.report()
    (origin,) = report["origins"]
    assert (origin["rank"], origin["saving_ns"], report["waits"]["total_ns"]) == (1, expected * MS, 40 * MS)
    assert (origin["slower_in"][0]["name"], origin["device_idle_ns"]) == ("solve", 0)
    assert [cost for kind, _, cost in found(report) if kind == "straggler"] == [expected] * bool(expected)


@pytest.mark.parametrize(("until", "expected"), [(50, 40), (20, 0)])
def test_polling_is_waiting_unless_work_lies_between(tmp_path, until, expected):
    job = HandmadeJob(tmp_path, 2, end=60 * MS)
    job[0].send(50 * MS, 50 * MS + 10, peer=1)
    job[1].add("mpi_api", "MPI_Test", 10 * MS, until * MS, polls=4000, between_ns=(until - 11) * MS)
    job[1].add("mpi_api", "MPI_Test", 50 * MS + 5, 50 * MS + 20)
    job[1].request(50 * MS + 5, 50 * MS + 20, Role.RECEIVE, 0, "MPI_Irecv", posted=9 * MS, request=1)
    job[1].status["folded_polls"] = True
    report = job.report()
    assert waited(report) == [0, expected * MS]
    assert sum(report["ranks"][1]["time"].values()) == 60 * MS


def test_the_host_waiting_for_its_device_is_given_by_call_and_region(tmp_path):
    job = HandmadeJob(tmp_path, 1)
    job[0].add("hsa_api", "hsa_signal_wait", 110, 390, waits=1)
    job[0].add("hip_api", "hipDeviceSynchronize", [100, 600], [400, 700], waits=1)
    job[0].add("marker_api", "solve", 50, 500)
    entries = job.report()["waits"]["by_site"]
    assert [(entry["kind"], entry["call"], entry["region"], entry["wait_ns"], entry["at_ns"]) for entry in entries] == [
        ("device", "hipDeviceSynchronize", ["solve"], 300, 100),
        ("device", "hipDeviceSynchronize", [], 100, 600),
    ]


def test_the_saving_does_not_depend_on_the_periods(tmp_path, monkeypatch):
    whole = barriers(tmp_path, [10, 14, 50, 12], steps=30).report()
    monkeypatch.setattr("hpcprof.reduce.endpoints.SAMPLE_STRIDE", 1)
    for name, value in {"SAMPLE_STRIDE": 1, "SLICE_CALLS": 5, "PERIOD_WAITS": 10}.items():
        monkeypatch.setattr(f"hpcprof.reduce.waits.{name}", value)
    assert reduce_locally(tmp_path, jobs=1)["origins"] == whole["origins"]
