"""The report as text and as a self-contained page."""

import io
import os
import sys

from rich.console import Console

from hpcprof.report.layout import WIDTH, Report, Section
from hpcprof.report.sections import sections, status_sections

_PAGE = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>hpcprof report</title>
<style>
body {{ color: {foreground}; background: {background}; margin: 2em auto; width: fit-content; }}
pre {{ font: 14px/1.4 ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; }}
</style>
</head>
<body><pre>{code}</pre></body>
</html>
"""


def as_text(report: Report, flat: bool = False) -> str:
    return _text(sections(report, flat), styled=False)


def as_html(report: Report) -> str:
    return _draw(sections(report, flat=False)).export_html(code_format=_PAGE, inline_styles=True)


def print_report(report: Report, flat: bool = False) -> None:
    print_sections(sections(report, flat))


def print_status(status: Report) -> None:
    print_sections(status_sections(status))


def print_sections(blocks: Section) -> None:
    styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(_text(blocks, styled).encode(encoding, "replace").decode(encoding))
    sys.stdout.flush()


def _text(blocks: Section, styled: bool) -> str:
    return "".join(line.rstrip() + "\n" for line in _draw(blocks).export_text(styles=styled).splitlines())


def _draw(blocks: Section) -> Console:
    console = Console(file=io.StringIO(), record=True, width=WIDTH, height=25, force_jupyter=False)
    for block in blocks:
        console.print(block)
    return console
