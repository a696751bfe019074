"""report.html, driven in a Chromium that has no network."""

import json
import re

import browser as pages
import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from support.exports import AWKWARD_NAMES
from support.handmade_job import HandmadeJob
from support.mpis import WHEEL
from support.programs import HPCPROF, need, run, wait_until

from hpcprof.reduce.wording import duration
from hpcprof.report import page as page_module
from hpcprof.store.info import OpenCall
from hpcprof.store.schema import MemoryAction, Role

MS = 10**6
SHOWN_ROWS = "return [...document.querySelectorAll(arguments[0] + ' tbody tr:not([hidden])')]"


class Page:
    def __init__(self, browser, folder):
        self.browser = browser
        self.report = json.loads((folder / "report.json").read_text())
        pages.load(browser, folder / "report.html")

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def rows(self, section):
        script = f"{SHOWN_ROWS}.map(row => [...row.cells].map(c => c.dataset.v ? Number(c.dataset.v) : c.textContent))"
        return self.browser.execute_script(script, section)

    def sort(self, section, title):
        self.browser.find_element("xpath", f"//section[@id='{section[1:]}']//th/button[.='{title}']").click()

    def chart(self, name, part):
        return self.browser.execute_script(f"return document.getElementById('{name}-chart').{part}")

    def view_after(self, action):
        before = self.find("#timeline-status").text
        action()
        wait_until(lambda: self.find("#timeline-status").text != before)
        return self.chart("timeline", "layout.xaxis.range")

    def traces(self, name):
        return {trace.get("name", trace["type"]): trace for trace in self.chart(name, "data")}

    def pixel_of(self, time, height):
        """In the window, of a point in the timeline's lanes."""
        return self.browser.execute_script(
            """const chart = document.getElementById('timeline-chart'), {xaxis, yaxis2} = chart._fullLayout;
            const box = chart.getBoundingClientRect();
            return [box.x + xaxis._offset + xaxis.l2p(arguments[0]), box.y + yaxis2._offset + yaxis2.l2p(arguments[1])]
                .map(Math.round)""",
            time,
            height,
        )


@pytest.fixture(scope="module")
def chromium():
    for program in pages.PROGRAMS:
        need(program)
    with pages.chromium() as browser:
        yield browser


@pytest.fixture
def opened(chromium):
    yield lambda folder: Page(chromium, folder)
    assert chromium.get_log("browser") == []
    assert chromium.execute_script("return performance.getEntriesByType('resource').length") == 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """In each of 10 steps, 20 ranks run a kernel, send to the next rank and sum. Rank 13 is slow, most so in step 6."""
    job = HandmadeJob(
        tmp_path_factory.mktemp("page"), 20, end=260 * MS, info=lambda rank: {"command": [*AWKWARD_NAMES]}
    )
    lengths = np.array([20] * 6 + [60] + [20] * 3) * MS
    ends = np.cumsum(lengths)
    starts = ends - lengths
    for rank in job:
        done = ends - MS if rank.rank == 13 else starts + 5 * MS + rank.rank * 1000
        rank.add("marker_api", "step", starts, ends)
        rank.add("kernel_dispatch", "stencil", starts + MS, done)
        for at, name in enumerate(AWKWARD_NAMES):
            rank.add("marker_api", name, 240 * MS + 5 * at * MS, 244 * MS + 5 * at * MS)
            rank.add("marker_api", "inner", 241 * MS + 5 * at * MS, 242 * MS + 5 * at * MS)
        rank.add("memory_allocation", "malloc", MS, MS, bytes=1000 * (1 + rank.rank), action=MemoryAction.ALLOCATE)
        for start in starts.tolist():
            rank.send(start + 100, start + 200, (rank.rank + 1) % 20, bytes=4096)
            rank.receive(start + 300, start + 400, (rank.rank - 1) % 20, bytes=4096)
        rank.collective(done, ends, seq=np.arange(10), bytes=1024)
    job.close()
    text = run(HPCPROF, "merge", job.directory).stdout
    assert "\x1b" not in text and all(shown[:12] in text for shown in AWKWARD_NAMES.values())
    return job.directory


