"""Jobs of which hpcprof sees a part: the report covers that, and says what is absent and why."""

import sys

import pytest
from support.mpis import MPICH, OPEN_MPI, WHEEL
from support.programs import HPCPROF, ROOT, build, need, run
from support.recorded import ranks_in

import hpcprof

TORCHRUN = ROOT / "tests/doubles/torchrun"
HEADER = f"-I{hpcprof.get_include()}"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return WHEEL.build(tmp_path_factory.mktemp("partial"), "half_done.c", HEADER, "-ldl")


def warnings_in(folder):
    return " ".join(hpcprof.open(folder).report()["warnings"])


def test_two_programs_of_which_ranks_0_and_13_are_recorded(tmp_path):
    first, second = OPEN_MPI.build(tmp_path, "barriers.c"), tmp_path / "second"
    second.hardlink_to(first)
    record = [HPCPROF, "-o", tmp_path / "out"]
    run(*OPEN_MPI.launch(1), *record, first, ":", "-n", 12, second, ":", "-n", 1, *record, second)
    ranks = ranks_in(tmp_path / "out")
    assert [(rank.info.rank, rank.info.command, rank.counts("mpi_api")["MPI_Barrier"]) for rank in ranks] == [
        (0, [str(first)], 2),
        (13, [str(second)], 2),
    ]
    report = hpcprof.open(tmp_path / "out").report()
    assert (report["missing_ranks"], report["hang"]) == (list(range(1, 13)), None)
    assert report["warnings"][0].startswith("No data from ranks 1-12.")
    assert "sees one node" not in " ".join(report["warnings"])


def test_a_program_that_never_finalizes(tmp_path, program):
    WHEEL.record(tmp_path, 1, program, "unfinalized", status=None)
    (rank,) = ranks_in(tmp_path)
    assert (rank.info.exit_code, rank.counts("mpi_api")) == (0, {"MPI_Init": 1, "MPI_Barrier": 1})


def test_a_program_that_never_initializes(tmp_path, program):
    WHEEL.record(tmp_path, 2, program, "none")
    assert [rank.counts("marker_api") for rank in ranks_in(tmp_path)] == [{"started": 1}] * 2
    assert "No MPI call was seen on ranks 0-1" in warnings_in(tmp_path)


def test_an_empty_result_has_its_likely_causes(tmp_path, program):
    run(HPCPROF, "-o", tmp_path, "env", "-u", "LD_PRELOAD", program, "whole")
    text = " ".join(run(HPCPROF, "merge", tmp_path).stdout.split())
    assert "No events were recorded" in text and "clears LD_PRELOAD" in text and "statically linked" in text


def test_a_statically_linked_mpi_is_named(tmp_path):
    libraries = ["-l:libmpich.a", "-l:libhwloc.so.15", "-l:libucp.so.0", "-l:libucs.so.0", "-lm", "-ldl", "-pthread"]
    includes = [word for word in run(need(MPICH.cc), "-show").stdout.split() if word.startswith("-I")]
    static = build(tmp_path / "static", "half_done.c", HEADER, *includes, *libraries)
    MPICH.record(tmp_path / "out", 2, static, "whole")
    assert [rank.counts("marker_api") for rank in ranks_in(tmp_path / "out")] == [{"started": 1}] * 2
    assert "may be linked statically" in warnings_in(tmp_path / "out")


def test_each_worker_of_torchrun_has_a_file_before_its_first_event(tmp_path):
    run(HPCPROF, "-o", tmp_path, TORCHRUN, 2, "bash", "-c", "sleep 0; :")
    assert [(rank.info.rank, rank.info.launcher, rank.info.exit_code) for rank in ranks_in(tmp_path)] == [
        (0, "torchrun", 0),
        (1, "torchrun", 0),
    ]
    assert len(list(tmp_path.rglob("*.h5"))) == 2
    assert len({row.pid for row in ranks_in(tmp_path)[0].rows("modules")}) == 1  # its child needed no ring
    assert warnings_in(tmp_path) == ""


def test_in_front_of_a_launcher_the_other_nodes_are_explained(tmp_path, program):
    run(HPCPROF, "-o", tmp_path, TORCHRUN, 4, program, "none")
    assert [rank.counts("marker_api") for rank in ranks_in(tmp_path)] == [{"started": 1}] * 2
    assert "No data from ranks 2-3" in warnings_in(tmp_path)
    assert "hpcprof sees one node" in warnings_in(tmp_path)


def test_a_worker_that_failed_and_one_that_was_killed(tmp_path):
    run(HPCPROF, "-o", tmp_path, TORCHRUN, 2, "bash", "-c", "(($RANK)) && exit 3; kill -KILL $$", status=137)
    ends = [(rank.info.end_state, rank.info.exit_code) for rank in ranks_in(tmp_path)]
    assert ends == [("lost", None), ("exited", 3)]
    assert "Rank 0: From in front of the launcher, hpcprof cannot see which signal" in warnings_in(tmp_path)


@pytest.mark.parametrize(("options", "files"), [([], 3), (["--trace", "mpi_api"], 2)], ids=["events", "none"])
def test_a_launcher_keeps_a_file_only_if_it_made_events(tmp_path, options, files):
    script = f"import hpcprof, os; hpcprof.mark('launching'); os.system('{TORCHRUN} 2 true')"
    run(HPCPROF, "-o", tmp_path, *options, sys.executable, "-c", script)
    assert len(list(tmp_path.rglob("*.h5"))) == files


def test_a_launcher_whose_ranks_are_all_elsewhere(tmp_path):
    (tmp_path / "srun").symlink_to(need("sh"))
    result = run(HPCPROF, "-o", tmp_path, tmp_path / "srun", "-c", ":")
    assert "`srun hpcprof ./app` records all" in result.stderr
    assert "This is srun itself, and none of its ranks" in warnings_in(tmp_path)


def test_hpcprof_on_both_sides_of_the_launcher_records_once(tmp_path, program):
    run(HPCPROF, "-o", tmp_path, *WHEEL.launch(2), HPCPROF, program, "whole")
    assert [rank.counts("mpi_api")["MPI_Barrier"] for rank in ranks_in(tmp_path)] == [1, 1]
