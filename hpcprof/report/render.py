"""The report as text and as a self-contained page."""

import io
import os
import sys

from rich.console import Console

from hpcprof.report.layout import WIDTH, Report
from hpcprof.report.sections import sections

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


def as_text(report: Report, flat: bool = False, styled: bool = False) -> str:
    lines = _draw(report, flat).export_text(styles=styled).splitlines()
    return "".join(line.rstrip() + "\n" for line in lines)


def as_html(report: Report) -> str:
    return _draw(report, flat=False).export_html(code_format=_PAGE, inline_styles=True)


def print_report(report: Report, flat: bool = False) -> None:
    styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(as_text(report, flat, styled).encode(encoding, "replace").decode(encoding))
    sys.stdout.flush()


def _draw(report: Report, flat: bool) -> Console:
    console = Console(file=io.StringIO(), record=True, width=WIDTH, height=25, force_jupyter=False)
    for block in sections(report, flat):
        console.print(block)
    return console
