"""OpenMP programs on LLVM's libomp and GCC's libgomp, alone and beside other OMPT tools."""

import json
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest
from support import rocm
from support.programs import APPS, HPCPROF, ROOT, build, missing, need, run, started, wait_until
from support.recorded import ranks_in

from hpcprof.doctor.finding import State
from hpcprof.doctor.node import Node
from hpcprof.doctor.sources import openmp as doctor
from hpcprof.errors import HpcprofError
from hpcprof.store.schema import OpenmpKind

LIBRARY = ("-shared", "-fPIC")
MS = 10**6


def clang(output, source, *flags):
    return build(output, source, "-fopenmp", "-gdwarf-4", "-D_GNU_SOURCE", *flags, compiler="clang")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("openmp")
    if not Path(run(need("clang"), "-print-file-name=include/omp-tools.h").stdout.strip()).is_absolute():
        missing("libomp-dev")
    clang(folder / "app", "openmp_app.c")
    clang(folder / "libtool.so", "ompt_tool.c", *LIBRARY)
    build(folder / "gcc_app", "openmp_app.c", "-fopenmp", "-D_GNU_SOURCE", compiler="gcc")
    return folder


@pytest.fixture
def record(built, tmp_path):
    def record(*arguments, program=built / "app", level=1, input=None, **env):
        command = HPCPROF, "-o", tmp_path / "out", "--level", level, program, *arguments
        result = run(*command, env={"OMP_WAIT_POLICY": "passive", **env}, input=input)
        (rank,) = ranks_in(tmp_path / "out")
        assert (rank.status.dropped, rank.status.open_calls) == (0, [])
        rank.said = result.stdout
        return rank

    return record


def merged(tmp_path):
    text = run(HPCPROF, "merge", tmp_path / "out").stdout
    return text, json.loads((tmp_path / "out/report.json").read_text())


def test_declarations(built):
    run("clang", "-std=c++17", "-fsyntax-only", f"-I{ROOT}/src_cpp", APPS / "ompt_declarations.cpp")


def test_a_region_is_one_row_by_default(record, tmp_path):
    rank = record("constructs")
    assert [(row.name, row.threads, row.depth) for row in rank.rows("openmp")] == [("omp parallel", 3, 0)] * 5
    assert rank.info.warnings == [] and "LLVM" in rank.info.libraries["openmp"]
    line = (APPS / "openmp_app.c").read_text().partition("// constructs")[0].count("\n") + 1
    text, report = merged(tmp_path)
    (region,) = report["openmp"]["regions"]
    assert (region["name"], region["count"]) == (f"constructs (openmp_app.c:{line})", 5)
    assert region["name"] in text and max(map(len, text.splitlines())) <= 80


def test_each_threads_work_and_waits(record):
    rank = record("constructs", level=2)
    regions = rank.rows("openmp", kind=OpenmpKind.REGION)
    assert len(regions) == 5 and len(rank.rows("openmp")) == 5 * 20
    for region in regions:
        inside = rank.rows("openmp", correlation=region.correlation, depth=1)
        expected = {"omp for": 3, "omp single": 1, "omp implicit barrier": 9, "omp barrier": 3, "omp taskwait": 3}
        assert Counter(row.name for row in inside) == expected
        assert len({row.tid for row in inside}) == 3
        assert all(region.start <= row.start <= row.end <= region.end and row.site for row in inside)
        waited = sum(row.end - row.start for row in inside if row.kind == OpenmpKind.WAIT)
        assert region.wait_ppm == pytest.approx(1e6 * waited / 3 / (region.end - region.start), abs=5000)


def test_idle_time_after_a_region_is_no_wait(record):
    rank = record("uneven", level=2)
    region, following = rank.rows("openmp", kind=OpenmpKind.REGION)
    assert following.start - region.end >= 299 * MS
    waits = rank.rows("openmp", correlation=region.correlation, kind=OpenmpKind.WAIT)
    assert [row.end <= region.end for row in waits] == [True, True]
    (wait,) = (row for row in waits if row.tid != region.tid)
    assert wait.end == region.end and wait.end - wait.start > 100 * MS


