"""The command: what it selects, what it warns of, and what it will not overwrite."""

import re
import resource

import numpy as np
import pytest
from support.exports import export, read_csv
from support.handmade_job import HandmadeJob
from support.programs import HPCPROF, run

from hpcprof.exporters import FORMATS, source
from hpcprof.exporters.selection import Selection
from hpcprof.exporters.source import Window

MS = 10**6


@pytest.fixture
def folder(tmp_path):
    job = HandmadeJob(tmp_path / "run", 4, end=1000 * MS)
    for rank in job:
        rank.add("marker_api", "step", np.arange(100) * 10 * MS, np.arange(100) * 10 * MS + MS)
    job.close()
    return job.directory


def said(capsys):
    out, err = capsys.readouterr()
    return " ".join((err + out).split())


def test_events_come_in_order_without_holding_the_run_in_memory(tmp_path, monkeypatch):
    job = HandmadeJob(tmp_path, 1, end=10**7)
    starts = np.arange(100_000) * 100 + np.random.default_rng(1).integers(0, 5000, 100_000)
    job[0].add("marker_api", "short", starts, starts + 50)
    job[0].add("marker_api", "main", 0, 10**7)  # stored last
    job.close()
    held, join = [], source.join
    monkeypatch.setattr(source, "join", lambda *parts: held.append(join(*parts)) or held[-1])
    (found,) = ([event.start for event in each.events()] for each in Selection(tmp_path, None, Window()).sources())
    assert found == [0, *sorted(starts)]
    assert max(len(rows["start"]) for rows in held) < 2 * 16384


def test_too_many_events_bring_options_that_would_do(folder, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(FORMATS, "csv", FORMATS["csv"]._replace(most_events=260))
    assert len(read_csv(export(folder, "csv", tmp_path / "all.csv"))) == 400
    options = re.search(
        r"400 events, and a spreadsheet .* such as (--start \S+ --end \S+) or (--ranks \S+)", said(capsys)
    )
    for option in options.groups():
        assert 130 < len(read_csv(export(folder, "csv", tmp_path / "all.csv", *option.split()))) <= 260
        assert "may not open" not in said(capsys)


def test_what_the_data_lack_is_said(tmp_path, capsys):
    job = HandmadeJob(tmp_path / "run", 3, absent=[2], info=lambda rank: {"clock": str(rank)})
    job[0].add("marker_api", "early", -5, 10)
    job[1].add("pauses", "--max-size", 100, 200)
    job[1].status = {"dropped": 7}
    job.close()
    rows = read_csv(export(job.directory, "csv", tmp_path / "events.csv", "--ranks", "0-999999999"))
    assert [(row["table"], row["start_ns"]) for row in rows] == [("marker_api", "0"), ("pauses", "100")]
    text = said(capsys)
    for words in (
        "no data from rank 2",
        "beyond the job's 3",
        "7 events on rank 1",
        "wall clock",
        "moved",
        "a summary",
    ):
        assert words in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--ranks", "7"], "it holds ranks 0-3"),
        (["--ranks", "one"], "not a list of ranks"),
        (["--start", "2s"], "the run ended at 1.00 s"),
        (["--start", "0.5", "--end", "20ms"], "is after --end"),
        (["--ctf-kind", "rocprof"], "goes with --format ctf"),
    ],
)
def test_bad_selections_write_nothing(folder, tmp_path, capsys, options, message):
    export(folder, "perfetto", tmp_path / "trace", *options, status=1)
    assert message in said(capsys)
    assert list(tmp_path.iterdir()) == [folder]


def test_only_an_earlier_export_is_replaced(folder, tmp_path, capsys):
    script, loop = tmp_path / "job.sh", tmp_path / "loop"
    script.write_text("hpcprof export run")
    loop.symlink_to(loop)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for kind, path in (
        ("perfetto", folder / "rank-0.h5"),
        ("ctf", folder),
        ("otf2", folder / "rank-1.h5"),
        ("ctf", tmp_path / "typo/../run"),
        ("csv", tmp_path / "typo/.."),
        ("perfetto", script),
        ("perfetto", loop),
    ):
        export(folder, kind, path, status=1)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    for _ in range(2):
        export(folder, "perfetto", tmp_path / "trace")
    output = export(folder, "ctf", tmp_path / "new/ctf")
    assert [path.name for path in export(folder, "ctf", output, "--ranks", "2").glob("rank-*")] == ["rank-2"]
    (output / "rank-2/notes.txt").write_text("mine")
    export(folder, "ctf", output, status=1)
    assert "something other than an export" in said(capsys) and (output / "rank-2/notes.txt").exists()


def test_a_failure_leaves_the_earlier_export(folder, tmp_path, capsys, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    output = export(folder, "ctf", tmp_path / "ctf")
    monkeypatch.setattr("hpcprof.exporters.ctf.trace.Trace.finish", full)
    export(folder, "ctf", output, status=1)
    assert "No space left" in said(capsys)
    assert (len(list(output.glob("*/metadata"))), set(tmp_path.iterdir())) == (4, {folder, output})


def test_an_edited_export_is_kept(folder, tmp_path):
    events = export(folder, "csv", tmp_path / "tables") / "events.csv"
    events.write_text("mine")
    export(folder, "ctf", tmp_path / "tables", status=1)
    assert events.read_text() == "mine"


@pytest.mark.parametrize(("kind", "events"), [("perfetto", 9000), ("csv", 9000), ("otf2", 9000), ("otf2", 250_000)])
def test_a_write_that_fails_is_one_line_and_leaves_nothing(tmp_path, kind, events):
    job = HandmadeJob(tmp_path / "run", 1, end=10 * events)
    job[0].add("marker_api", "step", np.arange(events) * 10, np.arange(events) * 10 + 5)
    job.close()
    done = run(
        *(HPCPROF, "export", job.directory, "-f", kind, "-o", tmp_path / "out"),
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert re.fullmatch(
        r"(hpcprof: exporting.*\n)*hpcprof: .*cannot write the export there \(File .*large\)\n", done.stderr
    )
    assert list(tmp_path.iterdir()) == [job.directory]


def test_otf2_says_when_too_many_ranges_overlap(tmp_path, capsys):
    job = HandmadeJob(tmp_path / "run", 1)
    job[0].add("marker_api", "request", np.arange(100), 500 + np.arange(100))
    job.close()
    export(job.directory, "otf2", tmp_path / "out")
    assert re.search("more than 64 overlapped.*Wrote 64 events", said(capsys))