def test_the_numbers_are_those_of_the_report(opened, folder):
    page = opened(folder)
    report = page.report
    assert page.find("#verdict").text.splitlines()[1:] == report["verdict"]
    assert report["findings"][0]["evidence"] in page.find("#findings").text
    parts = [part for part in report["time"] if part["max_ns"]]
    expected = [[part["label"], part["min_ns"], part["mean_ns"], part["max_ns"]] for part in parts]
    assert [[row[0], *row[2:5]] for row in page.rows("#where-the-time-went")] == expected
    assert page.find("#where-the-time-went td:nth-child(4)").text == duration(parts[0]["mean_ns"])
    for part in parts:
        times = [rank["time"][f"{part['part']}_ns"] for rank in report["ranks"]]
        assert page.traces("time")[part["label"]]["x"] == times
    assert page.traces("matrix")["heatmap"]["z"][19][:2] == [40960, None]
    (allreduce,) = report["communication"]["bandwidth"]
    assert page.traces("bandwidth")["MPI_Allreduce, 20 ranks"]["y"] == [allreduce["bus_bytes_per_second"]]
    assert max(page.traces("memory")["max over ranks"]["y"]) == report["peak_memory"]["max_bytes"] == 20_000
    waiting = report["timeline"]["permille"]["mpi_wait"]
    assert page.traces("timeline")["heatmap"]["z"] == [[share / 10 for share in row] for row in waiting]


def test_tables_sort_search_and_fold(opened, folder):
    page = opened(folder)
    by_wait = [str(rank["rank"]) for rank in sorted(page.report["ranks"], key=lambda rank: rank["time"]["mpi_wait_ns"])]
    page.sort("#ranks", "MPI wait")  # these differ by less than the digits that are shown
    assert [row[0] for row in page.rows("#ranks")] == by_wait[::-1][:16]
    page.sort("#ranks", "MPI wait")
    page.find("#ranks .controls button").send_keys(Keys.ENTER)
    assert [row[0] for row in page.rows("#ranks")] == by_wait
    page.find("#ranks input").send_keys("14.0 kB")
    assert [row[0] for row in page.rows("#ranks")] == ["13"]
    assert len(page.rows("#regions")) == 9
    page.find("#regions td button").send_keys(Keys.SPACE)
    assert len(page.rows("#regions")) == 8
    page.find("#regions input").send_keys("INNER")
    assert [row[0] for row in page.rows("#regions")][1::2] == ["inner"] * 4


def test_the_timeline_zooms_and_pans_by_button_key_and_mouse(opened, folder):
    page = opened(folder)
    chart, whole = page.find("#timeline-chart"), 260 * MS
    assert page.view_after(page.find("[data-move=in]").click) == [whole / 4, 3 * whole / 4]
    assert page.view_after(lambda: chart.send_keys(Keys.ARROW_RIGHT)) == [3 * whole / 8, 7 * whole / 8]
    assert page.view_after(lambda: chart.send_keys("0")) == [0, whole]

    def drag(start, end):
        actions = ActionChains(page.browser)
        pointer = actions.w3c_actions.pointer_action
        pointer.move_to_location(*page.pixel_of(start, 1)).pointer_down()
        pointer.move_to_location(*page.pixel_of((start + end) / 2, 1)).move_to_location(*page.pixel_of(end, 1))
        pointer.pointer_up()
        actions.perform()

    page.browser.execute_script("document.getElementById('timeline').scrollIntoView()")
    assert page.view_after(lambda: drag(100 * MS, 200 * MS)) == pytest.approx([100 * MS, 200 * MS], abs=MS)
    page.find("#drag-pans").click()
    assert page.view_after(lambda: drag(150 * MS, 120 * MS)) == pytest.approx([130 * MS, 230 * MS], abs=MS)


