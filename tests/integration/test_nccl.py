"""The NCCL and RCCL probe, under a stand-in for the library."""

import signal
import sys
import sysconfig
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.programs import HPCPROF, ROOT, build, missing, need, run
from support.recorded import ranks_in

from hpcprof.store.schema import Role

STAND_IN = ROOT / "tests/doubles/nccl.c"
SHARED = ("-shared", "-fPIC")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    headers = list(Path(sysconfig.get_path("platlib")).glob("nvidia/*/include/nvtx3/nvToolsExt.h"))
    flags = (f"-I{headers[0].parents[1]}", "-pthread", "-ldl") if headers else missing("nvidia-nvtx")
    folder = tmp_path_factory.mktemp("nccl")
    nccl = build(folder / "libnccl.so.2", STAND_IN, *SHARED, *flags)
    rccl = build(folder / "librccl.so.1", STAND_IN, *SHARED, "-DRCCL", *flags)
    return SimpleNamespace(
        nccl=nccl,
        librccl=rccl,
        linked=build(folder / "linked", "nccl_cases.c", nccl, *flags),
        rccl=build(folder / "rccl", "nccl_cases.c", rccl, "-DRCCL", *flags),
        module=build(folder / "module.so", "nccl_cases.c", nccl, *SHARED, *flags),
        static=build(folder / "static", "nccl_cases.c", STAND_IN, *flags),
        old_static=build(folder / "old_static", "nccl_cases.c", STAND_IN, "-DBEFORE_2_25", *flags),
    )


def record(folder, *command, **options):
    run(HPCPROF, "-o", folder, *command, **options)
    (rank,) = ranks_in(folder)
    return rank


def reductions_of_four_ranks(folder, program, case):
    """By size, which names the call in nccl_cases.c; then by the rank that the process was told to be."""
    script = f"for rank in 0 1 2 3; do '{program}' {case} $rank || exit; done"
    rows = record(folder, "sh", "-c", script).rows("rccl_api", name="ncclAllReduce")
    pids = list(dict.fromkeys(row.pid for row in rows))
    found = defaultdict(dict)
    for row in rows:
        found[row.bytes][pids.index(row.pid)] = row
    return found


def members(rows):
    """The ranks that share each id, in the order of their ranks within it."""
    by_id = defaultdict(list)
    for rank, row in rows.items():
        by_id[row.comm].append((row.comm_rank, row.comm_size, rank))
    assert 0 not in by_id
    for found in by_id.values():
        assert [place[:2] for place in sorted(found)] == [(place, len(found)) for place in range(len(found))]
    return sorted([rank for *_, rank in sorted(found)] for found in by_id.values())


OPERATIONS = [
    # name, role, bytes, seq, peer, root
    ("ncclCommInitRank", Role.NONE, 0, -1, -1, -1),
    ("ncclAllReduce", Role.ALL_TO_ALL, 4000, 0, -1, -1),
    ("ncclAllGather", Role.ALL_TO_ALL, 80, 1, -1, -1),
    ("ncclReduceScatter", Role.ALL_TO_ALL, 6_000_000_000, 2, -1, -1),
    ("ncclBroadcast", Role.FROM_ROOT, 7, 3, -1, 2),
    ("ncclGroupStart", Role.NONE, 0, -1, -1, -1),
    ("ncclSend", Role.SEND, 10, 0, 0, -1),
    ("ncclGroupStart", Role.NONE, 0, -1, -1, -1),
    ("ncclSend", Role.SEND, 12, 0, 2, -1),
    ("ncclRecv", Role.RECEIVE, 14, 0, 0, -1),
    ("ncclGroupEnd", Role.NONE, 0, -1, -1, -1),
    ("ncclSend", Role.SEND, 16, 1, 0, -1),
    ("ncclGroupEnd", Role.NONE, 0, -1, -1, -1),
    ("ncclReduce", Role.TO_ROOT, 24, 4, -1, 3),
    ("ncclCommDestroy", Role.NONE, 0, -1, -1, -1),
]


