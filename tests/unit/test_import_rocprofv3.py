import contextlib
import csv
import gzip
import io
import sqlite3
from collections import Counter

import pytest
from support.fuzzing import fuzz
from support.rocprofv3 import T, json_process, write_csv, write_json, write_rocpd
from support.traces import imported, trace

from hpcprof.errors import HpcprofError
from hpcprof.importers import limits
from hpcprof.importers.formats import read_file
from hpcprof.importers.formats.rocprofv3 import csv_text
from hpcprof.store.reader import RankReader
from hpcprof.store.schema import Direction, MarkerKind, MemoryAction, Role

WRITERS = {
    "csv": lambda folder: write_csv(folder / "csv"),
    "json": lambda folder: write_json(folder / "a.json"),
    "json with sorted keys": lambda folder: write_json(folder / "a.json", sort_keys=True, indent=1),
    "rocpd 3": lambda folder: write_rocpd(folder / "a.db"),
    "rocpd 4": lambda folder: write_rocpd(folder / "a.db", version=4),
}


def stored(outcome, table, *columns, rank=0):
    """Rows in order of time, with texts spelled out and times from T."""
    with RankReader(outcome.folder / f"rank-{rank}.h5") as reader:
        rows = reader.read(table)
        rows |= {name: reader.names[rows[name]] for name in ("name", "bus_id") if name in rows}
    order = rows["start"].argsort(kind="stable") if "start" in rows else slice(None)
    rows |= {name: rows[name] - T for name in ("start", "end") if name in rows}
    return list(zip(*(rows[name][order].tolist() for name in columns), strict=True))


def skipped(outcome):
    return sum((file.skipped for file in outcome.files), Counter())


@pytest.mark.parametrize("form", WRITERS)
def test_every_format_gives_the_same_rows(tmp_path, form):
    run, outcome = imported(tmp_path / "out", WRITERS[form](tmp_path))
    assert run.ranks == [0]
    shape = ("name", "start", "end", "pid", "tid", "device", "stream", "correlation", "grid_x", "grid_y", "block_y")
    assert stored(outcome, "kernel_dispatch", *shape)[0] == (
        "saxpy(float*, int)",
        155,
        255,
        77,
        77,
        1,
        5,
        2,
        1000,
        8,
        2,
    )
    assert (1, "MI300X", "0000:05:01.0") in stored(outcome, "devices", "device", "name", "bus_id")
    assert [name for name, waits in stored(outcome, "hip_api", "name", "waits") if waits] == [
        "hipMemcpy",
        "hipDeviceSynchronize",
    ]
    assert stored(outcome, "marker_api", "name", "kind", "start", "end") == [
        ('step "1", of 2', MarkerKind.RANGE, 90, 910),
        ("done", MarkerKind.MARK, 920, 920),
    ]
    assert stored(outcome, "pauses", "start", "end") == [(931, 961)]
    assert stored(outcome, "memory_copy", "direction", "device", "bytes") == [
        (Direction.HOST_TO_DEVICE, 1, 0 if form == "csv" else 4096),
        (Direction.PEER_TO_PEER, 1, 0 if form == "csv" else 512),
    ]
    assert stored(outcome, "memory_allocation", "action", "device", "bytes", "address") == [
        (MemoryAction.ALLOCATE, 1, 1024, 0x7FFB26354000),
        (MemoryAction.ALLOCATE, -1, 64, 0x7FFB168D6000),
        (MemoryAction.FREE, 1, 1024, 0x7FFB26354000),
    ]
    assert stored(outcome, "rccl_api", "name", "role", "correlation", "comm") == [
        ("ncclAllReduce", Role.ALL_TO_ALL, 5, 0),
        ("ncclGroupStart", Role.NONE, 8, 0),
        ("ncclSend", Role.SEND, 8, 0),
        ("ncclRecv", Role.RECEIVE, 8, 0),
        ("ncclGroupEnd", Role.NONE, 8, 0),
        ("ncclBroadcast", Role.FROM_ROOT, 14, 0),
    ]
    # Through a HIP call, by a group, by another thread's graph meanwhile, and with RCCL's own correlation.
    assert stored(outcome, "kernel_dispatch", "collective")[1:] == [(5,), (8,), (0,), (14,)]
    assert skipped(outcome) == {
        "calls of the domain ROCJPEG_API": 1,
        "RCCL calls that RCCL made itself": 1,
        "frees of memory whose allocation is not in the trace": 1,
    }