def test_running_a_task_in_a_barrier_is_no_wait(record):
    rank = record("tasks", level=2)
    (region,) = rank.rows("openmp", kind=OpenmpKind.REGION)
    waited = sum(row.end - row.start for row in rank.rows("openmp", kind=OpenmpKind.WAIT, tid=int(rank.said)))
    assert waited <= region.end - region.start - 199 * MS


@pytest.mark.parametrize(
    ("arguments", "regions"),
    [
        (["nested"], {("omp parallel", 0, 2): 1, ("omp parallel", 1, 2): 2, ("omp parallel", 0, 1): 1}),
        (["league"], {("omp teams", 0, 2): 1}),
        (["crowd", 200], {("omp parallel", 0, 200): 3}),
        (["forks"], {("omp parallel", 0, 2): 6}),
    ],
)
def test_exactly_the_regions_opened(record, arguments, regions):
    rows = record(*arguments, KMP_TEAMS_THREAD_LIMIT=2).rows("openmp")
    assert Counter((row.name, row.depth, row.threads) for row in rows) == regions


def test_threads_stuck_at_a_barrier_are_open_calls(built, tmp_path):
    def open_calls():
        try:
            return Counter(call.name for rank in ranks_in(tmp_path) for call in rank.status.open_calls)
        except (HpcprofError, AssertionError):  # the file is not there yet
            return None

    with started(HPCPROF, "-o", tmp_path, built / "app", "stuck", env={"OMP_WAIT_POLICY": "passive"}):
        wait_until(lambda: open_calls() == {"omp parallel": 1, "omp barrier": 2})


def test_a_region_in_a_librarys_constructor(record, tmp_path):
    library = clang(tmp_path / "libearly.so", "openmp_early.c", *LIBRARY)
    rank = record("constructs", program=clang(tmp_path / "app", "openmp_app.c", library))
    assert rank.counts("openmp") == {"omp parallel": 6}


def test_a_rebuilt_program_is_not_used_for_names(built, record, tmp_path):
    record("constructs", program=shutil.copy(built / "app", tmp_path))
    shutil.copy(built / "gcc_app", tmp_path / "app")
    assert merged(tmp_path)[1]["openmp"]["regions"][0]["name"].startswith("app+0x")


@pytest.mark.parametrize(
    ("place", "decline"),
    [
        *((place, "") for place in ("program", "linked", "LD_PRELOAD", "OMP_TOOL_LIBRARIES")),
        ("program", "start"),
        ("OMP_TOOL_LIBRARIES", "initialize"),
    ],
)
def test_another_tool_keeps_ompt_unless_it_declines(built, record, tmp_path, place, decline):
    options = {place: built / "libtool.so"}
    if place in ("program", "linked"):
        tool = APPS / "ompt_tool.c" if place == "program" else built / "libtool.so"
        options = {"program": clang(tmp_path / "app", "openmp_app.c", tool)}
    rank = record("constructs", DECLINE=decline, **options)
    if decline:
        assert (rank.said, rank.counts("openmp"), rank.info.warnings) == ("", {"omp parallel": 5}, [])
    else:
        assert (rank.said, rank.counts("openmp")) == ("tool 7 saw 5\n", {})
        (warning,) = rank.info.warnings
        assert warning.endswith("/app." if place == "program" else "/libtool.so.")


@pytest.mark.parametrize("with_tool", [False, True])
def test_a_runtime_opened_locally(record, tmp_path, with_tool):
    library = clang(tmp_path / "libearly.so", "openmp_early.c", *LIBRARY, *[APPS / "ompt_tool.c"] * with_tool)
    rank = record("-c", f"import ctypes; ctypes.CDLL('{library}')", program=sys.executable)
    assert (rank.said, len(rank.rows("openmp"))) == (("tool 7 saw 1\n", 0) if with_tool else ("", 1))


