"""`hpcprof import`, whatever the format: which files are read, which rank each is, and what a failure leaves."""

import gzip
import json
import re

import pytest
from support.kineto import PID, device, host
from support.programs import HPCPROF, run
from support.traces import imported

import hpcprof
from hpcprof.errors import HpcprofError
from hpcprof.importers import limits
from hpcprof.reduce import progress
from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.report.render import as_text


def save(path, kernel="k", at=0, rank=None, pid=PID, more=()):
    """One kernel of 100 µs, launched 10 µs before."""
    events = [
        host("cuda_runtime", "cudaLaunchKernel", at, 5, {"correlation": at + 1}, pid=pid),
        device("kernel", kernel, at + 10, 100, at + 1),
        *more,
    ]
    header = {} if rank is None else {"distributedInfo": {"rank": rank, "world_size": 4}}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"schemaVersion": 1, **header, "traceEvents": events}))
    return path


def kernels(run):
    return {rank: run.events("kernel_dispatch", rank=rank)["name"].tolist() for rank in run.ranks}


def listing(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_rank_comes_from_the_trace_else_the_path_else_the_order(tmp_path):
    names = {"rank7.json": 0, "RANK_2/t.json": None, "t10.json": None, "t9.json": None, "prank1.json": None}
    for pid, (name, rank) in enumerate(names.items(), 10):
        save(tmp_path / "in" / name, name, rank=rank, pid=pid)
    (tmp_path / "in/notes.txt").write_text("for the paper")
    said = run(HPCPROF, "import", "-o", tmp_path / "out", tmp_path / "in").stdout
    expected = ["rank7.json", "prank1.json", "RANK_2/t.json", "t9.json", "t10.json"]
    assert kernels(hpcprof.open(tmp_path / "out")) == {rank: [name] for rank, name in enumerate(expected)}
    assert re.findall(r"^Rank.*", said, re.M) == [
        "Rank 0, as the trace says:",
        "Rank 2, as the path says:",
        "Ranks 1, 3-4, by the order of files and processes:",
    ]
    assert f"no known format:\n  {tmp_path}/in/notes.txt\n" in said
    report = reduce_locally(tmp_path / "out", 1)
    assert [(entry["rank_from"], entry["ranks"]) for entry in report["imported"]] == [
        ("order", [1, 3, 4]),
        ("path", [2]),
        ("trace", [0]),
    ]


def test_a_format_is_known_by_its_content_and_a_file_is_read_once(tmp_path):
    packed = tmp_path / "in/trace.csv"
    packed.write_bytes(gzip.compress(save(packed).read_bytes()))
    assert kernels(imported(tmp_path / "out", packed, tmp_path / "in")[0]) == {0: ["k"]}


def test_the_cycles_of_one_process_are_joined_and_the_time_between_is_not_idle(tmp_path):
    files = save(tmp_path / "a/t.json", "second", 5000, rank=1), save(tmp_path / "b/t.json", "first", rank=1)
    assert kernels(imported(tmp_path / "out", *files)[0]) == {1: ["first", "second"]}
    (rank,) = reduce_locally(tmp_path / "out", 1)["ranks"]
    assert (rank["paused_ns"], rank["gpu"]["compute_ns"], rank["gpu"]["idle_ns"]) == (4_890_000, 200_000, 10_000)


@pytest.mark.parametrize(("pid", "cause"), [(PID + 1, "both claim rank 1"), (PID, "hold the same events")])
def test_two_files_for_one_rank_are_refused_by_name(tmp_path, pid, cause):
    files = save(tmp_path / "a.json", rank=1), save(tmp_path / "b.json", rank=1, pid=pid)
    with pytest.raises(HpcprofError, match=rf"a\.json.* and .*b\.json.* {cause}"):
        imported(tmp_path / "new/out", *files)
    assert not (tmp_path / "new").exists()


def test_a_copy_in_another_folder_is_not_a_second_rank(tmp_path):
    save(tmp_path / "in/a/t.json"), save(tmp_path / "in/backup/t.json")
    with pytest.raises(HpcprofError, match=r"a/t\.json and .*backup/t\.json hold the same events"):
        imported(tmp_path / "out", tmp_path / "in")


def test_the_report_claims_no_node_and_no_ending(tmp_path):
    imported(tmp_path / "out", save(tmp_path / "t.json"))
    text = as_text(reduce_locally(tmp_path / "out", 1))
    assert "1 rank, 110 us" in text and "Imported from PyTorch JSON" in text and "exited" not in text
    assert "Devices computed for 100.0% of their span and were idle for 0.0%." in text


def flipped_gzip(path):
    data = bytearray(gzip.compress(save(path).read_bytes()))
    data[-6] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "no such file or folder"),
        (lambda path: path.write_text(""), "not a trace in a known format"),
        (lambda path: path.write_text('{"a": 1}'), "not a trace in a known format"),
        (flipped_gzip, "the gzip stream is damaged"),
        (lambda path: path.symlink_to("/dev/zero"), "not a regular file"),
        (lambda path: save(path, rank=2**40), "rank"),
    ],
)
def test_a_bad_file_is_named_and_the_folder_stays_as_it_was(tmp_path, make, cause):
    imported(tmp_path / "out", good := save(tmp_path / "good.json"))
    before = listing(tmp_path / "out")
    make(tmp_path / "bad")
    (line,) = run(HPCPROF, "import", "-o", tmp_path / "out", good, tmp_path / "bad", status=1).stderr.splitlines()[-1:]
    assert line.startswith(f"hpcprof: {tmp_path}/bad: ") and cause in line
    assert listing(tmp_path / "out") == before


def test_a_failure_while_writing_leaves_nothing(tmp_path):
    files = [save(tmp_path / f"{rank}.json", rank=rank, pid=10 + rank) for rank in range(2)]
    said = run("prlimit", "--fsize=30000", HPCPROF, "import", "-o", tmp_path / "out", *files, status=1).stderr
    assert said.endswith(f"hpcprof: {tmp_path}/out: cannot write a rank file (File too large)\n")
    assert "Traceback" not in said
    assert not (tmp_path / "out").exists()


def test_a_file_that_unpacks_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "RATIO_FROM_BYTES", 1 << 20)
    path = tmp_path / "t.json.gz"
    path.write_bytes(gzip.compress(save(path).read_bytes()[:-2] + b" " * (8 << 20)))
    with pytest.raises(HpcprofError, match="decompresses to over"):
        imported(tmp_path / "out", path)


def test_a_second_import_is_the_newest_launch_however_old_its_trace(tmp_path):
    imported(tmp_path / "out", save(tmp_path / "new.json", "new", 10**9))
    with pytest.warns(UserWarning, match="several launches"):
        assert kernels(imported(tmp_path / "out", save(tmp_path / "old.json", "old"))[0]) == {0: ["old"]}
    assert kernels(hpcprof.open(tmp_path / "out/import-1")) == {0: ["new"]}


def test_progress_shows_inside_one_file(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    imported(tmp_path / "out", save(tmp_path / "t.json"))
    assert re.match(r"hpcprof: read \d+ events, 0 of 1 files\n", capsys.readouterr().err)
