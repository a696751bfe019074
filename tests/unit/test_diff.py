import json

import pytest
from support.handmade_job import HandmadeJob
from support.programs import HPCPROF, run
from support.traces import imported, trace

from hpcprof.cli.main import main
from hpcprof.diff.comparison import compare

MS = 10**6


def job_of(folder, ranks=2, steps=4, kernel=10, slow=None, end=None, **options):
    """In each step a kernel of `kernel` ms, or `slow` on the last rank, and then a sum that takes 1 ms."""
    step = (max(kernel, slow or 0) + 1) * MS
    job = HandmadeJob(folder, ranks, end=end or steps * step, **options)
    for rank in job:
        length = (slow if slow and rank.rank == ranks - 1 else kernel) * MS
        for start in range(0, steps * step, step):
            rank.add("kernel_dispatch", "stencil", start, start + length)
            rank.collective(start + length, start + step)
            rank.add("marker_api", "step", start, start + step)
    return job


def written(folder, **options):
    job_of(folder, **options).close()
    return folder


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return written(tmp_path_factory.mktemp("base"))


@pytest.fixture
def diff(capsys, monkeypatch):
    monkeypatch.setattr("hpcprof.reduce.pipeline.default_jobs", lambda: 1)

    def call(*arguments, status=0):
        assert main(["diff", *map(str, arguments)]) == status
        out, err = capsys.readouterr()
        if "--json" in arguments:
            return json.loads(out)
        assert all(line.isprintable() and len(line) + line.count("漢") <= 80 for line in out.splitlines())
        return " ".join((out or err).split())

    return call


def rows(found):
    return {row["name"]: row for row in found["names"]}


def test_count_is_told_from_time_per_call(base, tmp_path, diff):
    found = diff(base, written(tmp_path, steps=6, kernel=12), "--json")
    kernel = rows(found)["stencil"]
    assert (kernel["a"]["mean_ns"], kernel["b"]["mean_ns"]) == (40 * MS, 72 * MS)
    assert (kernel["from_count_ns"], kernel["from_each_ns"]) == (2 * 10 * MS, 6 * 2 * MS)
    assert rows(found)["step"]["change_ns"] == found["change_ns"] == (78 - 44) * MS
    assert sum(part["change_ns"] for part in found["time"]) == found["change_ns"]
    assert found["verdict"] == [
        "B is slower than A: 78.0 ms against 44.0 ms (+77.3%).",
        "Look first at the kernel stencil: +32.0 ms per rank, mostly from its count (+50.0%).",
    ]
    assert found["caveats"] == []


def test_one_slow_kernel_is_named_and_not_the_waiting_that_it_causes(tmp_path, diff):
    text = diff(written(tmp_path / "a", ranks=4), written(tmp_path / "b", ranks=4, slow=20))
    assert "the kernel stencil: +10.0 ms per rank and +40.0 ms on the slowest (rank 3), mostly from the time" in text
    assert "MPI_Allreduce 4.00 ms 34.0 ms +30.0 ms same +750%" in text


def test_one_slow_region_is_named_and_not_the_one_that_waits(tmp_path, diff):
    for name, slow in (("a", 10), ("b", 30)):
        job = HandmadeJob(tmp_path / name, 4, end=(slow + 1) * MS)
        for rank in job:
            arrival = (slow if rank.rank == 1 else 10) * MS
            rank.collective(arrival, job.end)
            for region, start, end in (("solve", 0, arrival), ("sum", arrival, job.end), ("main", 0, job.end)):
                rank.add("marker_api", region, start, end)
        job.close()
    assert "the region solve: +5.00 ms per rank and +20.0 ms on the slowest (rank 1)" in diff(
        *sorted(tmp_path.iterdir())
    )


