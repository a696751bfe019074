"""The Kokkos probe, under a program on Debian's Kokkos."""

import json
from pathlib import Path

import pytest
from support.programs import APPS, HPCPROF, ROOT, build, missing, need, nvtx_include, run
from support.recorded import ranks_in

import hpcprof
from hpcprof.doctor.finding import State
from hpcprof.doctor.sources import kokkos

INCLUDE = Path("/usr/include/trilinos")
EVERYTHING = [
    ("solve", "range", "section", 0),
    ("step", "range", "", 0),
    ("fill", "kernel", "parallel_for", 1),
    ("sums", "range", "", 1),
    ("sum", "kernel", "parallel_reduce", 2),
    ("3DFT", "kernel", "parallel_scan", 2),
    ("x -> y", "copy", "Host -> Host", 1),
    ("converged", "mark", "", 1),
    ("halo", "fence", "", 1),
    ("physics::Push", "kernel", "parallel_for", 0),
    ("physics::Push/physics::Half", "kernel", "parallel_for", 0),
]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not (INCLUDE / "Kokkos_Core.hpp").exists() or not Path("/usr/include/CL/cl.h").exists():
        missing("libtrilinos-kokkos-dev or ocl-icd-opencl-dev")
    flags = ("-O0", "-g0", f"-I{INCLUDE}", "-ltrilinos_kokkoscore", "-lOpenCL")
    return build(tmp_path_factory.mktemp("kokkos") / "cases", "kokkos_cases.cpp", *flags, compiler="c++")


@pytest.fixture(scope="module")
def tool(tmp_path_factory):
    return build(tmp_path_factory.mktemp("tool") / "tool.so", "kokkos_tool.c", "-shared", "-fPIC")


def record(folder, *command, **variables):
    result = run(HPCPROF, "-o", folder, *command, env=variables)
    assert "Kokkos" not in result.stderr
    return hpcprof.open(folder), result.stdout


def columns(recorded, category, *names):
    events = recorded.events(category)
    return list(zip(*(events[name].tolist() for name in names), strict=True))


def markers(recorded):
    return columns(recorded, "marker_api", "name", "kind", "category", "depth")


def test_declarations_agree_with_the_header(program):
    flags = ("-std=c++17", "-fsyntax-only", f"-I{INCLUDE}", f"-I{ROOT / 'src_cpp'}")
    run(need("c++"), *flags, APPS / "kokkos_declarations.cpp")


def test_everything_goes_by_its_label(program, tmp_path):
    recorded, _ = record(tmp_path, program, "everything")
    events = recorded.events("marker_api")
    assert markers(recorded) == EVERYTHING and not events["unfinished"].any()
    assert events["payload"][events["kind"] == "copy"].tolist() == [8000]
    assert (recorded.info(0).warnings, recorded.info(0).libraries["kokkos"][:7]) == ([], "Kokkos ")
    allocations = columns(recorded, "memory_allocation", "name", "action", "space", "bytes")
    assert [row for row in allocations if row[0] == "x"] == [
        ("x", "allocate", "Host", 8000),
        ("x", "free", "Host", 8000),
    ]

    text = run(HPCPROF, "merge", tmp_path).stdout
    report = json.loads((tmp_path / "report.json").read_text())
    (host,) = report["labelled_memory"]
    peaks = {label["name"]: label["max_bytes"] for label in host["labels"]}
    assert (host["space"], peaks["x"], peaks["y"], host["max_bytes"]) == ("Host", 8000, 8000, sum(peaks.values()))
    assert report["peak_memory"] is None and "Device memory" not in text and "Kokkos memory in Host" in text


def test_a_kernel_that_throws_ends_with_its_region(program, tmp_path):
    recorded, _ = record(tmp_path, program, "throws")
    rows = columns(recorded, "marker_api", "name", "depth", "unfinished")
    assert rows == [("outer", 0, 0), ("fails", 1, 0), ("next", 0, 0)]
    assert ranks_in(tmp_path)[0].status.unmatched_pops == 1


def test_device_work_takes_the_label_and_memory_counts_once(program, tmp_path):
    vendor = {"OCL_ICD_VENDORS": "/etc/OpenCL/vendors/pocl.icd", "POCL_CACHE_DIR": tmp_path / "cache"}
    recorded, _ = record(tmp_path, program, "device", **vendor)
    kernels = columns(recorded, "kernel_dispatch", "name", "symbol")
    assert kernels == [("advect", "functor"), ("pack", "functor"), ("functor", "")]
    assert columns(recorded, "memory_copy", "name", "bytes") == [("mirror -> field", 4096)]
    report = recorded.report()
    assert (report["peak_memory"]["max_bytes"], report["ranks"][0]["memory"]["allocations"]) == (4096, 1)
    assert [entry["name"] for entry in report["totals"]["memory_allocation"]["by_name"]] == ["clCreateBuffer"]
    assert report["labelled_memory"][0]["labels"] == [{"name": "field", "max_bytes": 4096, "max_rank": 0}]


def test_no_fences_unless_the_users_tool_wants_them(program, tool, tmp_path):
    assert record(tmp_path / "alone", program, "fences")[1] == "0 fences\n"
    recorded, output = record(tmp_path / "fenced", program, "fences", KOKKOS_PROFILE_LIBRARY=tool)
    assert "2 fences" in output and "Another Kokkos tool" in recorded.info(0).warnings[0]
    modest = build(tmp_path / "modest.so", "kokkos_tool.c", "-shared", "-fPIC", "-DNO_FENCES")
    recorded, output = record(tmp_path / "modest", program, "fences", KOKKOS_PROFILE_LIBRARY=modest)
    assert "0 fences" in output and recorded.info(0).warnings == []


@pytest.mark.parametrize("way", ["variable", "option"])
def test_the_users_tool_sees_what_it_would_alone(program, tool, tmp_path, way):
    command = ["env", f"KOKKOS_PROFILE_LIBRARY={tool}", program, "everything"]
    if way == "option":
        command = [program, "everything", f"--kokkos-tools-library={tool}"]
    recorded, output = record(tmp_path, *command)
    assert output == run(*command).stdout and "section 77\nbegin fill 41\nend 41\n" in output
    assert markers(recorded) == EVERYTHING


def test_a_region_that_the_users_tool_repeats_is_recorded_once(program, tmp_path):
    flags = ("-shared", "-fPIC", "-DNVTX", nvtx_include(), "-ldl")
    connector = build(tmp_path / "connector.so", "kokkos_tool.c", *flags)
    recorded, _ = record(tmp_path / "run", program, "everything", KOKKOS_PROFILE_LIBRARY=connector)
    assert markers(recorded) == EVERYTHING


@pytest.mark.parametrize("variable", ["OTHER", "KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"])
def test_newer_kokkos_has_nothing_to_complain_of(tool, tmp_path, variable):
    loader = build(tmp_path / "loader", "kokkos_4_loader.c", "-ldl")
    recorded, output = record(tmp_path, "env", f"{variable}={tool}", loader)
    assert output == ("deprecated\n" if variable == "KOKKOS_PROFILE_LIBRARY" else "")
    assert markers(recorded) == [("loaded", "mark", "", 0)]


def test_the_doctor_names_another_tool(monkeypatch):
    monkeypatch.setenv("KOKKOS_TOOLS_LIBS", "/opt/timer.so")
    (finding,) = kokkos.examine(None)
    assert finding.state is State.WARNING and "/opt/timer.so" in finding.found
