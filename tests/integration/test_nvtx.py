"""The NVTX probe, under programs built with NVIDIA's headers and under its Python package."""

import signal
import sys

import numpy as np
import pytest
from support.programs import APPS, HPCPROF, ROOT, build, need, nvtx_include, run
from support.recorded import ranks_in

import hpcprof
from hpcprof.store.schema import MarkerKind

RANGE, MARK = MarkerKind.RANGE, MarkerKind.MARK


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder, include = tmp_path_factory.mktemp("nvtx"), nvtx_include()
    library = build(folder / "libmarkers.so", "nvtx_library.c", include, "-shared", "-fPIC")
    return build(folder / "markers", "nvtx_markers.c", include, library, "-pthread", "-ldl")


def record(folder, *command, **options):
    run(HPCPROF, "-o", folder, *command, **options)
    (rank,) = ranks_in(folder)
    return rank


def described(rank):
    return [(row.domain, row.name, row.kind, row.depth) for row in rank.rows("marker_api")]


def test_declarations_agree_with_the_headers():
    include = nvtx_include()
    run(need("c++"), "-std=c++17", "-fsyntax-only", include, f"-I{ROOT / 'src_cpp'}", APPS / "nvtx_declarations.cpp")


def test_every_form_of_call(program, tmp_path):
    rank = record(tmp_path, program, "forms")
    assert described(rank) == [
        ("", "push A", RANGE, 0),
        ("", "mark A", MARK, 1),
        ("", "push W \u00e9\u20ac\U0001f600", RANGE, 1),
        ("", "push Ex", RANGE, 2),
        ("", "from the library", RANGE, 3),
        *(("", name, MARK, 0) for name in ("mark W", "mark Ex", "")),
        *(("", f"start {form}", RANGE, 0) for form in ("A", "W", "Ex")),
    ]
    ends = [row.end for row in rank.rows("marker_api", kind=RANGE)[:4]]
    assert ends == sorted(ends, reverse=True)
    assert all(row.start == row.end for row in rank.rows("marker_api", kind=MARK))
    assert not rank.rows("marker_api", unfinished=1)
    assert rank.info.warnings == []


def test_each_domain_has_its_own_stack(program, tmp_path):
    rank = record(tmp_path, program, "domains")
    assert described(rank) == [
        ("", "default", RANGE, 0),
        ("solver", "outer", RANGE, 0),
        ("io", "write", RANGE, 0),
        ("solver", "inner", RANGE, 1),
        ("io", "done", MARK, 0),
        ("io", "close", RANGE, 0),
    ]
    by_end = sorted(rank.rows("marker_api"), key=lambda row: row.end)
    assert [row.name for row in by_end] == ["default", "inner", "outer", "write", "done", "close"]


def test_threads(program, tmp_path):
    rank = record(tmp_path, program, "threads")
    assert rank.counts("marker_api") == {"main": 1, "handed over": 4, "work": 4000}
    assert len({row.tid for row in rank.rows("marker_api", name="work")}) == 4
    assert not rank.rows("marker_api", unfinished=1)


def test_unmatched_pop_and_open_range(program, tmp_path):
    rank = record(tmp_path, program, "unbalanced", status=None)
    assert rank.info.exit_code == 128 + signal.SIGKILL
    assert [(row.name, row.unfinished) for row in rank.rows("marker_api")] == [("left open", 1)]
    assert rank.status.unmatched_pops == 2


def test_ranges_too_deep_are_counted(program, tmp_path):
    rank = record(tmp_path, program, "many")
    rows = rank.rows("marker_api", unfinished=0)
    assert sorted((row.depth, row.name) for row in rows) == [(level, str(level)) for level in range(4096)]
    assert rank.status.dropped == 10000 - 4096


def test_fork_inside_a_range(program, tmp_path):
    rank = record(tmp_path, program, "forked")
    assert described(rank) == [("", "both", RANGE, 0), ("", "both", RANGE, 1)]
    assert len({row.pid for row in rank.rows("marker_api", unfinished=0)}) == 2