def test_rank_counts_are_compared_by_means_over_all_ranks(base, tmp_path, diff):
    job = job_of(tmp_path, ranks=4, kernel=6)
    job[0].add("kernel_dispatch", "output", 0, 2 * MS)
    job.close()
    found = diff(base, tmp_path, "--json")
    assert [rows(found)["stencil"][side]["count"] for side in "ab"] == [4, 4]
    assert rows(found)["stencil"]["change_ns"] == -16 * MS
    assert (rows(found)["output"]["state"], rows(found)["output"]["change_ns"]) == ("appeared", MS // 2)
    assert "is 79% if the problem is the same, and 157% if it grew" in found["verdict"][0]  # 44 / 28
    text = diff(tmp_path, base)
    assert "output 500 us - -500 us gone" in text and "means over 4 ranks of A and 2 of B" in text


def test_the_limit_is_exact_and_has_its_own_exit_status(base, tmp_path):
    written(tmp_path, end=46_200_000)  # 44 ms and 5%
    assert "PASSED: elapsed time" in run(HPCPROF, "diff", base, tmp_path, "--fail-above", "5%").stdout
    assert "FAILED: elapsed time" in run(HPCPROF, "diff", base, tmp_path, "--fail-above", "4.9999%", status=3).stdout


def test_a_name_is_tested_on_its_slowest_rank(tmp_path, diff):
    a, b = written(tmp_path / "a", ranks=4, end=90 * MS), written(tmp_path / "b", ranks=4, slow=11, end=90 * MS)
    assert "about as long" in diff(a, b, "--fail-above", "5%")
    check = diff(a, b, "--fail-above", "5%", "--on", "stencil", "--json", status=3)["check"]
    assert [(test["a_ns"], test["b_ns"]) for test in check["tests"]] == [(40 * MS, 44 * MS)]
    diff(b, a, "--fail-above", "0%", "--on", "stencil", "--on", "step")


def test_a_name_that_vanishes_does_not_pass(base, tmp_path, diff):
    job = job_of(tmp_path)
    job[0].add("kernel_dispatch", "old", 0, MS)
    job.close()
    assert "UNDECIDED: the kernel old: only A" in diff(tmp_path, base, "--fail-above", "5%", "--on", "old", status=4)


def test_bad_input_is_named(base, tmp_path, diff, capsys):
    assert str(tmp_path / "none") in diff(base, tmp_path / "none", "--fail-above", "5%", status=1)
    assert "did you mean 'stencil'" in diff(base, base, "--fail-above", "5%", "--on", "stencl", status=1)
    assert "needs --fail-above" in diff(base, base, "--on", "stencil", status=1)
    for limit in ("0.05", "nan%", "-1%", "%"):
        with pytest.raises(SystemExit, match="2"):
            main(["diff", "a", "b", f"--fail-above={limit}"])
        assert "not a percentage" in capsys.readouterr().err


FLAWS = {
    "abnormal_end": lambda job: job[1].killed(),
    "missing_ranks": lambda job: (job.directory / "rank-1.h5").unlink(),
    "dropped": lambda job: job[0].status.update(dropped=3),
    "stalled": lambda job: job[0].status.update(stalled_ns=5 * MS),
    "paused": lambda job: job[0].add("pauses", "MPI_Pcontrol", 0, 5 * MS),
    "recorder": lambda job: job[0].writer.info.warnings.append("The trace is cut short."),
    "categories": lambda job: job[0].add("memory_copy", "copy", 0, MS),
    "sources": lambda job: job[0].writer.info.imported.update(format="CTF", rank_from="trace"),
}


@pytest.mark.parametrize("kind", FLAWS)
def test_a_flawed_run_neither_passes_nor_fails(base, tmp_path, diff, kind):
    job = job_of(tmp_path)
    FLAWS[kind](job)
    job.close()
    found = diff(tmp_path, base, "--fail-above", "5%", "--json", status=4)
    assert [obstacle["kind"] for obstacle in found["check"]["obstacles"]] == [kind]
    text = diff(base, tmp_path, "--fail-above", "5%", "--allow-partial", status=4 if kind == "abnormal_end" else 0)
    assert "Caveats" in text
    assert ("cannot be compared" if kind == "abnormal_end" else "see the caveats") in text


def test_an_allocation_is_not_listed_as_its_call_again(tmp_path, diff):
    job = job_of(tmp_path)
    for category in ("opencl_api", "memory_allocation"):
        job[0].add(category, "clCreateBuffer", 0, MS)
    job.close()
    text = diff(tmp_path, tmp_path, "--flat")
    assert [part.count("clCreateBuffer") for part in text.split(" Calls ")] == [1, 1]
    assert "A and B are the same launch" in text


def test_runs_of_different_levels_neither_pass_nor_fail(tmp_path, diff):
    a = written(tmp_path / "a", info=lambda rank: {"level": "1"})
    b = written(tmp_path / "b", info=lambda rank: {"level": "3", "trace_option": "mpi_api,hip_api"})
    text = diff(a, b, "--fail-above", "5%", status=4)
    assert "A was recorded with --level 1 and B with --level 3 --trace hip_api,mpi_api" in text


def test_a_new_category_at_the_same_level_does_not_stop_a_check(tmp_path, diff):
    a = written(tmp_path / "a", info=lambda rank: {"level": "1"})
    job = job_of(tmp_path / "b", info=lambda rank: {"level": "1"})
    job[0].add("memory_copy", "copy", 0, MS)
    job.close()
    assert "Only B has memory_copy events" in diff(a, tmp_path / "b", "--fail-above", "5%")


@pytest.mark.parametrize("category", ["kernel_dispatch", "marker_api"])
def test_a_name_beyond_a_cut_table_is_not_called_new(tmp_path, category):
    reports = []
    for name, rare in (("a", 1), ("b", 5000)):
        job = HandmadeJob(tmp_path / name, 1, end=MS)
        for number in range(1000):
            job[0].add(category, f"name {number}", 100 * number, 100 * number + 50)
        job[0].add(category, "rare", 200_000, 200_000 + rare)
        reports.append(job.report())
    found = compare(*reports)
    assert (rows(found)["rare"]["state"], rows(found)["rare"]["change_ns"]) == ("unknown", None)
    assert {row["state"] for row in found["names"]} == {"both", "unknown"}
    assert [caveat["run"] for caveat in found["caveats"] if caveat["kind"] == "cut"] == ["A", "B"]


def test_names_are_only_text(base, tmp_path, diff):
    job = job_of(tmp_path, info=lambda rank: {"command": ["\x1b]0;title\a", "漢" * 90]})
    for name in ("[bold red]markup[/]", "\x1b[2J\n", "漢" * 200, b"\xff", ""):
        job[0].add("kernel_dispatch", name, 0, 8 * MS)
        job[0].add("marker_api", name, 0, 8 * MS)
    job.close()
    for options in ([], ["--flat"]):
        text = diff(base, tmp_path, *options)
        assert all(shown in text for shown in ("[bold red]markup[/]", r"\x1b[2J\n", r"\xff", "(no name)"))


def test_a_saved_report_is_enough_for_a_baseline(base, tmp_path, diff, capsys):
    folder = written(tmp_path / "a", kernel=9)
    unmerged = diff(folder, base, "--json")
    assert main(["merge", str(folder), "--jobs", "1"]) == 0
    capsys.readouterr()
    for path in folder.glob("rank-*.h5"):
        path.unlink()
    assert diff(folder, base, "--json") == unmerged


def test_imports_of_two_ranks_of_a_real_job(tmp_path, diff):
    job = trace("kineto/amd-resnet-mi300-4rank")
    expected = json.loads(trace("expected-gpu-time.json").read_text())["kineto/amd-resnet-mi300-4rank"]
    for name, rank in (("a", 0), ("b", 3)):
        imported(tmp_path / name, job / f"rank{rank}.json.gz")
    found = diff(tmp_path / "a", tmp_path / "b", "--json", "--fail-above", "5%", status=4)
    comm = next(part for part in found["gpu"] if part["part"] == "comm")
    assert comm["change_ns"] == pytest.approx(expected["3"]["comm_ns"] - expected["0"]["comm_ns"], rel=1e-4)
    assert {"missing_ranks", "imported"} <= {caveat["kind"] for caveat in found["caveats"]}
