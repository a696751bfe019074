"""What the page says, in order: the terminal's sections, with charts and with every row of the long tables."""

from collections.abc import Iterator

from hpcprof.reduce.wording import duration, share_of_run
from hpcprof.report import sections
from hpcprof.report.device_sections import device_sections
from hpcprof.report.efficiency_sections import communication_section, efficiency_section, step_section
from hpcprof.report.layout import Block, Heading, Report, heading, paragraph
from hpcprof.report.note_section import note_section
from hpcprof.report.openmp_section import openmp_section
from hpcprof.report.page import tables
from hpcprof.report.page.chart_data import bandwidth_series
from hpcprof.report.page.markup import Markup, document, text
from hpcprof.report.path_section import path_section
from hpcprof.report.stack_section import stack_section
from hpcprof.report.standstill_sections import standstill_sections
from hpcprof.report.summary_sections import summary_sections

Parts = Iterator[Block | Markup]

_TIMELINE = """<div class="controls">
<label>Colour by <select id="measure"></select></label>
<button data-move="in" title="Key: +">Zoom in</button><button data-move="out" title="Key: -">Zoom out</button>
<button data-move="left" title="Key: left arrow">Earlier</button>
<button data-move="right" title="Key: right arrow">Later</button>
<button data-move="all" title="Key: 0">Whole run</button>
<label><input type="checkbox" id="drag-pans"> Dragging pans</label>
</div>
<p id="timeline-status" class="dim" role="status"></p>
<div class="chart" id="timeline-chart" tabindex="0" role="application"
 aria-label="Timeline. Plus and minus zoom, the left and right arrows pan, and 0 shows the whole run."></div>
<details id="in-view"><summary>The longest events in view</summary><ol></ol></details>"""


def body(report: Report) -> str:
    content, titles = document(_parts(report))
    links = "".join(f'<a href="#{name}">{text(title.partition(",")[0])}</a>' for name, title in titles.items())
    return f"""<a class="skip" href="#verdict">Skip to the report</a>
<nav aria-label="Sections">{links}</nav>
<main>
<h1>{text(sections.command_line(report))}</h1>
<p class="dim">{text(sections.extent(report))}. Reported by hpcprof {text(report["hpcprof_version"])}.</p>
<noscript><p class="yellow">Charts need JavaScript.</p><style>tr[hidden] {{ display: table-row; }}</style></noscript>
{content}
</main>"""


def _parts(report: Report) -> Parts:
    yield heading("Verdict")
    yield from (paragraph(line, "verdict") for line in report["verdict"])
    yield from sections.data_section(report)
    yield from standstill_sections(report)
    yield from stack_section(report)
    yield from sections.time_section(report)
    yield _chart("time-chart", "The parts of each rank's time. The table of ranks has the numbers.")
    yield from summary_sections(report)
    yield from _findings(report)
    yield from note_section(report)
    if report["recording"]["events"]:
        yield heading("Timeline")
        yield Markup(_TIMELINE)
    for section in (sections.late_section, path_section, efficiency_section, step_section):
        yield from section(report)
    yield from _communication(report)
    yield from tables.region_tree(report)
    yield from device_sections(report)
    if report["timeline"]["memory"]:
        yield heading("Memory over time")
        yield _chart("memory-chart", "The most device memory that a rank held, over time.")
    yield from openmp_section(report)
    yield from sections.totals_sections(report, limit=None)
    yield from tables.ranks(report)
    yield from tables.clocks(report)


def _chart(name: str, description: str) -> Markup:
    return Markup(f'<div class="chart" id="{name}" role="img" aria-label="{text(description)}"></div>')


def _findings(report: Report) -> Parts:
    foci = {focus["finding"]: number for number, focus in enumerate(report["timeline"]["focus"])}
    if not report["recording"]["events"]:  # there is no timeline to link to
        foci = {}
    if report["findings"] or foci:
        yield heading("Findings")
    for number, finding in enumerate(report["findings"]):
        cost = f"{duration(finding['cost_ns'])}, {share_of_run(finding['cost_ns'], report)}"
        yield Markup(f"<article><h3>{number + 1}. {text(finding['title'])} <span>{text(cost)}</span></h3>")
        yield paragraph(finding["evidence"])
        yield paragraph(f"Next: {finding['advice']}")
        if number in foci:
            yield _link(report, foci[number], "where it hung" if finding["kind"] == "hang" else "the worst instance")
        yield Markup("</article>")
    if None in foci:
        yield _link(report, foci[None], "the last moments")


def _link(report: Report, focus: int, what: str) -> Markup:
    at = duration(report["timeline"]["focus"][focus]["start_ns"])
    return Markup(f'<p><a href="#timeline" data-focus="{focus}">Show {what}, at {at}</a></p>')


def _communication(report: Report) -> Parts:
    parts: list[Block | Markup] = [part for part in communication_section(report) if not isinstance(part, Heading)]
    if (report["communication"] or {}).get("matrix"):
        parts.append(_chart("matrix-chart", "The bytes that each rank sent to each other."))
    if bandwidth_series(report):
        parts.append(_chart("bandwidth-chart", "Bus bandwidth against the size of an operation."))
    if parts:
        yield heading("Communication")
        yield from parts