@pytest.mark.parametrize("form", ["json", "rocpd"])
def test_processes_in_one_file_are_ranks_and_share_their_nodes_clock(tmp_path, form):
    processes = [(77, "node1"), (90, "node1"), (77, "node2")]
    if form == "json":
        write_json(tmp_path / "all", *(json_process(*process) for process in processes))
    for process in processes if form == "rocpd" else ():
        write_rocpd(tmp_path / "all", *process)
    run, _ = imported(tmp_path / "out", tmp_path / "all")
    infos = [run.info(rank) for rank in run.ranks]
    assert [info.host for info in infos] == ["node1", "node1", "node2"]
    assert infos[0].clock == infos[1].clock != infos[2].clock
    assert infos[0].command == ["./app", "-n"]
    assert [len(run.events("kernel_dispatch", rank=rank)["start"]) for rank in run.ranks] == [5, 5, 5]


def test_converted_csv_files_are_split_by_guid(tmp_path):
    run, outcome = imported(tmp_path / "out", write_csv(tmp_path / "csv", guids={"a": 77, "b": 90, "c": 77}))
    assert run.ranks == [0, 1, 2]
    for rank, tid in enumerate((77, 90, 77)):
        kernels = stored(outcome, "kernel_dispatch", "tid", "device", "collective", rank=rank)
        assert (len(kernels), kernels[1]) == (5, (tid, 1, 5))
        assert len(stored(outcome, "hip_api", "name", rank=rank)) == 7
    assert len({run.info(rank).clock for rank in run.ranks}) == 3


def test_csv_files_are_joined_by_prefix_without_a_process_id(tmp_path):
    for prefix in "ab":
        write_csv(tmp_path / "csv", prefix=prefix)
    for path in (tmp_path / "csv").glob("*_api_trace.csv"):
        path.unlink()
    _, outcome = imported(tmp_path / "out", tmp_path / "csv")
    assert [{part.path.name[0] for part in placed.parts} for placed in outcome.ranks] == [{"a"}, {"b"}]
    assert [len(placed.parts) for placed in outcome.ranks] == [3, 3]


@pytest.mark.parametrize(("name", "write"), [("app_results.json", write_json), ("app_results.db", write_rocpd)])
def test_a_process_in_two_formats_is_one_rank(tmp_path, name, write):
    folder = write_csv(tmp_path / "both")
    for path in folder.glob("*_api_trace.csv"):
        path.unlink()
    write(folder / name)
    _, outcome = imported(tmp_path / "out", folder)
    assert [[part.path.name for part in placed.parts] for placed in outcome.ranks] == [[name]]


def test_rocpd_gives_the_launchers_rank_and_keeps_no_secret(tmp_path):
    environment = {"SLURM_STEP_ID": "0", "SLURM_PROCID": "5", "SLURM_STEP_NUM_TASKS": "8", "TOKEN": "hunter2"}
    run, outcome = imported(tmp_path / "out", write_rocpd(tmp_path / "a.db", environment=environment))
    assert (run.ranks, run.info(5).size, outcome.ranks[0].rank_from) == ([5], 8, "trace")
    assert "TOKEN" not in run.info(5).environment


def test_rocpd_is_read_while_locked_and_left_as_it_was(tmp_path):
    (tmp_path / "in").mkdir()
    path = write_rocpd(tmp_path / "in/a.db")
    before = path.read_bytes()
    with contextlib.closing(sqlite3.connect(path)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        assert read_file(path, tmp_path).parts[0].events["kernel_dispatch"] == 5
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE rocpd_kernel_dispatch_x SET start = 'soon' WHERE id = 2", "dispatch_x, row 2.*its start is 'soon'"),
        ("ALTER TABLE rocpd_region_x RENAME COLUMN start TO other", "rocpd_region_x.*no column start"),
    ],
)
def test_a_wrong_database_is_refused_with_its_cause(tmp_path, statement, cause):
    path = write_rocpd(tmp_path / "a.db", suffix="_x")
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)
    with pytest.raises(HpcprofError, match=cause):
        read_file(path, tmp_path)


