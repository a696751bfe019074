"""The report as text. Every string passes through `plain` on its way out."""

import io
import os
import sys

from rich.cells import cell_len, set_cell_size
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from hpcprof.reduce.wording import printable
from hpcprof.report.layout import INDENT, WIDTH, Block, Heading, Paragraph, Report, Section, Table
from hpcprof.report.sections import sections, status_sections

_GAP = 2
_LEAST_LABEL_WIDTH = 12


def as_text(report: Report, flat: bool = False) -> str:
    return _text(sections(report, flat), styled=False)


def print_report(report: Report, flat: bool = False) -> None:
    print_sections(sections(report, flat))


def print_status(status: Report) -> None:
    print_sections(status_sections(status))


def print_sections(blocks: Section) -> None:
    styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(_text(blocks, styled).encode(encoding, "replace").decode(encoding))
    sys.stdout.flush()


def plain(text: str, style: str = "") -> Text:
    """Text parses no markup."""
    return Text(printable(text), style)


def _text(blocks: Section, styled: bool) -> str:
    console = Console(file=io.StringIO(), record=True, width=WIDTH, height=25, force_jupyter=False)
    for block in blocks:
        console.print(_drawn(block))
    return "".join(line.rstrip() + "\n" for line in console.export_text(styles=styled).splitlines())


def _drawn(block: Block) -> RenderableType:
    if isinstance(block, Heading):
        return Padding(plain(block.title, "bold"), (1, 0, 0, 0), expand=False)
    if isinstance(block, Paragraph):
        return Padding(plain(block.text, block.style), (0, 0, 0, block.indent), expand=False)
    return _table(block)


def _table(table: Table) -> Text:
    """The numbers keep their room, and a long label is cut."""
    cells = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    room = WIDTH - INDENT - sum(width + _GAP for width in widths[1:])
    label_width = min(widths[0], max(room, _LEAST_LABEL_WIDTH))
    lines = []
    for label, *numbers in cells:
        if cell_len(label) > label_width:
            label = set_cell_size(label, label_width - 3) + "..."
        columns = (
            " " * (width + _GAP - cell_len(cell)) + cell for cell, width in zip(numbers, widths[1:], strict=True)
        )
        lines.append(Text(" " * INDENT + set_cell_size(label, label_width) + "".join(columns)))
    lines[0].stylize("dim")
    return Text("\n").join(lines)
