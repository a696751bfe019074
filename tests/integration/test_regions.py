"""hpcprof's own annotations, recorded from C, C++, Fortran and Python."""

import sys
from pathlib import Path

import pytest
from support.programs import APPS, HPCPROF, build, need, run
from support.recorded import ranks_in

import hpcprof
from hpcprof.store.schema import MarkerKind, MarkerSource, Scope

INCLUDE = Path(hpcprof.get_include())
STRICT = [f"-I{INCLUDE}", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"]
THREAD, PROCESS, TASK = Scope.THREAD, Scope.PROCESS, Scope.TASK
SCRIPT = (sys.executable, APPS / "regions.py")


def record(folder, *command):
    assert run(HPCPROF, "-o", folder / "out", *command).stderr == ""
    (rank,) = ranks_in(folder / "out")
    return rank


def described(rows):
    return [(row.domain, row.name, "mark" if row.kind == MarkerKind.MARK else row.scope, row.depth) for row in rows]


def test_the_command_prints_the_folder():
    assert run(HPCPROF, "include").stdout == f"{INCLUDE}\n"


@pytest.mark.parametrize(
    ("compiler", "language", "placing"),
    [("cc", ["-std=c89"], ["-fno-pie", "-no-pie"]), ("c++", ["-x", "c++", "-std=c++17"], ["-fPIE", "-pie"])],
)
def test_the_header(tmp_path, compiler, language, placing):
    command = [need(compiler), "-O2", *STRICT, *language, APPS / "regions.c"]
    run(*command, "-DLIBRARY", "-shared", "-fPIC", "-o", tmp_path / "libregions.so", "-ldl")
    links = [f"-L{tmp_path}", f"-Wl,-rpath,{tmp_path}", "-lregions", "-pthread", "-ldl"]
    run(*command, *placing, "-o", tmp_path / "program", *links)
    assert run(tmp_path / "program").stderr == ""
    rank = record(tmp_path, tmp_path / "program")
    assert described(rank.rows("marker_api", source=MarkerSource.HPCPROF)) == [
        ("", "first", "mark", 0),
        ("", "outer", THREAD, 0),
        ("io", "inner", THREAD, 1),
        ("", "library", THREAD, 2),
        ("io", "moment", "mark", 2),
        ("", "shared", PROCESS, 0),
        ("", "worker", THREAD, 0),
        ("", "one", TASK, 0),
        ("", "two", TASK, 0),
        ("", "nested", TASK, 1),
        ("io", "", "mark", 0),
        ("", "block", THREAD, 0),
        ("", "left open", THREAD, 0),
    ]
    assert [row.task for row in rank.rows("marker_api", scope=TASK)] == [7, 8, 7]
    assert [row.name for row in rank.rows("marker_api", unfinished=1)] == ["left open"]
    assert [row.name for row in rank.rows("pauses")] == ["hpcprof.pause"]


def test_disabled_it_refers_to_nothing(tmp_path):
    output = build(tmp_path / "regions.o", "regions.c", "-c", "-DLIBRARY", "-DHPCPROF_DISABLE", *STRICT)
    assert run(need("nm"), "--format=just-symbols", output).stdout.split() == ["in_library"]


def test_the_fortran_module(tmp_path):
    flags = ["-std=f2003", "-Wall", "-Wextra", "-Werror", "-fcheck=all", "-O2"]
    run(need("gfortran"), *flags, INCLUDE / "hpcprof.f90", APPS / "regions.f90", "-o", "program", "-ldl", cwd=tmp_path)
    assert run(tmp_path / "program").stderr == ""
    rank = record(tmp_path, tmp_path / "program")
    assert described(rank.rows("marker_api", unfinished=0)) == [
        ("", "outer", THREAD, 0),
        ("io", "inner", THREAD, 1),
        ("io", "in", "mark", 2),
        ("", "shared", PROCESS, 0),
        ("", "task", TASK, 0),
        ("io", "", "mark", 0),
    ]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    rank = record(
        tmp_path_factory.mktemp("python"), *SCRIPT, "names", "recursion", "threads", "tasks", "generators", "pauses"
    )
    found = {}
    for row in rank.rows("marker_api", unfinished=0):
        if row.domain == "case":
            rows = found[row.name] = []
        else:
            rows.append(row)
    return found


def test_any_str_is_a_name(cases):
    expected = ["", "é€😀", r"lone \udcff", r"zero \x00 byte"]
    assert described(cases["names"]) == [(name, name, THREAD, 0) for name in expected]


def test_recursion_left_by_an_exception(cases):
    *regions, caught = cases["recursion"]
    assert described(regions) == [("", "countdown", THREAD, depth) for depth in range(40)]
    ends = [row.end for row in (caught, *regions)]
    assert ends == sorted(ends, reverse=True)
    assert caught.depth == 0


def test_threads_share_an_object(cases):
    whole, first, second, left = cases["threads"]
    assert whole.scope == PROCESS
    assert whole.tid == first.tid != second.tid
    assert first.end <= left.start <= second.end <= whole.end


def test_a_region_follows_its_task(cases):
    rows = cases["tasks"]
    assert [(row.name, row.scope, row.depth) for row in rows if row.kind == MarkerKind.RANGE] == [
        *[("job", TASK, 0), ("shared", TASK, 1)] * 2,
        ("by thread", THREAD, 0),
        ("job", TASK, 0),
        ("shared", TASK, 1),
        ("no task", THREAD, 0),
    ]
    jobs, shared = ([row for row in rows if row.name == name] for name in ("job", "shared"))
    assert [row.task for row in jobs] == [row.task for row in shared]
    assert len({row.task for row in jobs} - {0}) == 3
    (short,) = (row for row in rows if row.name == "short")
    assert shared[1].start <= shared[0].end <= short.start <= shared[1].end


def test_a_generator_is_not_charged_with_its_consumer(cases):
    rows = cases["generators"]
    assert [row.name for row in rows] == ["plain", "item", "plain", "item", "plain", "async", "item", "async"]
    times = [time for row in rows for time in (row.start, row.end)]
    assert times == sorted(times)


def test_pause_and_resume(cases):
    assert [row.name for row in cases["pauses"]] == ["resumed"]


@pytest.mark.parametrize(
    ("option", "own", "nvtx"),
    [
        ([], ["", "io", "solver"], ["io"]),
        (["--channels", "io,debug"], ["io"], ["io"]),
        (["--channels", "-io,-default,+debug"], ["solver", "debug"], ["debug"]),
    ],
)
def test_channels(tmp_path, option, own, nvtx):
    rank = record(tmp_path, *option, *SCRIPT, "channels")
    assert [row.domain for row in rank.rows("marker_api", name="own")] == own
    assert [row.domain for row in rank.rows("marker_api", name="nvtx")] == nvtx


def test_a_bad_list_of_channels():
    assert "--channels needs a list of channels" in run(HPCPROF, "--channels", "io,,-", "true", status=2).stderr


def test_a_profiler_that_comes_late(tmp_path):
    rank = record(tmp_path, "sh", "-c", 'LIBRARY="${LD_PRELOAD##*:}" LD_PRELOAD= exec "$@"', "sh", *SCRIPT, "late")
    assert described(rank.rows("marker_api")) == [("", "shared", THREAD, 0), ("", "decorated", THREAD, 1)]
    assert not rank.rows("marker_api", unfinished=1)


def test_a_channel_that_records_nothing_is_named(tmp_path):
    script = "import hpcprof; hpcprof.mark('solver', channel='io'); hpcprof.mark('plain')"
    rank = record(tmp_path, "--channels", "io,default,solver,-debug", sys.executable, "-c", script)
    assert rank.info.warnings == ["Nothing was recorded in a channel named 'solver', which --channels asks for."]


def test_a_mark_belongs_to_its_task(tmp_path):
    script = """if True:
        import asyncio, hpcprof
        async def work(name):
            with hpcprof.region(name):
                await asyncio.sleep(0)
                hpcprof.mark(f"in {name}")
        async def both():
            await asyncio.gather(work("a"), work("b"))
        asyncio.run(both())
    """
    rows = {row.name: row for row in record(tmp_path, sys.executable, "-c", script).rows("marker_api")}
    for name in "ab":
        mark = rows[f"in {name}"]
        assert (mark.scope, mark.task, mark.depth) == (TASK, rows[name].task, 1)
