"""The Caliper probe, on a stand-in. With HPCPROF_TEST_CALIPER, on the real installation that it names."""

import os
import struct
import sys
import sysconfig
from pathlib import Path

import pytest
from support.programs import HPCPROF, ROOT, build, missing, run
from support.recorded import ranks_in

from hpcprof.doctor.finding import State
from hpcprof.doctor.node import Node
from hpcprof.doctor.sources import caliper as doctor
from hpcprof.store.schema import MarkerKind, MarkerSource, PayloadType, Scope

DOUBLE = ROOT / "tests/doubles/caliper"
REAL = os.environ.get("HPCPROF_TEST_CALIPER")
ITERATION = "iteration#steps"
MACROS = [("macros", 0), ("steps", 1), *[(ITERATION, 2), ("solve", 3)] * 2]


@pytest.fixture(scope="module")
def nvtx():
    for header in Path(sysconfig.get_path("platlib")).glob("nvidia/*/include/nvtx3/nvToolsExt.h"):
        return f"-I{header.parents[1]}"
    return missing("nvidia-nvtx")


@pytest.fixture(scope="module")
def objects(tmp_path_factory, nvtx):
    folder = tmp_path_factory.mktemp("caliper")
    flags = ("-std=c++17", "-O0", "-c", "-fPIC", nvtx)
    return [
        build(folder / f"{name}.o", DOUBLE / f"{name}.cpp", *flags, compiler="c++") for name in ("core", "interfaces")
    ]


def link(folder, objects, *flags):
    folder.mkdir(exist_ok=True)
    return build(folder / "libcaliper.so", *objects, "-shared", "-ldl", *flags, compiler="c++")


@pytest.fixture(scope="module")
def library(objects):
    return next(Path(REAL).glob("lib*/libcaliper.so")) if REAL else link(objects[0].parent / "lib", objects)


@pytest.fixture(scope="module")
def flags(library):
    return (f"-I{Path(REAL, 'include') if REAL else DOUBLE}", library, f"-Wl,-rpath,{library.parent}", "-pthread")


@pytest.fixture(scope="module")
def program(tmp_path_factory, flags, nvtx):
    return build(tmp_path_factory.mktemp("regions") / "regions", "caliper_regions.c", *flags, nvtx, "-ldl")


@pytest.fixture(scope="module")
def version(program):
    return run(program).stdout


def record(folder, *command, **variables):
    run(HPCPROF, "-o", folder / "out", *command, env=variables, cwd=folder)
    (rank,) = ranks_in(folder / "out")
    return rank


def regions(rank, **wanted):
    return rank.rows("marker_api", source=MarkerSource.CALIPER, **wanted)


def outline(rank):
    return [(row.name, row.depth) for row in regions(rank)]


def is_clean(rank):
    lost = rank.status.dropped or rank.status.unmatched_pops
    return not (lost or rank.info.warnings or rank.rows("marker_api", unfinished=1))


def needs(version, least):
    if tuple(map(int, version.split(".")[:2])) < least:
        pytest.skip(f"Caliper {version} lacks this")


@pytest.mark.parametrize("variables", [{}, {"CALI_CONFIG": "nvtx"}, {"LD_BIND_NOW": 1}, {"STAND_IN_BEFORE_2_10": 1}])
def test_c_macros_give_each_region_once(program, version, tmp_path, variables):
    rank = record(tmp_path, program, "macros", **variables)
    assert outline(rank) == MACROS
    outer, loop, first, solve, second, _ = regions(rank)
    assert outer.start <= loop.start <= first.start <= solve.start <= solve.end <= first.end <= second.start
    assert second.end <= loop.end <= outer.end
    assert (loop.category, first.category) == ("loop", "")
    assert [(row.payload_type, row.payload) for row in (first, second)] == [(PayloadType.SIGNED, n) for n in (0, 1)]
    others = rank.rows("marker_api", source=MarkerSource.NVTX)
    assert [(row.name, row.depth) for row in others] == [("not Caliper's", 0)] * 2
    assert rank.info.libraries["caliper"] == version
    assert is_clean(rank)


def test_phases_and_communication(program, version, tmp_path):
    needs(version, (2, 12))
    rows = regions(record(tmp_path, program, "phases"))
    assert [(r.name, r.category, r.depth) for r in rows] == [("exchange", "phase", 0), ("halo", "comm.region", 1)]


def test_cxx(flags, tmp_path):
    rank = record(tmp_path, build(tmp_path / "regions", "caliper_regions.cpp", *flags, compiler="c++"))
    assert outline(rank) == [
        *[("main", 0), ("steps", 1), *[(ITERATION, 2), ("scope", 3)] * 2],
        *[("fail", 1), ("setup", 1), ("level", 2), ("read", 1), ("compute", 1), ("write", 1)],
    ]
    assert [row.payload for row in regions(rank, payload_type=PayloadType.SIGNED)] == [0, 1, -3]
    assert is_clean(rank)