def test_a_finding_leads_to_its_worst_instance(opened, folder):
    page = opened(folder)
    start, end = page.view_after(lambda: page.find("#findings a").send_keys(Keys.ENTER))
    assert 90 * MS < start < 125 * MS and 179 * MS < end < 210 * MS
    assert page.browser.switch_to.active_element == page.find("#timeline-chart")
    assert "late: rank 13" in page.chart("timeline", "layout.yaxis2.ticktext")[0]
    traces = page.traces("timeline")
    assert (
        sum("waits for rank 13" in text and "54.0 ms" in text for text in traces["waiting for a rank"]["hovertext"])
        == 11
    )
    assert 179 * MS in traces["the late rank arrives"]["x"]
    assert "Every recorded event is drawn" in page.find("#timeline-status").text


def test_names_stay_text(opened, folder):
    page = opened(folder)
    assert {row[0] for row in page.rows("#regions")} == {"step", "inner", *AWKWARD_NAMES.values()}
    page.browser.execute_script("document.getElementById('timeline').scrollIntoView()")
    for at, shown in enumerate(AWKWARD_NAMES.values()):
        actions = ActionChains(page.browser)
        actions.w3c_actions.pointer_action.move_to_location(*page.pixel_of((242 + 5 * at) * MS, 0.5))
        actions.perform()
        wait_until(lambda: shown in page.find("#timeline-chart .hoverlayer").get_attribute("textContent"), 20)  # noqa: B023
    assert page.browser.execute_script("return [document.images.length, document.scripts.length]") == [0, 3]
    assert "</script><img" in page.browser.title
    assert not re.search("\x1b|<img src=x", (folder / "report.html").read_text().partition("<script nonce")[0])


def test_dark_mode_redraws_the_charts(opened, folder):
    def prefer(scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    page = opened(folder)
    for scheme, ink in (("dark", "#e6e9ee"), ("light", "#1a1f27")):
        prefer(scheme)
        wait_until(lambda: page.chart("memory", "layout.font.color") == ink, 20)  # noqa: B023
        assert page.chart("timeline", "layout.font.color") == ink


def test_a_recorded_job(opened, tmp_path):
    WHEEL.record(tmp_path, 4, WHEEL.build(tmp_path, "mpi_calls.c"), tmp_path / "file")
    run(HPCPROF, "merge", tmp_path)
    page = opened(tmp_path)
    assert len(page.traces("timeline")["MPI call"]["x"]) == page.report["recording"]["events"]


def test_time_without_events_does_not_pass_for_idle(opened, tmp_path):
    job = HandmadeJob(tmp_path, 1)
    job[0].add("kernel_dispatch", "work", 0, 10)
    job[0].add("pauses", "--max-size", 100, 900)
    job[0].status = {"dropped": 3}
    job.close()
    run(HPCPROF, "merge", tmp_path)
    page = opened(tmp_path)
    assert page.traces("timeline")["no events kept"]["x"] == [800]
    assert "lost events on rank 0" in page.find("#timeline-status").text


def test_a_hung_job(opened, tmp_path):
    job = HandmadeJob(tmp_path, 3, end=60_000 * MS)
    for rank in job:
        rank.collective(MS, 2 * MS)
        rank.killed()
        if rank.rank != 1:
            rank.collective(3 * MS, rank.end, "MPI_Barrier", Role.ALL_TO_ALL, unfinished=1)
            rank.status = {"open_calls": [OpenCall("mpi_api", "MPI_Barrier", rank.writer.info.start_ns + 3 * MS)]}
    job.close()
    run(HPCPROF, "merge", tmp_path)
    page = opened(tmp_path)
    assert page.report["hang"]["account"][0] in page.find("#the-hang").text
    page.find("#findings a").click()
    wait_until(lambda: "late: rank 1" in page.find("#timeline-chart").text, 20)


@pytest.mark.parametrize("has_plotly", [True, False])
def test_a_run_with_no_events(opened, tmp_path, monkeypatch, has_plotly):
    report = HandmadeJob(tmp_path, 1).report()
    if not has_plotly:
        monkeypatch.setattr(page_module, "_plotly", bytes)
    (tmp_path / "report.html").write_bytes(page_module.as_html(report))
    (tmp_path / "report.json").write_text(json.dumps(report))
    text = opened(tmp_path).find("main").text
    assert "No events were recorded" in text and ("No chart" in text) != has_plotly
