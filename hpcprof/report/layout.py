"""The report's building blocks, which the terminal and the page each draw in their own way."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hpcprof.reduce.wording import duration

WIDTH = 80
MOST_ROWS = 8
SPREAD = ("min", "mean", "max", "at rank")
INDENT = 2


@dataclass
class Heading:
    title: str


@dataclass
class Paragraph:
    text: str
    style: str  # as rich spells it
    indent: int


@dataclass
class Table:
    """A label and some numbers on each line."""

    header: Sequence[str]
    rows: list[Sequence[str]]


Report = dict[str, Any]
Block = Heading | Paragraph | Table
Section = Iterator[Block]


def heading(title: str) -> Block:
    return Heading(title)


def paragraph(text: str, style: str = "", indent: int = INDENT) -> Block:
    return Paragraph(text, style, indent)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    return Table(header, list(rows))


def spread(entry: Report) -> tuple[str, ...]:
    """The cells under SPREAD."""
    return *(duration(entry[f"{key}_ns"]) for key in ("min", "mean", "max")), str(entry["max_rank"])


def rest(count: int) -> Section:
    if count > 0:
        yield paragraph(f"and {count:,} more in report.json", "dim")