def test_python_package(tmp_path):
    script = """import nvtx
with nvtx.annotate("outer"):
    with nvtx.annotate("inner", domain="mine"):
        nvtx.mark("here")
nvtx.end_range(nvtx.start_range("loose"))
"""
    assert described(record(tmp_path, sys.executable, "-c", script)) == [
        ("", "outer", RANGE, 0),
        ("mine", "inner", RANGE, 0),
        ("", "here", MARK, 1),
        ("", "loose", RANGE, 0),
    ]


def test_python_package_with_attributes(tmp_path):
    script = """import nvtx
with nvtx.annotate("step", color=0xFF0000, domain="mine", category="io", payload=3):
    nvtx.mark("residual", category=7, payload=0.25)
"""
    record(tmp_path, sys.executable, "-c", script)
    events = hpcprof.open(tmp_path).events("marker_api")
    assert (events["category"].tolist(), events["payload"].tolist()) == (["io", "7"], [3, 0.25])
    assert events["color"][0] == 0xFF0000


def test_categories_belong_to_their_domain(program, tmp_path):
    assert [row.category for row in record(tmp_path, program, "categories").rows("marker_api")] == [
        "1",
        *("", "one", "two", "3"),
        *("", "own one", "2", "own three"),
        *("4294967295", "own one", "1"),
    ]


def test_payloads_and_colours(program, tmp_path):
    record(tmp_path, program, "values")
    recorded = hpcprof.open(tmp_path)
    events = recorded.events("marker_api")
    expected = [2.0**64, -(2.0**53), 0.1, 4e9, -7, 2.5, np.nan, np.nan, np.nan]
    np.testing.assert_array_equal(events["payload"], expected)
    assert events["payload_type"][:7].tolist() == [*["unsigned", "signed", "real"] * 2, "none"]
    assert recorded.events("marker_api", columns=["payload_bits"])["payload_bits"][1] == -(2**53) - 1
    assert events["color"].tolist() == [0] * 7 + [0xFF00FF00, 0]
    assert events["name"][-1] == "(structured payload)" and not events["unfinished"].any()


def test_names_of_threads_devices_and_streams(program, tmp_path):
    marks = record(tmp_path, program, "named").rows("marker_api")
    recorded, pid = hpcprof.open(tmp_path), marks[0].pid
    assert len(marks) == 3 and recorded.given_names(0) == {(pid, mark.tid): mark.name for mark in marks}
    assert recorded.given_names(0, "device") == {(pid, 1): "second GPU"}
    assert recorded.given_names(0, "stream") == {(pid, 0x5000): "halo"}
    with pytest.raises(KeyError, match="thread, device, stream"):
        recorded.given_names(0, "queue")


def test_awkward_names_and_a_million_others(program, tmp_path):
    rank = record(tmp_path, program, "awkward")
    names = hpcprof.open(tmp_path).events("marker_api", columns=["name"])["name"]
    assert names[:5].tolist() == ["x" * 16384, "", r"bad \xff\xc3", "\x1b[31m[red]\n", "step 0"]
    assert len(names) + rank.status.dropped == 1_000_004 and names[-1] == "(too many distinct names)"
    text = run(HPCPROF, "merge", tmp_path).stdout
    assert "\x1b" not in text and max(map(len, text.splitlines())) <= 80


def test_another_tool_keeps_its_place(tmp_path):
    other = str(tmp_path / "other-tool.so")
    result = run(HPCPROF, "-o", tmp_path, "printenv", "NVTX_INJECTION64_PATH", env={"NVTX_INJECTION64_PATH": other})
    assert result.stdout.strip() == other
    (warning,) = ranks_in(tmp_path)[0].info.warnings
    assert "NVTX markers are not recorded" in warning
    assert other in warning
