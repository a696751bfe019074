import json

import pytest
from support import mpis
from support.programs import HPCPROF, ROOT, run


def test_the_path_of_a_real_job_runs_through_its_slow_rank(tmp_path):
    program = mpis.OPEN_MPI.build(tmp_path, "slow_token.c", f"-I{ROOT}/hpcprof/include")
    slept = int(mpis.OPEN_MPI.record(tmp_path / "out", 3, program).stdout)
    assert "region slow" in run(HPCPROF, "merge", tmp_path / "out").stdout
    report = json.loads((tmp_path / "out/report.json").read_text())
    path = report["critical_path"]
    assert (path["length_ns"], path["blind_to"]) == (report["elapsed_ns"], [])
    (region,) = path["regions"]
    assert region["time_ns"] == pytest.approx(slept, rel=0.25)  # a loaded machine can keep a peer from its receive
    assert next(rank for rank in path["ranks"] if rank["rank"] == 2)["parts"]["outside_ns"] >= region["time_ns"]
