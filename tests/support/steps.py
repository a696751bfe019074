"""tests/apps/steps.c, and its own record of what it did."""

import numpy as np

from hpcprof.store.reader import RankReader
from support.programs import ROOT, build, wait_until

_INCLUDE = f"-I{ROOT}/hpcprof/include"


def build_steps(folder, mpi=None):
    if mpi:
        return mpi.build(folder, "steps.c", _INCLUDE, "-DWITH_MPI", "-ldl")
    return build(folder / "steps", "steps.c", _INCLUDE, "-ldl")


def ledger(folder, rank):
    """The time on the node's clock just after each step."""
    path = folder / str(rank)
    if not path.exists() or not path.stat().st_size:
        return np.empty(0, np.int64)
    return np.fromfile(path, np.int64, count=np.fromfile(path, np.int64, count=1)[0], offset=8)


def steps_in(path):
    """The number of steps in a rank file, which must be the program's first ones, with no gap."""
    with RankReader(path) as reader:
        rows = reader.read("mpi_api", ["name", "tag", "unfinished"])
        tags = rows["tag"][(reader.names[rows["name"]] == "MPI_Send") & (rows["unfinished"] == 0)]
    assert np.array_equal(tags, np.arange(len(tags)) % 30000)
    return len(tags)


def wait_for_files(folder, count):
    return wait_until(lambda: len(found := sorted(folder.rglob("rank-*.h5"))) == count and found)


def check_nothing_before_the_crash_is_missing(folder, ledgers):
    """For two ranks on one clock, of which rank 1 crashed."""
    survivor, culprit = wait_for_files(folder, 2)
    crash = ledger(ledgers, 1)
    assert steps_in(culprit) == len(crash)
    assert steps_in(survivor) >= np.count_nonzero(ledger(ledgers, 0) <= crash[-1]) > 0