@pytest.mark.parametrize("route", ["linked", "rccl", "module", "static"])
def test_each_call_is_one_row_however_the_library_is_loaded(built, tmp_path, route):
    if route == "module":
        script = f"import ctypes; ctypes.CDLL('{built.module}', ctypes.RTLD_LOCAL).run_case(b'operations', 1)"
        rank = record(tmp_path, sys.executable, "-c", script)
    else:
        rank = record(tmp_path, getattr(built, route), "operations")
    rows = rank.rows("rccl_api")
    assert [(row.name, row.role, row.bytes, row.seq, row.peer, row.root) for row in rows] == OPERATIONS
    on_communicator = [row for row in rows if "Group" not in row.name]
    assert {(row.comm, row.comm_rank, row.comm_size, row.device) for row in on_communicator} == {
        (rows[0].comm, 1, 4, 1)
    }
    assert rows[0].comm != 0

    correlations = [row.correlation for row in rows]
    assert len(set(correlations[5:13])) == 1
    assert len(set(correlations) - {0}) == 8

    types = ["float32", "float64", "bfloat16", "float8e5m2", *["float16"] * 4, "int64"]
    assert [row.datatype for row in rows if row.datatype] == ([] if route == "static" else types)
    library = {"rccl": {"rccl": "2.27.7"}, "static": {"nccl": "linked statically"}}.get(route, {"nccl": "2.27.7"})
    assert rank.info.libraries == library
    assert not rank.rows("marker_api")
    assert rank.info.warnings == []


def test_a_call_site_is_in_the_caller(built, tmp_path):
    rank = record(tmp_path, built.linked, "operations")
    (module,) = rank.rows("modules", path=str(built.linked))
    (row,) = rank.rows("rccl_api", name="ncclAllGather")
    place = run(need("addr2line"), "-f", "-e", built.linked, hex(row.site - module.base - 1)).stdout
    assert place.split()[0] == "operations"


def test_functions_taken_from_a_handle(built, tmp_path):
    script = f"""if True:
        import ctypes
        nccl, comm = ctypes.CDLL('{built.nccl}'), ctypes.c_void_p()
        nccl.ncclCommInitAll(ctypes.byref(comm), 1, None)
        nccl.ncclAllReduce(None, None, ctypes.c_size_t(3), 8, 0, comm, None)"""
    _, row = record(tmp_path, sys.executable, "-c", script).rows("rccl_api")
    assert (row.bytes, row.datatype, row.seq, row.comm_rank, row.comm_size, row.device) == (24, "float64", 0, 0, 1, 0)


def test_every_rank_gives_a_communicator_the_same_id(built, tmp_path):
    found = reductions_of_four_ranks(tmp_path, built.linked, "family")
    everyone, halves = [[0, 1, 2, 3]], [[0, 2], [1, 3]]
    expected = {1: everyone, 2: everyone, 3: halves, 4: [[0, 2]], 5: halves, 6: everyone, 7: [[0, 2, 3]], 8: everyone}
    assert {call: members(rows) for call, rows in found.items()} == expected
    rows = [(rank, row) for by_rank in found.values() for rank, row in by_rank.items()]
    assert len({row.comm for _, row in rows}) == 10
    assert all((row.seq, row.device) == (0, rank % 2) for rank, row in rows)


