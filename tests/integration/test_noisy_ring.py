"""A program that overwrites its ring, from the probe to the report."""

import pytest
from support import mpis
from support.damage import seeds
from support.programs import ROOT
from support.recorded import ranks_in

from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.report.page import as_html
from hpcprof.report.render import as_text


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return mpis.WHEEL.build(tmp_path_factory.mktemp("stray"), "stray_writes.c", f"-I{ROOT}/hpcprof/include", "-ldl")


@pytest.mark.parametrize("seed", seeds(2))
def test_the_job_the_recorder_and_the_merge_go_on_and_the_report_tells(program, tmp_path, seed):
    assert mpis.WHEEL.record(tmp_path, 2, program, seed).stdout.split() == ["98", "98"]
    report = reduce_locally(tmp_path, jobs=1)
    assert [(rank["end_state"], rank["exit_code"]) for rank in report["ranks"]] == [("exited", 0)] * 2
    assert ranks_in(tmp_path)[0].counts("mpi_api")["MPI_Allreduce"] == 50
    assert report["elapsed_ns"] < 10**12 and report["recording"]["dropped"] < 10**12
    assert any(text.startswith("Rank 1: ") and "overwrote its ring" in text for text in report["warnings"])
    assert "overwrote" in as_text(report) and b"overwrote" in as_html(report)
