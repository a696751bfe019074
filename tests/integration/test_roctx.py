"""ROCTx on stand-ins for its two libraries, with the SDK and without."""

import sys

import pytest
from support.programs import HPCPROF, build, run
from support.recorded import ranks_in
from support.rocm import build_library, install

import hpcprof

MARKERS = [
    ("outer", "range", 0),
    ("epoch", "range", 0),
    ("inner", "range", 1),
    ("here", "mark", 2),
    ("last", "mark", 0),
]


def program_with_sdk_library(folder, version, *flags):
    install(folder, version)
    flags = ("-DWITH_SDK", "-Wl,-rpath,$ORIGIN,--no-as-needed", *flags)
    library = build_library(folder, "libroctx-sdk.so", "roctx.c", *flags, folder / "librocprofiler-register.so.0")
    return build(folder / "markers", "roctx_markers.c", *flags, library, "-ldl")


def record(folder, *command):
    run(HPCPROF, "-o", folder, *command)
    recorded = hpcprof.open(folder)
    events = recorded.events("marker_api")
    assert set(events["source"]) == {"roctx"} and not events["unfinished"].any()
    return recorded, list(zip(events["name"], events["kind"], events["depth"], strict=True))


def test_the_old_library_needs_no_sdk(tmp_path):
    library = build_library(tmp_path, "libroctx64.so.4", "roctx.c")
    program = build(tmp_path / "markers", "roctx_markers.c", library, "-Wl,-rpath,$ORIGIN")
    recorded, markers = record(tmp_path / "linked", program)
    assert (markers, recorded.info(0).warnings) == (MARKERS, [])
    script = f"import ctypes; ctypes.CDLL('{library}').roctxMarkA(b'by handle')"
    assert record(tmp_path / "opened", sys.executable, "-c", script)[1] == [("by handle", "mark", 0)]


@pytest.mark.parametrize(
    ("version", "flags"), [(None, []), (10000, []), (10000, ["-DUNHOOKED"]), (500, ["-DUNHOOKED"])]
)
def test_each_call_is_recorded_once(tmp_path, version, flags):
    recorded, markers = record(tmp_path / "out", program_with_sdk_library(tmp_path, version, *flags))
    (rank,) = ranks_in(tmp_path / "out")
    assert (markers, rank.status.unmatched_pops) == (MARKERS, 1)
    assert ("rocm" in rank.info.libraries) == bool(version)
    assert recorded.events("pauses")["name"].tolist() == ["roctxProfilerPause"]
    last = rank.rows("marker_api")[-1]
    names = [recorded.given_names(0, of) for of in ("thread", "device", "stream")]
    assert names == [{(last.pid, last.tid): "main"}, {(last.pid, 2): "left"}, {(last.pid, 0x5000): "halo"}]


def test_a_pause_of_one_thread_is_reported(tmp_path):
    recorded, markers = record(tmp_path / "out", program_with_sdk_library(tmp_path, 10000), "1234")
    (warning,) = recorded.info(0).warnings
    assert markers == MARKERS and "all the threads" in warning
