"""The report's building blocks. Every string passes through `plain` on its way in."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from hpcprof.reduce.wording import duration

Report = dict[str, Any]
Section = Iterator[RenderableType]

WIDTH = 80
MOST_ROWS = 8
SPREAD = ("min", "mean", "max", "at rank")
_INDENT = 2
_GAP = 2
_LEAST_LABEL_WIDTH = 12


def plain(text: str, style: str = "") -> Text:
    """Names come from the profiled program. Text parses no markup, and this spells out control characters."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
    return Text(text, style)


def heading(title: str) -> RenderableType:
    return Padding(plain(title, "bold"), (1, 0, 0, 0), expand=False)


def paragraph(text: str, style: str = "", indent: int = _INDENT) -> RenderableType:
    return Padding(plain(text, style), (0, 0, 0, indent), expand=False)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> RenderableType:
    """A label and some numbers on each line. The numbers keep their room, and a long label is cut."""
    cells = [[plain(cell).plain for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    room = WIDTH - _INDENT - sum(width + _GAP for width in widths[1:])
    label_width = min(widths[0], max(room, _LEAST_LABEL_WIDTH))
    lines = []
    for label, *numbers in cells:
        if cell_len(label) > label_width:
            label = set_cell_size(label, label_width - 3) + "..."
        columns = (
            " " * (width + _GAP - cell_len(cell)) + cell for cell, width in zip(numbers, widths[1:], strict=True)
        )
        lines.append(Text(" " * _INDENT + set_cell_size(label, label_width) + "".join(columns)))
    lines[0].stylize("dim")
    return Text("\n").join(lines)


def spread(entry: Report) -> tuple[str, ...]:
    """The cells under SPREAD."""
    return *(duration(entry[f"{key}_ns"]) for key in ("min", "mean", "max")), str(entry["max_rank"])


def rest(count: int) -> Section:
    if count > 0:
        yield paragraph(f"and {count:,} more in report.json", "dim")