@pytest.mark.parametrize("users_tool", ["none", "indifferent", "traces OpenMP"])
def test_beside_rocprofiler_sdk(built, record, tmp_path, users_tool):
    early = clang(tmp_path / "early.o", "openmp_early.c", "-c", "-fPIC")
    player = rocm.install(tmp_path / "rocm", 10000, offload=True, also=[early, "-l:libomp.so.5"])
    env = {"OMP_TOOL_LIBRARIES": tmp_path / "rocm/librocprofiler-sdk.so"}
    if users_tool != "none":
        env["ROCP_TOOL_LIBRARIES"] = rocm.build_library(tmp_path, "libother.so", "other_tool.c")
    if users_tool == "traces OpenMP":
        env["A_TOOL_TRACES_OPENMP"] = 1
    script = rocm.Script()
    script.run_kernel()
    rank = record(program=player, input=str(script), **env)
    assert len(rank.rows("kernel_dispatch")) == 1
    left = any("left it to" in warning for warning in rank.info.warnings)
    assert (len(rank.rows("openmp")), left) == ((0, True) if users_tool == "traces OpenMP" else (1, False))


@pytest.mark.parametrize("arguments", [[], ["5.0"]])
def test_target_regions(built, record, tmp_path, arguments):
    program = build(tmp_path / "offload", ROOT / "tests/doubles/omp_offload.c", "-D_GNU_SOURCE", compiler="clang")
    rank = record(*arguments, program=program)
    target, *inside = rows = rank.rows("openmp")
    assert [(row.name.removeprefix("omp "), row.device, row.bytes) for row in rows] == [
        ("target", 2, 0),
        ("target alloc", 2, 800),
        ("target to device", 2, 800),
        ("target submit", -1, 0),
        ("target from device", 2, 80),
        ("target delete", 2, 0),
    ]
    assert all(row.correlation == target.correlation and row.end <= target.end for row in inside)
    (warning,) = rank.info.warnings
    assert "does not report parallel regions" in warning


def test_libgomp_is_named_once_it_runs_a_team(built, record):
    (warning,) = record("constructs", program=built / "gcc_app").info.warnings
    assert "libgomp" in warning and "LD_PRELOAD=libomp.so.5" in warning


@pytest.mark.parametrize("arguments", [[], ["crowd", 1]])
def test_libgomp_is_not_named_otherwise(built, record, arguments):
    assert record(*arguments, program=built / "gcc_app").info.warnings == []


def test_a_gcc_program_on_libomp(built, record, tmp_path):
    rank = record("constructs", program=built / "gcc_app", level=2, LD_PRELOAD="libomp.so.5")
    counts = rank.counts("openmp")
    assert (counts["omp parallel"], counts["omp for"], counts["omp single"], rank.info.warnings) == (5, 15, 5, [])
    assert merged(tmp_path)[1]["openmp"]["regions"][0]["name"].startswith("constructs (openmp_app.c:")


def test_ompt_switched_off(record):
    assert record("constructs", OMP_TOOL="disabled").info.warnings == [
        "OpenMP is not recorded: OMP_TOOL is set to disabled."
    ]


def test_doctor(built, tmp_path, monkeypatch):
    libomp, *_, libgomp = doctor.examine(Node(tmp_path, 60))
    assert libomp.state is not State.PROBLEM and "LLVM OMP" in libomp.found
    assert libgomp.state is State.WARNING and "no OMPT" in libgomp.found and "libomp.so" in libgomp.advice
    monkeypatch.setenv("OMP_TOOL_LIBRARIES", "/opt/tool.so")
    assert next(doctor.examine(Node(tmp_path, 60))).advice == "unset OMP_TOOL_LIBRARIES"
