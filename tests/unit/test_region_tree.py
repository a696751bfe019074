"""The tree of regions and its text, on handmade jobs."""

import json

import numpy as np
import pytest
from generate_job import Shape, generate
from support.handmade_job import NODE_ZERO, HandmadeJob
from support.regions import by_path, column

from hpcprof.cli.main import main
from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.report.render import as_text
from hpcprof.store.schema import MarkerKind, Role, Scope


def launch(rank, time, correlation, length, table="kernel_dispatch", **columns):
    rank.add("cuda_api", "cudaLaunchKernel", time, time + 1, correlation=correlation)
    rank.add(table, "work", 900, 900 + length, correlation=correlation, **columns)


def words(report, flat=False):
    return " ".join(as_text(report, flat).split())


def test_a_job_without_markers_has_no_regions(tmp_path, monkeypatch):
    monkeypatch.delattr("hpcprof.reduce.scan.Rank.regions")
    job = HandmadeJob(tmp_path, 2)
    for rank in job:
        rank.collective(100 * rank.rank, 200)
        launch(rank, 10, 1, 5)
    report = job.report()
    assert report["regions"] is None
    assert "Regions" not in as_text(report)


def test_spread_over_ranks_and_unfinished_ranges(tmp_path):
    job = HandmadeJob(tmp_path, 4)
    for rank, length in enumerate((100, 400, 250)):
        job[rank].add("marker_api", "solve", 10, 10 + length)
        job[rank].add("marker_api", "checkpoint", 20, 20, kind=MarkerKind.MARK)
        job[rank].add("marker_api", "main", 0, 1000, unfinished=rank == 1)
    report = job.report()
    spread = {"ranks": 3, "total_ns": 750, "min_ns": 100, "mean_ns": 250, "max_ns": 400, "max_rank": 1}
    assert by_path(report)["main/solve"]["inclusive"] == spread
    assert column(report, "exclusive") == {"main": 2250, "main/solve": 750}
    assert column(report, "unfinished") == {"main": 1}
    assert "*main 3 750 ns 1.00 us" in words(report)
    assert "solve 3 250 ns 250 ns 100 ns 400 ns 1 checkpoint 3 - mark" in words(report)


def test_concurrent_tasks_share_their_threads_time(tmp_path):
    job = HandmadeJob(tmp_path, 1)
    for name, start, end, task in (("parse", 30, 50, 1), ("fetch", 20, 60, 2), ("fetch", 10, 80, 1)):
        job[0].add("marker_api", name, start, end, scope=Scope.TASK, task=task)
    job[0].add("marker_api", "loop", 0, 100)
    launch(job[0], 15, 1, 3)
    launch(job[0], 40, 2, 5)  # either task may have made this call
    report = job.report()
    assert column(report, "inclusive") == {"loop": 100, "loop/fetch": 70, "loop/fetch/parse": 20}
    assert column(report, "exclusive") == {"loop": 30, "loop/fetch": 50, "loop/fetch/parse": 20}
    assert column(report, "summed_ns")["loop/fetch"] == 110
    assert column(report, "kernel_ns") == {"loop": 8, "loop/fetch": 3}


def test_recursion_counts_once_by_name(tmp_path):
    job = HandmadeJob(tmp_path, 1)
    for name, start in (("cycle", 20), ("smooth", 10), ("cycle", 0)):
        job[0].add("marker_api", name, start, 100 - start)
    launch(job[0], 50, 1, 7)
    report = job.report()
    cycle = report["regions"]["by_name"][0]
    assert (cycle["name"], cycle["count"], cycle["kernel_ns"]) == ("cycle", 2, 7)
    assert "cycle 2 80 ns 100 ns smooth 1 20 ns 80 ns" in words(report, flat=True)


def test_device_work_goes_to_where_it_was_launched(tmp_path):
    job = HandmadeJob(tmp_path, 1)
    job[0].add("marker_api", "upload", 10, 20, scope=Scope.DETACHED)
    job[0].add("marker_api", "graph", 20, 30)
    launch(job[0], 10, 1, 3, "memory_copy")
    launch(job[0], 20, 2, 5)
    job[0].add("kernel_dispatch", "second of the graph", 950, 956, correlation=2)
    launch(job[0], 30, 3, 17)
    job[0].add("kernel_dispatch", "of another process", 22, 26, correlation=2, pid=9)
    job[0].add("memory_copy", "without a call", 22, 24)
    report = job.report()
    assert (column(report, "copy_ns"), column(report, "kernel_ns")) == ({"upload": 3}, {"graph": 11})
    assert report["regions"]["outside"]["kernel_ns"] == 17
    assert report["regions"]["unplaced"] == {"kernels": 1, "kernel_ns": 4, "copies": 1, "copy_ns": 2}
    assert "was not recorded: 1 kernel (4 ns) and 1 copy (2 ns)" in words(report)


