"""Calls are caught however their library was linked or loaded, and the loader behaves as it would without us."""

import sys
from pathlib import Path

import pytest
from support.mpis import WHEEL
from support.programs import BIN, HPCPROF, build, need, run
from support.recorded import ranks_in

from hpcprof import _collector

TWO_BARRIERS = {"MPI_Init": 1, "MPI_Barrier": 2, "MPI_Finalize": 1}


def calls_of(folder, *command, **options):
    run(HPCPROF, "-o", folder / "out", *command, **options)
    (rank,) = ranks_in(folder / "out")
    return rank.counts("mpi_api")


@pytest.mark.parametrize(
    "flags", ["-Wl,-z,lazy", "-Wl,-z,now,-z,relro", "-fno-plt", "-no-pie -fno-pic", "-no-pie -fno-pic -Wl,-z,now"]
)
def test_each_way_of_linking(tmp_path, flags):
    assert calls_of(tmp_path, WHEEL.build(tmp_path, "barriers.c", *flags.split())) == TWO_BARRIERS


@pytest.mark.parametrize("binding", ["lazy", "now"])
@pytest.mark.parametrize("name", ["{folder}/libplugin.so", "libplugin.so", "$ORIGIN/plugins/libplugin.so"])
def test_a_plugin_found_by_path_runpath_or_origin(tmp_path, name, binding):
    folder = tmp_path / "plugins"
    folder.mkdir()
    build(folder / "libplugin.so", "hooked_library.c", "-shared", "-fPIC", compiler=WHEEL.cc)
    host = build(
        tmp_path / "host", "hooked_host.c", "-D_GNU_SOURCE", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins", "-ldl"
    )
    assert calls_of(tmp_path, host, name.format(folder=folder), binding) == TWO_BARRIERS


def test_a_program_with_address_sanitizer(tmp_path):
    program = WHEEL.build(tmp_path, "barriers.c", "-fsanitize=address")
    assert calls_of(tmp_path, program, env={"ASAN_OPTIONS": "detect_leaks=0"}) == TWO_BARRIERS


def test_mpi_that_a_constructor_initialised(tmp_path):
    plugin = WHEEL.build(tmp_path, "hooked_library.c", "-shared", "-fPIC", "-DINIT_IN_CONSTRUCTOR")
    host = build(tmp_path / "host", "hooked_host.c", "-D_GNU_SOURCE", "-ldl")
    WHEEL.record(tmp_path / "out", 2, host, plugin, "now")
    for rank in ranks_in(tmp_path / "out"):
        assert [(row.comm, row.seq) for row in rank.rows("mpi_api", name="MPI_Barrier")] == [(1, 0), (1, 1)]


def test_functions_taken_with_dlsym(tmp_path):
    script = f"""if True:
        import ctypes
        mpi = ctypes.CDLL("{BIN.parent}/lib/libmpi.so.12")
        mpi.MPI_Init(None, None), mpi.MPI_Barrier(0x44000000), mpi.PMPI_Barrier(0x44000000), mpi.MPI_Finalize()"""
    assert calls_of(tmp_path, sys.executable, "-c", script) == TWO_BARRIERS


@pytest.mark.parametrize("flags", [[], ["-DBY_NEXT"]], ids=["PMPI", "RTLD_NEXT"])
def test_another_preloaded_tool_still_sees_every_call(tmp_path, flags):
    tool = WHEEL.build(tmp_path, "other_tool.c", "-shared", "-fPIC", *flags)
    result = run(HPCPROF, "-o", tmp_path / "out", WHEEL.build(tmp_path, "barriers.c"), env={"LD_PRELOAD": tool})
    assert result.stdout == "the other tool saw a barrier\n" * 2
    assert ranks_in(tmp_path / "out")[0].counts("mpi_api") == TWO_BARRIERS


def test_a_serial_program_does_not_find_mpi(tmp_path):
    assert calls_of(tmp_path, build(tmp_path / "serial", "weak_mpi.c", "-ldl"), status=0) == {}


def test_an_unknown_abi_passes_through_with_one_message(tmp_path):
    library = build(tmp_path / "libforeign.so", "foreign_mpi.c", "-shared", "-fPIC")
    program = build(tmp_path / "program", "foreign_mpi.c", "-DPROGRAM", library)
    result = run(HPCPROF, "-o", tmp_path / "out", program, status=42)
    (warning,) = ranks_in(tmp_path / "out")[0].info.warnings
    assert "Homemade MPI 1.0" in warning
    assert result.stderr == f"hpcprof: {warning}\n"


def test_what_runs_in_the_job_needs_only_libc_and_exports_no_mpi():
    native = Path(_collector.__file__).parent / "native"
    for binary in (native / "libhpcprof.so", native / "libhpcprof-rocm.so", HPCPROF):
        needed = [
            line.split()[-1] for line in run(need("objdump"), "-p", binary).stdout.splitlines() if "NEEDED" in line
        ]
        assert "libc.so.6" in needed
        assert [name for name in needed if not name.startswith(("libc.", "libdl.", "libpthread.", "ld-linux"))] == []
    exported = run(need("nm"), "-D", "--defined-only", "-j", native / "libhpcprof.so").stdout.split()
    assert [name for name in exported if not name.startswith(("InitializeInjection", "__asan"))] == [
        "hpcprof_api_v1",
        "hpcprof_collection_start",
        "hpcprof_collection_stop",
        "hpcprof_rocm_configure",
        "ompt_start_tool",
        "rocprofiler_register_library_api_table",
    ]


def test_a_fork_beside_dlsym_does_not_hang(tmp_path):
    assert calls_of(tmp_path, build(tmp_path / "forks", "fork_beside_dlsym.c", "-pthread", "-ldl"), status=0) == {}


def stub_plugin(folder):
    stub = build(folder / "libstub.so", "foreign_mpi.c", "-DSTUB", "-shared", "-fPIC")
    return build(folder / "libplugin.so", "stub_user.c", "-shared", "-fPIC", "-Wl,-z,lazy", stub)


def test_a_serial_stub_that_comes_first_does_not_hide_the_real_library(tmp_path):
    plugins = stub_plugin(tmp_path), WHEEL.build(tmp_path, "hooked_library.c", "-shared", "-fPIC")
    script = "import ctypes, sys; assert [ctypes.CDLL(path).work() for path in sys.argv[1:]] == [21, 0]"
    assert calls_of(tmp_path, sys.executable, "-c", script, *plugins) == TWO_BARRIERS


def test_a_deeply_bound_plugin_keeps_its_own_stub(tmp_path):
    program = WHEEL.build(tmp_path, "stub_user.c", "-DHOST", "-ldl")
    assert calls_of(tmp_path, program, stub_plugin(tmp_path), status=21) == {
        "MPI_Init": 1,
        "MPI_Barrier": 1,
        "MPI_Finalize": 1,
    }
