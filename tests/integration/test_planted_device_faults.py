"""Real OpenCL programs on PoCL, each with one fault whose cost it measures itself."""

from pathlib import Path

import pytest
from support.mpis import OPEN_MPI
from support.programs import HPCPROF, missing, run

from hpcprof.reduce.pipeline import reduce_locally


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not Path("/usr/include/CL/cl.h").exists() or not Path("/etc/OpenCL/vendors/pocl.icd").exists():
        missing("ocl-icd-opencl-dev or pocl-opencl-icd")
    folder = tmp_path_factory.mktemp("planted")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd")
        patch.setenv("POCL_CACHE_DIR", str(folder / "cache"))
        built = OPEN_MPI.build(folder, "planted_device_faults.c", "-lOpenCL")
        run(built, "only fill the compiler's cache")
        yield built


def merged(folder):
    report = reduce_locally(folder, jobs=1)
    for rank in report["ranks"]:
        assert sum(rank["gpu_idle"].values()) == rank["gpu"]["idle_ns"]
    return report


@pytest.mark.parametrize(
    ("fault", "kind"),
    [("launches", "launch_bound"), ("copies", "small_copies"), ("allocations", "allocations_in_loop")],
)
def test_the_only_finding_is_the_planted_one(program, tmp_path, fault, kind):
    for attempt in range(8):  # other programs can take so much of the time that the fault hardly matters
        folder = tmp_path / str(attempt)
        lost = int(run(HPCPROF, "-o", folder, program, fault).stdout)
        report = merged(folder)
        if lost >= max(0.12 * report["ranks"][0]["gpu"]["span_ns"], 0.012 * report["elapsed_ns"]):
            break
    (finding,) = report["findings"]
    assert finding["kind"] == kind
    assert finding["cost_ns"] == pytest.approx(lost, rel=0.1)
    assert 0 < finding["at_ns"] < report["elapsed_ns"]


def test_a_slow_kernel_on_one_rank_is_told_once(program, tmp_path):
    lost = int(OPEN_MPI.record(tmp_path, 2, program, "slow_rank").stdout.split()[0])
    report = merged(tmp_path)
    finding, *others = report["findings"]
    assert not [other for other in others if other["kind"] == "slow_device"]
    assert (finding["kind"], finding["rank"]) == ("straggler", 1)
    assert "'relax'" in finding["evidence"]
    assert finding["cost_ns"] == pytest.approx(lost, rel=0.1)
    assert [(slow["rank"], slow["kernel"]) for slow in report["slow_devices"]] == [(1, "relax")]
    assert report["ranks"][0]["gpu_idle"]["mpi_ns"] >= 0.8 * lost  # the last step's wait is after its last kernel


def test_a_healthy_program_has_no_finding_and_no_note(program, tmp_path):
    run(HPCPROF, "-o", tmp_path, program, "healthy")
    report = merged(tmp_path)
    assert (report["findings"], report["notes"]) == ([], [])