def test_json_that_is_cut_short_keeps_its_rccl_kernels(tmp_path):
    path = write_json(tmp_path / "a.json")
    path.write_text(path.read_text().partition('"hsa_api"')[0])
    contents = read_file(path, tmp_path)
    assert contents.parts[0].events == {"kernel_dispatch": 5, "hip_api": 7}
    assert "cut short" in contents.warnings[0]


def test_json_with_an_argument_that_is_not_utf8_and_a_kernel_without_a_time(tmp_path):
    process = json_process()
    process["buffer_records"]["hip_api"][0]["args"] = [{"name": "kname", "value": "@@"}]
    process["buffer_records"]["kernel_dispatch"][0]["start_timestamp"] = 0
    path = write_json(tmp_path / "a.json", process)
    path.write_bytes(path.read_bytes().replace(b"@@", b"\xff\xc3"))
    contents = read_file(path, tmp_path)
    assert (contents.parts[0].events["hip_api"], contents.parts[0].events["kernel_dispatch"]) == (7, 4)
    assert contents.skipped["records without a time"] == 1


HEADER = ["Kind", "Agent_Id", "Kernel_Name", "Start_Timestamp", "End_Timestamp", "Grid_Size_X"]
KERNELS = [
    ["KERNEL_DISPATCH", "Agent 2", "f(é, int)", T, T + 9, 1000],
    ["KERNEL_DISPATCH", "Agent 2", "g\nh", T + 10, T + 20, 7],
]


def saved(rows=(HEADER, *KERNELS), number=str, **options):
    text = io.StringIO()
    cells = [[number(cell) if isinstance(cell, int) else cell for cell in row] for row in rows]
    csv.writer(text, **{"lineterminator": "\n", **options}).writerows(cells)
    return text.getvalue()


SAVED = {
    "BOM and CRLF": saved(lineterminator="\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": saved(delimiter="\t").encode("utf-16"),
    "gzip": gzip.compress(saved().encode()),
    "semicolons and grouping": saved(delimiter=";", number=lambda n: f"{n:,}".replace(",", ".")).encode(),
    "quoted and grouped": saved(number="{:,}".format, quoting=csv.QUOTE_ALL).encode(),
    "decimals": saved(number="{}.000".format).encode(),
    "exact floats": saved(number=lambda n: f"{n:.15e}").encode(),
    "order and case": saved(
        [[title.upper().replace("_", " ") for title in HEADER[::-1]], *(r[::-1] for r in KERNELS)]
    ).encode(),
    "title and empty rows": saved([["Run 3"], [], HEADER, [""] * 6, KERNELS[0], [], [*KERNELS[1], ""], []]).encode(),
    "a total": saved([HEADER, *KERNELS, ["Total", "", "", 2 * T + 10, 2 * T + 29, 1007]]).encode(),
    "no last line break": saved().encode()[:-1],
}


@pytest.mark.parametrize("how", SAVED)
def test_csv_as_people_save_it(tmp_path, monkeypatch, how):
    monkeypatch.setattr(csv_text, "_BLOCK_CHARACTERS", 80)
    (tmp_path / "k").write_bytes(SAVED[how])
    _, outcome = imported(tmp_path / "out", tmp_path / "k")
    rows = stored(outcome, "kernel_dispatch", "name", "start", "end", "grid_x")
    assert (rows, outcome.files[0].warnings) == ([("f(é, int)", 0, 9, 1000), ("g\nh", 10, 20, 7)], [])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (str(T + 9), "1.55015E+15", r"line 2.*End_Timestamp, '1.55015E\+15', has been rounded"),
        (str(T + 20), "", "line 3.*End_Timestamp, '', is not a whole number"),
        (",1000", ",1.000", "line 2.*decimals or a thousands separator"),
        (",1000", "", "line 2.*the header's 6 fields"),
        ("End_Timestamp", "Duration", "line 1.*no columns named End_Timestamp"),
        ("é", "x" * 2000, "line 2.*longer than"),
    ],
    ids=lambda text: text[:12],
)
def test_csv_that_cannot_be_trusted_is_refused(tmp_path, monkeypatch, old, new, cause):
    monkeypatch.setattr(limits, "FIELD_BYTES", 1000)
    monkeypatch.setattr(csv_text, "_BLOCK_CHARACTERS", 10)
    (tmp_path / "k.csv").write_text(saved().replace(old, new))
    with pytest.raises(HpcprofError, match=cause):
        read_file(tmp_path / "k.csv", tmp_path)