def test_handles_that_are_written_late(built, tmp_path):
    found = reductions_of_four_ranks(tmp_path, built.linked, "nonblocking")
    assert members(found[1]) == [[0, 1, 2, 3]]
    assert members(found[2]) == [[0, 2], [1, 3]]
    # The probe had no chance to see this one.
    assert [(row.comm, row.comm_rank, row.comm_size) for row in found[3].values()] == [(0, r // 2, 2) for r in range(4)]
    assert all(row.role == Role.ALL_TO_ALL and row.seq == 0 for rows in found.values() for row in rows.values())


def test_one_process_with_several_gpus(built, tmp_path):
    rows = record(tmp_path, "sh", "-c", f"'{built.linked}' several_gpus; '{built.linked}' several_gpus").rows(
        "rccl_api", name="ncclAllReduce"
    )
    assert len({row.comm for row in rows}) == len({(row.pid, row.comm) for row in rows}) == 2
    rows = [row for row in rows if row.pid == rows[0].pid]
    for comm_rank, device in enumerate([5, 2, 7]):
        own = [(row.device, row.comm_size, row.seq) for row in rows if row.comm_rank == comm_rank]
        assert own == [(device, 3, seq) for seq in range(501)]
    assert len({row.correlation for row in rows}) == 1 + 3 * 500


def test_calls_that_fail_are_recorded_but_not_numbered(built, tmp_path):
    rows = record(tmp_path, built.linked, "failures").rows("rccl_api")
    *failed, last = rows[3:]
    assert [row.bytes for row in failed] == [0, 0, 0, 0, 0, 1, 2, 0, 4]
    assert {(row.role, row.seq) for row in failed} == {(Role.NONE, -1)}
    assert (last.role, last.seq, last.comm) == (Role.ALL_TO_ALL, 0, rows[0].comm)
    assert len({row.correlation for row in rows}) == len(rows)


@pytest.mark.parametrize("route", ["linked", "static"])
def test_the_call_that_a_process_dies_in(built, tmp_path, route):
    rank = record(tmp_path, getattr(built, route), "killed", status=-signal.SIGKILL)
    (row,) = rank.rows("rccl_api", unfinished=1)
    assert (row.name, row.bytes, row.seq, row.comm_rank) == ("ncclAllReduce", 2, 1, 1)
    assert row.comm == rank.rows("rccl_api")[0].comm


@pytest.mark.parametrize("route", ["linked", "static"])
def test_a_forked_child(built, tmp_path, route):
    first, child, last = record(tmp_path, getattr(built, route), "forked").rows("rccl_api", name="ncclAllReduce")
    assert (first.seq, child.seq, last.seq) == (0, 0, 1)
    assert first.pid == last.pid != child.pid
    assert first.comm == last.comm != child.comm


def test_what_rccl_calls_in_serving_a_call_is_left_out(built, tmp_path):
    rows = record(tmp_path, built.rccl, "exchanges").rows("rccl_api")[1:]
    assert [(row.name, row.role, row.bytes, row.seq) for row in rows] == [
        ("ncclAllToAll", Role.ALL_TO_ALL, 20, 0),
        ("ncclAllToAllv", Role.LOOSE, (1 + 2 + 3 + 10) * 8 // 4, 1),
        ("ncclSend", Role.SEND, 1, 0),
    ]


def test_a_function_with_rccls_name_and_other_parameters_is_left_alone(built, tmp_path):
    script = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).ncclAlltoAllv(*[None] * 9, b'stream'))"
    assert not record(tmp_path / "fork", sys.executable, "-c", script, built.nccl).counts("rccl_api")
    rank = record(tmp_path / "rccl", sys.executable, "-c", script, built.librccl, status=4)
    assert rank.counts("rccl_api") == {"ncclAlltoAllv": 1}


@pytest.mark.parametrize("route", ["linked", "static"])
def test_nothing_is_recorded_where_the_category_is_off(built, tmp_path, route):
    rank = record(tmp_path, "--trace", "marker_api", getattr(built, route), "operations")
    assert not rank.rows("rccl_api")
    assert not rank.rows("marker_api")


def test_static_library_whose_communicator_is_made_in_a_group(built, tmp_path):
    assert members(reductions_of_four_ranks(tmp_path, built.static, "grouped_init")[1]) == [[0, 1, 2, 3]]


def test_static_library_does_not_give_the_ranks_of_a_split(built, tmp_path):
    found = reductions_of_four_ranks(tmp_path, built.static, "family")
    assert members(found[1]) == members(found[2]) == [[0, 1, 2, 3]]
    halves = found[3]
    assert halves[0].comm == halves[2].comm != halves[1].comm == halves[3].comm
    assert [(row.comm_rank, row.seq, row.device) for row in halves.values()] == [(-1, 0, r % 2) for r in range(4)]


def test_static_library_with_several_gpus_is_not_numbered(built, tmp_path):
    rank = record(tmp_path, built.static, "several_gpus")
    rows = rank.rows("rccl_api", name="ncclAllReduce")
    assert len(rows) == 3 * 501
    assert {(row.seq, row.comm_rank, row.comm_size) for row in rows} == {(-1, -1, 3)}
    (warning,) = rank.info.warnings
    assert "link NCCL dynamically" in warning


def test_static_library_from_before_payloads_had_a_communicator(built, tmp_path):
    rows = [row for row in record(tmp_path, built.old_static, "operations").rows("rccl_api") if row.bytes]
    expected = [(name, role, size, -1, peer, root) for name, role, size, _, peer, root in OPERATIONS if size]
    assert [(row.name, row.role, row.bytes, row.seq, row.peer, row.root) for row in rows] == expected
    assert {row.comm for row in rows} == {0}