def test_a_wait_inside_a_wait_counts_once_and_whole_though_a_pause_begins(tmp_path):
    job = HandmadeJob(tmp_path, 1)
    job[0].add("marker_api", "sync", 0, 100)
    job[0].add("hsa_api", "hsa_signal_wait", 20, 40, waits=1)
    job[0].add("hip_api", "hipDeviceSynchronize", 10, 50, waits=1)
    job[0].add("hip_api", "hipMalloc", 50, 60)
    job[0].add("pauses", "paused", 45, 70)
    report = job.report()
    assert (column(report, "device_wait_ns"), column(report, "inclusive")) == ({"sync": 40}, {"sync": 75})


def test_waits_for_peers_go_to_the_region_of_the_call(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    for rank in job:
        for name, start, end in (("sum", 0, 200), ("halo", 200, 400), ("gradients", 400, 420), ("step", 0, 500)):
            rank.add("marker_api", name, start, end)
        rank.collective(10 + 100 * rank.rank, 120)
        call = {"role": Role.ALL_TO_ALL, "comm": 5, "seq": 0, "comm_rank": rank.rank, "comm_size": 2}
        rank.add("rccl_api", "ncclAllReduce", 405, 410, correlation=4, **call)
        rank.add("kernel_dispatch", "ncclDevKernel_AllReduce", 600 + 70 * rank.rank, 700, collective=4)
        rank.collective(800 + 9 * rank.rank, 820)
    job[0].send(300, 305, 1)
    job[1].receive(260, 310, 0)
    report = job.report()
    assert column(report, "mpi_wait_ns") == {"step": 140, "step/sum": 100, "step/halo": 40}
    assert column(report, "mpi_ns") == {"step": 175, "step/sum": 120, "step/halo": 55}
    assert column(report, "gpu_comm_wait_ns") == {"step": 70, "step/gradients": 70}
    assert column(report, "kernel_ns") == {"step": 130, "step/gradients": 130}
    assert report["regions"]["outside"]["mpi_wait_ns"] == 9


def test_many_chunks_with_the_outermost_range_last_and_a_name_for_each_step(tmp_path):
    steps = 40_000
    job = HandmadeJob(tmp_path, 1, end=10 * steps)
    writer, begin = job[0].writer, 10 * np.arange(steps)
    names = np.stack([np.full(steps, writer.intern("solve")), [writer.intern(f"step {n}") for n in range(steps)]])
    times = {"start": np.stack([begin + 2, begin]), "end": np.stack([begin + 5, begin + 9])}
    writer.append(
        "marker_api", {"name": names.T.ravel(), **{key: NODE_ZERO + at.T.ravel() for key, at in times.items()}}
    )
    job[0].add("marker_api", "main", 0, 10 * steps)
    job[0].add("cuda_api", "cudaLaunchKernel", begin + 3, begin + 4, correlation=begin + 1)
    job[0].add("kernel_dispatch", "work", begin + 10**6, begin + 10**6 + 2, correlation=begin[::-1] + 1)
    report = job.report()
    nodes, named = by_path(report), {entry["name"]: entry for entry in report["regions"]["by_name"]}
    assert (nodes["main"]["exclusive"]["total_ns"], nodes["main"]["kernel_ns"]) == (steps, 2 * steps)
    assert (named["solve"]["inclusive"]["total_ns"], named["solve"]["kernel_ns"]) == (3 * steps, 2 * steps)
    folded = steps - 998  # main and solve are among the thousand
    assert nodes["main/(other_names)/solve"]["kernels"] == report["regions"]["folded"]["by_name"] == folded
    assert sum(node["inclusive"]["total_ns"] for node in nodes.values() if node["depth"] == 1) == 9 * steps
    assert report["totals"]["marker_api"]["distinct_names"] == steps + 2
    assert f"(other names) holds {folded:,} markers" in words(report)
    assert "(998 more) 998 - 8.98 us" in words(report)


def test_paths_that_are_too_deep_are_folded(tmp_path):
    job = HandmadeJob(tmp_path, 1)
    job[0].add("marker_api", "f", np.arange(100)[::-1], 1000 - np.arange(100)[::-1])
    launch(job[0], 500, 1, 7)
    report = job.report()
    deepest = by_path(report)["f/" * 64 + "(other_paths)"]
    assert (deepest["count"], deepest["exclusive"]["total_ns"], deepest["kernel_ns"]) == (36, 1000 - 2 * 64, 7)
    assert "(other paths) holds 36 markers" in words(report)
    assert max(map(len, as_text(report).splitlines())) <= 80


def test_ranks_that_share_no_names_keep_the_longest(tmp_path, monkeypatch):
    monkeypatch.setattr("hpcprof.reduce.region_scan.MOST_MERGED", 8)
    job = HandmadeJob(tmp_path, 6)
    for rank in job:
        for part in range(3):
            rank.add("marker_api", f"{rank.rank}.{part}", 10 * part, 10 * part + 5)
        rank.add("marker_api", "main", 0, 100)
    report = job.report()
    assert report["regions"]["paths"] <= 8
    assert column(report, "exclusive")["main"] == 6 * 85
    assert "too many different regions" in words(report)


@pytest.mark.parametrize("flat", [False, True])
def test_names_are_only_text(tmp_path, flat):
    job = HandmadeJob(tmp_path, 2)
    for number, name in enumerate(["[bold]x[/]", "\x1b[2J\n", "漢" * 5000, b"\xff", ""]):
        job[0].add("marker_api", name, number, 100 - number, domain=job[0].writer.intern("\a" * (number == 2)))
    launch(job[0], 50, 1, 7)
    text = as_text(job.report(), flat)
    for shown in ("[bold]x[/]", r"\x1b[2J\n", r"\x07: 漢", r"\xff", "(no name)"):
        assert text.count(shown) == 2
    assert all(line.isprintable() and len(line) + line.count("漢") <= 80 for line in text.split("\n"))


def test_selecting_channels(tmp_path, capsys):
    job = HandmadeJob(tmp_path, 1)
    for name, channel, start in (("inner", "", 20), ("gemm", "blas", 10), ("outer", "", 0)):
        job[0].add("marker_api", name, start, 100 - start, domain=job[0].writer.intern(channel))
    job.close()

    def printed(*arguments, status=0):
        assert main([*arguments, str(tmp_path)]) == status
        return " ".join("".join(capsys.readouterr()).split())

    error = "hpcprof: this run has no channel 'bals': its channels are 'blas', 'default'"
    assert printed("report", "--channel", "bals", status=1) == error
    assert "outer 1 20 ns 100 ns blas: gemm 1 20 ns 80 ns inner 1 60 ns 60 ns" in printed("merge")
    assert printed("report", "--channel", "bals", status=1) == error
    assert "outer 1 40 ns 100 ns inner 1 60 ns 60 ns" in printed("report", "--channel", "default")
    assert printed("report", "--channel", "blas").endswith("inclusive gemm 1 80 ns 80 ns")
    assert "blas: gemm" in printed("report", "--channel", "blas", "--channel", "")


def test_the_division_of_work_changes_nothing(tmp_path, monkeypatch):
    generate(tmp_path, Shape(ranks=4, steps=60, straggler=1))
    whole = reduce_locally(tmp_path, jobs=1, partitions=1)
    waited = sum(rank["time"]["mpi_wait_ns"] for rank in whole["ranks"])
    assert column(whole, "mpi_wait_ns")["step"] + whole["regions"]["outside"]["mpi_wait_ns"] == waited
    monkeypatch.setattr("hpcprof.reduce.scan.BATCH_FILES", 1)
    monkeypatch.setattr("hpcprof.reduce.regions.PERIOD_ROWS", 64)
    monkeypatch.setattr("hpcprof.reduce.spool._MEMORY_BYTES", 1)
    monkeypatch.setattr("hpcprof.reduce.waits.SLICE_CALLS", 256)
    monkeypatch.setattr("hpcprof.reduce.waits.PERIOD_WAITS", 64)
    assert json.dumps(reduce_locally(tmp_path, jobs=2, partitions=5)["regions"]) == json.dumps(whole["regions"])
