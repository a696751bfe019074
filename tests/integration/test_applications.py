"""Debian's builds of real applications, unmodified."""

import json
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path

from support.mpis import OPEN_MPI
from support.programs import HPCPROF, missing, need, run

import hpcprof


def example(path, target):
    if not Path(path).exists():
        missing(path)
    return shutil.copy(path, target)


def merged(folder):
    run(HPCPROF, "merge", folder)
    report = json.loads((folder / "report.json").read_text())
    assert not report["missing_ranks"] and not report["recording"]["dropped"]
    assert report["matching"]["causality_violations"] == report["matching"]["inconsistent_collectives"] == 0
    for rank in report["ranks"]:
        assert sum(rank["time"].values()) == rank["elapsed_ns"]
    return report


def thermodynamics(output):
    return re.search(r"^ *Step .*?(?=^Loop time)", output, re.MULTILINE | re.DOTALL)[0]


def test_lammps_counts_equal_eztraces_and_its_results_do_not_change(tmp_path):
    melt = [need("lmp"), "-in", example("/usr/share/lammps/examples/melt/in.melt", tmp_path)]
    plain = run(*OPEN_MPI.launch(2), *melt, cwd=tmp_path).stdout
    assert thermodynamics(OPEN_MPI.record(tmp_path / "out", 2, *melt, cwd=tmp_path).stdout) == thermodynamics(plain)

    run(*OPEN_MPI.launch(2), need("eztrace"), "-t", "openmpi", *melt, cwd=tmp_path)
    trace = run(need("otf2-print"), tmp_path / "lmp_trace/eztrace_log.otf2").stdout
    theirs = defaultdict(Counter)
    for location, call in re.findall(r'^ENTER +(\d+) +\d+ +Region: "(MPI_\w+)"', trace, re.MULTILINE):
        theirs[int(location)][call] += 1
    recorded = hpcprof.open(tmp_path / "out")
    for rank, location in zip(recorded.ranks, sorted(theirs), strict=True):
        not_in_eztrace = Counter(["MPI_Init", "MPI_Finalize"])
        assert Counter(recorded.events("mpi_api", rank=rank)["name"]) == theirs[location] + not_in_eztrace

    matching = merged(tmp_path / "out")["matching"]
    assert matching["messages"] == sum(calls["MPI_Send"] + calls["MPI_Sendrecv"] for calls in theirs.values())
    assert matching["unmatched_endpoints"] == {}


def test_hpcc_passes_its_own_checks_and_merges(tmp_path):
    settings = Path(example("/usr/share/doc/hpcc/examples/_hpccinf.txt", tmp_path / "hpccinf.txt"))
    settings.write_text(re.sub(r"(?m)^\d+( +Ns)$", r"256\1", settings.read_text()))
    OPEN_MPI.record(tmp_path / "out", 4, need("hpcc"), cwd=tmp_path, timeout=280)
    results = (tmp_path / "hpccoutf.txt").read_text()
    assert "Success=1" in results and "FAILED" not in results
    report = merged(tmp_path / "out")
    assert [rank["exit_code"] for rank in report["ranks"]] == [0] * 4
    assert report["matching"]["messages"] > 1000
    assert (report["matching"]["unmatched_endpoints"], report["matching"]["incomplete_collectives"]) == ({}, 0)
    assert run(need("h5dump"), tmp_path / "out/merged.h5").stderr == ""
