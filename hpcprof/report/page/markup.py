"""Blocks as HTML. Every string passes through `text` on its way in."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hpcprof.reduce.wording import Figure, printable
from hpcprof.report.layout import INDENT, Block, Heading, Paragraph, Table

_FIRST_ROWS = 16  # the script shows more when asked


class Markup(str):
    """Is HTML already."""


@dataclass
class Tree(Table):
    """Its rows are depth first."""

    depths: list[int]


def text(words: str) -> str:
    return html.escape(printable(words))


def document(blocks: Iterable[Block | Markup]) -> tuple[str, dict[str, str]]:
    """With the titles of its sections by their ids."""
    parts: list[str] = []
    titles: dict[str, str] = {}
    title = ""
    for block in blocks:
        if isinstance(block, Heading):
            title, name = block.title, re.sub(r"[^a-z0-9]+", "-", block.title.lower().partition(",")[0])
            name += f"-{len(titles)}" if name in titles else ""
            parts.append(f'{"</section>" if titles else ""}<section id="{name}"><h2>{text(title)}</h2>')
            titles[name] = title
        elif isinstance(block, Paragraph):
            classes = [*block.style.split(), *(["inset"] if block.indent > INDENT else [])]
            parts.append(f'<p class="{" ".join(classes)}">{text(block.text)}</p>')
        else:
            parts += _table(block, title) if isinstance(block, Table) else [block]
    return "\n".join([*parts, "</section>"]), titles


def _table(table: Table, title: str) -> Iterator[str]:
    depths = table.depths if isinstance(table, Tree) else None
    yield f'<div class="table"><table aria-label="{text(title)}"{" class=tree" if depths else ""}><thead><tr>'
    yield "".join(f'<th scope="col">{text(cell)}</th>' for cell in table.header) + "<tbody>"
    for number, row in enumerate(table.rows):
        depth = f" data-depth={depths[number]}" if depths else ""
        yield f"<tr{depth}{' hidden' if number >= _FIRST_ROWS else ''}>{''.join(map(_cell, row))}"
    yield "</table></div>"


def _cell(cell: str) -> str:
    return f"<td data-v={cell.value:.15g}>{cell}" if isinstance(cell, Figure) else f"<td>{text(cell)}"