def test_csv_cut_anywhere_in_its_last_line_keeps_the_others(tmp_path):
    path = write_csv(tmp_path / "csv") / "app_hip_api_trace.csv"
    text = path.read_text()
    for end in range(text.rindex("\n", 0, -1) + 3, len(text) - 1, 3):
        path.write_text(text[:end])
        contents = read_file(path, tmp_path)
        assert (contents.parts[0].events["hip_api"], len(contents.warnings)) == (6, 1)


@pytest.mark.parametrize(
    ("header", "kind"),
    [
        ("Name,Calls,TotalDurationNs,AverageNs,Percentage,MinNs,MaxNs,StdDev", "rows of rocprofv3's own statistics"),
        ("Agent_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp", "hardware counter records"),
    ],
)
def test_statistics_and_counters_are_known_and_skipped(tmp_path, header, kind):
    (tmp_path / "a.csv").write_text(f"{header}\n" + f"{','.join('1' for _ in header.split(','))}\n" * 2)
    contents = read_file(tmp_path / "a.csv", tmp_path)
    assert (contents.parts, contents.skipped) == ([], {kind: 2})


@pytest.mark.parametrize(
    ("name", "count", "total_ns", "rccl"),
    [("rocprofv3-csv/llama-decode", 144, 1_857_381, 0), ("rocprofv3-json", 43_915, 4_441_741_378, 1_310)],
)
def test_real_traces_give_their_published_figures(tmp_path, name, count, total_ns, rccl):
    run, _ = imported(tmp_path / "out", trace(name))
    kernels = run.events("kernel_dispatch", rank=0)
    assert (run.ranks, len(kernels["start"]), (kernels["end"] - kernels["start"]).sum()) == ([0], count, total_ns)
    assert sum("nccl" in name for name in kernels["name"]) == rccl


def test_every_row_of_every_real_csv_file_is_imported_or_counted(tmp_path):
    for path in trace("rocprofv3-csv").glob("*/*.csv"):
        contents = read_file(path, tmp_path)
        events = sum(part.events.total() for part in contents.parts)
        assert events + contents.skipped.total() == len([line for line in path.read_text().splitlines() if line]) - 1, (
            path
        )
        assert events or path.name.startswith(("scratch", "rocjpeg")), path


@pytest.mark.parametrize("form", ["csv", "json", "rocpd"])
def test_fuzzing(tmp_path, form):
    if form == "csv":
        folders = write_csv(tmp_path / "one"), write_csv(tmp_path / "many", guids={"a": 7, "b": 9})
        samples = sorted(path for folder in folders for path in folder.iterdir())
    elif form == "json":
        samples = [write_json(tmp_path / "a.json"), write_json(tmp_path / "b.json", sort_keys=True)]
    else:
        samples = [write_rocpd(tmp_path / f"{version}.db", version=version) for version in (3, 4)]
    assert all(fuzz(samples, tmp_path, 60))


def test_fuzzing_the_files_beside_a_file_of_kernels(tmp_path):
    folder = write_csv(tmp_path / "csv")
    samples = [folder / f"app_{name}.csv" for name in ("agent_info", "hip_api_trace", "rccl_api_trace")]
    samples.append(write_json(folder / "app_results.json"))
    assert fuzz(samples, tmp_path, 40, read=folder / "app_kernel_trace.csv")[0]
