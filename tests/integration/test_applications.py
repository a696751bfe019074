"""Debian's builds of real applications, unmodified."""

import json
import re
import shutil
import statistics
from collections import Counter, defaultdict
from pathlib import Path

import pytest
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


UNEVEN_MELT = """
units lj
processors 2 1 1
lattice fcc 0.8442
region box block 0 20 0 10 0 10
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 1.44 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
neigh_modify every 20 delay 0 check no
fix 1 all nve
balance 1.0 x 0.2
thermo 20
run 240
write_dump all custom owners.txt proc
"""


def test_an_uneven_lammps_has_the_load_balance_of_its_own_timing_table(tmp_path):
    (tmp_path / "in.uneven").write_text(UNEVEN_MELT)
    output = OPEN_MPI.record(tmp_path / "out", 2, need("lmp"), "-in", "in.uneven", cwd=tmp_path).stdout
    atoms = Counter(map(int, (tmp_path / "owners.txt").read_text().partition("ATOMS proc")[2].split()))
    (fullest, most), (_, least) = atoms.most_common()
    assert most > 3 * least
    table = re.findall(r"(?m)^(?:Pair|Neigh|Modify) *\| *\S+ *\| *(\S+) *\| *(\S+)", output)
    mean, longest = (sum(map(float, column)) for column in zip(*table, strict=True))

    report = merged(tmp_path / "out")
    assert next(found["rank"] for found in report["findings"] if found["kind"] == "straggler") == fullest
    steady = report["steps"]["efficiency"]  # the table leaves out start-up too
    assert (steady["max_rank"], steady["load_balance"]) == (fullest, pytest.approx(mean / longest, abs=0.05))


def test_a_planted_slow_step_is_found_with_its_cost(tmp_path):
    output = OPEN_MPI.record(tmp_path / "out", 2, OPEN_MPI.build(tmp_path, "slow_step.c"), 16, 11).stdout
    lengths = defaultdict(float)
    for step, seconds in map(str.split, output.splitlines()):
        lengths[int(step)] += float(seconds) * 1e9 / 2
    report = merged(tmp_path / "out")
    steps, (found,) = report["steps"], [found for found in report["findings"] if found["kind"] == "slow_steps"]
    assert (steps["name"], steps["count"], steps["slow"][0]["step"]) == ("MPI_Barrier", 16, 11)
    assert (found["rank"], found["at_ns"]) == (None, steps["slow"][0]["start_ns"])
    assert found["cost_ns"] == pytest.approx(lengths[11] - statistics.median(lengths.values()), rel=0.1)
