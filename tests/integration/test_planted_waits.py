"""Real MPI programs with a planted cause. What it cost is taken from their own clock readings."""

import numpy as np
import pytest
from support.mpis import OPEN_MPI
from support.programs import APPS, ROOT

from hpcprof.reduce.pipeline import reduce_locally

RANKS, STEPS, DELAY_MS = 4, 8, 90
SOURCE = "planted_waits.c"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return OPEN_MPI.build(tmp_path_factory.mktemp("planted"), SOURCE, f"-I{ROOT / 'hpcprof/include'}", "-O0")


def record(program, folder, mode):
    """The report; and by step and rank, whether it was delayed, when its work was done and when it met the others."""
    output = OPEN_MPI.record(folder, RANKS, program, mode, STEPS, DELAY_MS).stdout
    rows = sorted([*map(int, line.split()[1:])] for line in output.splitlines() if line.startswith("ready"))
    table = np.array(rows).reshape(STEPS, RANKS, 5)
    return reduce_locally(folder, jobs=1), (table[..., 2] == 1, table[..., 3], table[..., 4])


def assert_cost(finding, delayed, ready, met):
    """The bounds are the same but on a busy machine, where the other ranks do not keep level."""
    late = np.where(delayed, ready, 0).max(axis=1, keepdims=True)
    least = (late[:, 0] - np.where(delayed, 0, np.where(met < late, met, ready)).max(axis=1)).clip(0).sum()
    most = (late[:, 0] - ready.min(axis=1)).sum()
    assert 0.9 * least <= finding["cost_ns"] <= 1.1 * most


def site_of(mode):
    lines = (APPS / SOURCE).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if mode in line.partition("  // ")[2].split())
    return f"communicate ({SOURCE}:{number})"


@pytest.mark.parametrize(
    ("mode", "rank", "kind", "call"),
    [
        ("slow_rank", 2, "collective", "MPI_Barrier"),
        ("region", 2, "collective", "MPI_Barrier"),
        ("chain", 0, "late_sender", "MPI_Recv"),
        ("late_root", 2, "late_root", "MPI_Bcast"),
        ("sub_communicator", 2, "collective", "MPI_Allreduce"),
        ("late_receiver", 2, "late_receiver", "MPI_Ssend"),
        ("nonblocking", 2, "late_sender", "MPI_Irecv"),
        ("polling", 2, "late_sender", "MPI_Irecv"),
    ],
)
def test_the_top_finding_names_the_planted_rank_and_its_cost(program, tmp_path, mode, rank, kind, call):
    report, clocks = record(program, tmp_path, mode)
    top, origin = report["findings"][0], report["origins"][0]
    assert (top["kind"], top["rank"], origin["pattern"]) == ("straggler", rank, "always")
    assert_cost(top, *clocks)
    at = origin["waited_at"]
    assert (at["kind"], at["call"], at["site"]) == (kind, call, site_of(mode))
    assert f"at {site_of(mode)}" in top["evidence"]
    assert ("on a communicator of 2 ranks" in top["evidence"]) == (mode == "sub_communicator")
    if mode == "region":
        assert (at["region"], origin["slower_in"][0]["path"]) == (["step"], ["step", "physics", "chemistry"])
        assert "It took longer than its peers in region 'chemistry'." in report["verdict"]


@pytest.mark.parametrize(
    ("mode", "kind", "title"),
    [
        ("two_slow", "slow_ranks", "Ranks 1, 3 made the others wait"),
        ("moving", "moving_straggler", "A different rank is late each time"),
    ],
)
def test_several_late_ranks_make_one_finding(program, tmp_path, mode, kind, title):
    report, clocks = record(program, tmp_path, mode)
    top = report["findings"][0]
    assert (top["kind"], top["title"], top["rank"]) == (kind, title, None)
    assert_cost(top, *clocks)


@pytest.mark.parametrize("mode", ["balanced", "balanced_ring"])
def test_a_balanced_program_names_no_rank(program, tmp_path, mode):
    report, (_, ready, _) = record(program, tmp_path, mode)
    named = [found["title"] for found in report["findings"] if found["kind"] in ("straggler", "slow_ranks")]
    disturbed = np.ptp(ready, axis=1).sum() > 0.02 * report["elapsed_ns"]  # a busy machine makes true stragglers
    assert not named or disturbed