def test_fortran(flags, tmp_path):
    if REAL:
        module = f"-I{REAL}/include/caliper/fortran"
    else:
        module = build(tmp_path / "module.o", DOUBLE / "caliper_mod.f90", "-c", compiler="gfortran")
    rank = record(tmp_path, build(tmp_path / "regions", "caliper_regions.f90", module, *flags, compiler="gfortran"))
    assert outline(rank) == [("main", 0), *[(ITERATION, 1), ("solve", 2)] * 2]
    assert is_clean(rank)


def test_iterations_left_by_continue_and_break(program, tmp_path):
    rank = record(tmp_path, program, "leaps")
    assert outline(rank) == [("steps", 0), (ITERATION, 1), (ITERATION, 1), ("after", 0)]
    loop, first, second, _ = regions(rank)
    assert first.end <= second.start and second.end <= loop.end
    assert is_clean(rank)


def test_attributes_of_the_program(program, tmp_path):
    rank = record(tmp_path, program, "attributes")
    assert outline(rank) == [(name, 0) for name in ("size", "time", "checkpoint", "flag", "first", "second")]
    size, time, checkpoint, flag, first, second = regions(rank)
    assert regions(rank, kind=MarkerKind.MARK) == [size] and size.payload == 64
    assert time.payload_type == PayloadType.REAL and struct.pack("q", time.payload) == struct.pack("d", 0.5)
    assert checkpoint.scope == Scope.DETACHED and flag.start <= checkpoint.end <= flag.end
    assert first.end <= second.start
    assert is_clean(rank)


def test_scopes(program, version, tmp_path):
    needs(version, (2, 10))  # older ones abort at task scope
    rank = record(tmp_path, program, "scopes")
    assert [(row.name, row.scope, row.depth) for row in regions(rank)] == [
        ("first thread", Scope.THREAD, 0),
        ("outer", Scope.PROCESS, 0),
        ("first task", Scope.TASK, 0),
        ("second thread", Scope.THREAD, 0),
        ("inner", Scope.PROCESS, 1),
        ("second task", Scope.TASK, 0),
    ]
    first, second = regions(rank, scope=Scope.TASK)
    assert first.task != second.task and second.end <= first.end
    assert is_clean(rank)


def test_threads_that_share_a_scope(program, version, tmp_path):
    needs(version, (2, 10))
    rank = record(tmp_path, program, "threads")
    assert outline(rank) == [("contended", 0)] * 8000
    assert is_clean(rank)


def test_mistakes(program, version, tmp_path):
    needs(version, (2, 10))
    rank = record(tmp_path, program, "mistakes")
    assert [(row.depth, row.unfinished) for row in regions(rank)] == [(0, 1), (1, 0), (1, 0)]
    assert regions(rank)[2].name == ""
    assert rank.status.unmatched_pops == 2


def test_too_deep(program, tmp_path):
    rank = record(tmp_path, program, "deep")
    assert outline(rank) == [*(("deep", depth) for depth in range(4096)), ("after", 0)]
    assert (rank.status.dropped, rank.status.unmatched_pops) == (5000 - 4096, 0)


def test_a_library_loaded_later(library, tmp_path):
    script = f"import ctypes; c = ctypes.CDLL('{library}'); c.cali_begin_region(b'late'); c.cali_end_region(b'late')"
    rank = record(tmp_path, sys.executable, "-c", script)
    assert outline(rank) == [("late", 0)] and is_clean(rank)


def test_calipers_own_output_is_the_same(program, tmp_path):
    variables = {"CALI_SERVICES_ENABLE": "event,trace,report", "CALI_REPORT_CONFIG": "format expand"}
    alone = run(program, "macros", env=variables)
    recorded = run(HPCPROF, "-o", tmp_path, program, "macros", env=variables)
    assert recorded.stdout == alone.stdout and ("=solve" in alone.stdout) == bool(REAL)
    assert outline(ranks_in(tmp_path)[0]) == MACROS


def test_a_static_link_is_recorded_through_the_bridge(objects, nvtx, tmp_path):
    program = build(tmp_path / "regions", "caliper_regions.c", f"-I{DOUBLE}", nvtx, *objects, "-lstdc++", "-pthread")
    rank = record(tmp_path, program, "phases", CALI_CONFIG="nvtx")
    assert [(row.name, row.depth) for row in rank.rows("marker_api")] == [("exchange", 0), ("halo", 1)]


def test_a_library_that_binds_its_own_calls_is_reported(objects, nvtx, tmp_path):
    library = link(tmp_path, objects, "-Wl,-Bsymbolic-functions")
    program = build(tmp_path / "regions", "caliper_regions.c", f"-I{DOUBLE}", nvtx, library, "-pthread", "-ldl")
    rank = record(tmp_path, program, "phases")
    (warning,) = rank.info.warnings
    assert "-Bsymbolic" in warning and not regions(rank)


def test_doctor(library, version, tmp_path, monkeypatch):
    def examine(home):
        monkeypatch.setenv("CALIPER_DIR", str(home))
        (finding,) = doctor.examine(Node(tmp_path, 60))
        return finding

    assert examine(library.parents[1])[:2] == (State.OK, f"{version} ({library})")
    assert examine(tmp_path).state == State.ABSENT
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libcaliper.a").touch()
    assert "BUILD_SHARED_LIBS=ON" in examine(tmp_path).advice
