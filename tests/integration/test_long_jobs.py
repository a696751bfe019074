"""--max-size, --summary, and runs of empty polls."""

import pytest
from support import mpis
from support.handmade_job import totals
from support.recorded import ranks_in

from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.report.render import as_text

MPI = mpis.WHEEL
BUDGET = 2 << 20


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return MPI.build(tmp_path_factory.mktemp("long"), "long_job.c")


@pytest.mark.parametrize(("option", "steps"), [("--max-size=2M", 500), ("--summary", 40)])
def test_a_stall_is_found_in_what_was_left_out(program, tmp_path, option, steps):
    stalled_at = int(MPI.record(tmp_path, 2, option, program, steps, steps // 2).stdout)
    ranks = ranks_in(tmp_path)
    # Each event has 35 random bits, so 500 steps would take more than ten times the budget.
    assert all(rank.path.stat().st_size <= BUDGET for rank in ranks)
    for rank in ranks:
        calls = rank.rows("mpi_api")
        assert [row.seq for row in calls if row.name == "MPI_Allreduce"][-1] == steps - 1
        assert calls[-1].name == "MPI_Finalize"
        assert len({(row.start, row.end, row.tag) for row in calls}) == len(calls)

    report = reduce_locally(tmp_path, jobs=1)
    counts = {name: entry["count"] for name, entry in totals(report, "mpi_api").items()}
    assert not report["recording"]["dropped"]
    assert counts == {"MPI_Init": 2, "MPI_Send": 2 * steps * 10000, "MPI_Allreduce": 2 * steps, "MPI_Finalize": 2}
    assert totals(report, "mpi_api")["MPI_Allreduce"]["bytes"] == 2 * steps * 4
    assert report["recording"]["events"] + report["summary"]["events"] == sum(counts.values())

    stall = report["summary"]["stalls"][0]
    assert (stall["late_ranks"], stall["waiting_ranks"], stall["waiting_in"]) == ([1], [0], "MPI_Allreduce")
    in_job = stalled_at - ranks[1].info.start_ns + report["ranks"][1]["start_ns"]
    assert abs(stall["start_ns"] - in_job) < 10**9 and stall["length_ns"] > 15 * 10**8
    assert any(finding["kind"] == "stall" and finding["rank"] == 1 for finding in report["findings"])
    assert report["stragglers"][0]["rank"] == 1  # from the events around it
    assert all(sum(rank["time"].values()) == rank["elapsed_ns"] for rank in report["ranks"])
    assert "rank 1 made no progress; rank 0 waited in MPI_Allreduce" in " ".join(as_text(report).split())


@pytest.mark.parametrize("mpi", [MPI, mpis.OPEN_MPI], ids=lambda mpi: mpi.name)
def test_empty_polls_fold(mpi, tmp_path):
    result = mpi.record(tmp_path / "out", 2, mpi.build(tmp_path, "long_job.c"), "polls")
    polls, outside_ns = map(int, result.stdout.split())
    rank = ranks_in(tmp_path / "out")[0]
    tests = rank.rows("mpi_api", name="MPI_Test")
    assert sum(row.polls for row in tests) == polls - 1 and tests[-1].polls == 0
    assert len(tests) < 1000  # a run ends at a gap of a millisecond, of which half a second holds 500 at most
    assert len(rank.rows("mpi_requests")) == 1

    report = reduce_locally(tmp_path / "out", jobs=1)
    by_name = totals(report, "mpi_api")
    assert by_name["MPI_Test"]["count"] == by_name["MPI_Iprobe"]["count"] == polls
    time = report["ranks"][0]["time"]
    in_polls = by_name["MPI_Test"]["total_ns"] + by_name["MPI_Iprobe"]["total_ns"]
    (posted,) = rank.rows("mpi_api", name="MPI_Irecv")
    assert in_polls <= tests[-1].end - posted.end - outside_ns  # the program's own time is not the calls'
    assert time["mpi_wait_ns"] + time["mpi_transfer_ns"] >= in_polls > 0
