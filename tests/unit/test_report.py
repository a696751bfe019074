import re

import pytest
from generate_job import Shape, generate
from support.handmade_job import HandmadeJob

from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.reduce.wording import duration, rank_list
from hpcprof.report.page import as_html
from hpcprof.report.render import as_text, print_report

AWKWARD_NAMES = ["[bold red]markup[/]", "\x1b[2Jescape\nline", "<script>x</script>", "漢" * 200, b"\xff", "", ":smile:"]


def generated(directory, ranks):
    generate(directory, Shape(ranks=ranks, steps=40))
    return reduce_locally(directory, jobs=1)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return generated(tmp_path_factory.mktemp("job"), 8)


def test_the_answers_come_in_order(report):
    headings = [line for line in as_text(report).splitlines() if line[:1].isupper()]
    assert headings[:5] == ["Verdict", "Data", "Where the time went", "Findings", "Who was late"]


def test_more_ranks_make_no_more_text(report, tmp_path):
    few, many = as_text(report).splitlines(), as_text(generated(tmp_path, 64)).splitlines()
    assert len(many) <= len(few) + 2  # a sentence may wrap differently
    assert max(map(len, few + many)) <= 80


def test_flat_lists_every_name(report):
    def calls(flat):
        return re.findall(r"MPI_\w+", as_text(report, flat).partition("MPI calls")[2])

    assert (len(calls(flat=False)), len(calls(flat=True))) == (8, 9)


def test_names_are_only_text(tmp_path):
    job = HandmadeJob(tmp_path, 1, info=lambda rank: {"command": ["\x1b]0;title\a", "\udcff"], "warnings": ["[b]\x1b"]})
    for name in AWKWARD_NAMES:
        job[0].add("kernel_dispatch", name, 0, 10)
    report = job.report()
    text = as_text(report)
    for shown in ("[bold red]markup[/]", r"\x1b[2Jescape\nline", r"\xff", "(no name)", ":smile:", "Rank 0: [b]"):
        assert shown in text
    assert all(line.isprintable() and len(line) + line.count("漢") <= 80 for line in text.split("\n"))
    page = as_html(report).decode().partition("<script nonce")[0]  # all but our own scripts
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script>|src=|href=\"(?!#|data:)|\x1b", page)


def test_loss_and_the_recorders_cost_are_shown(tmp_path):
    job = HandmadeJob(tmp_path, 2)
    job[1].add("marker_api", "range", 0, 10)
    job[1].status = {"dropped": 1234, "stalled_ns": 5 * 10**6, "recorder_cpu_ns": 14 * 10**6}
    text = " ".join(as_text(job.report()).split())
    for shown in ("data is incomplete", "1,234 events dropped on rank 1", "up for 5.00 ms", "7.00 ms of CPU time"):
        assert shown in text


@pytest.mark.parametrize(("terminal", "no_color", "styled"), [(True, "", True), (True, "1", False), (False, "", False)])
def test_styles_need_a_willing_terminal(report, capsys, monkeypatch, terminal, no_color, styled):
    monkeypatch.setattr("sys.stdout.isatty", lambda: terminal)
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    print_report(report)
    assert ("\x1b" in capsys.readouterr().out) == styled


def test_wording():
    assert list(map(duration, [0, 999, 999_600, 12_340_000, 3 * 10**12])) == [
        "0 ns",
        "999 ns",
        "1.00 ms",
        "12.3 ms",
        "3000 s",
    ]
    assert (rank_list([3]), rank_list([7, 0, 1, 2])) == ("rank 3", "ranks 0-2, 7")
    assert rank_list(range(0, 4096, 2)) == "ranks 0, 2, 4, 6, 8, 10 and 2,042 more"
