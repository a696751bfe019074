"""The findings as text."""

import os
import sys
import textwrap
from collections.abc import Mapping, Sequence

from rich.console import Console

from hpcprof.doctor.finding import Finding, State
from hpcprof.reduce.wording import printable
from hpcprof.report.layout import WIDTH
from hpcprof.report.render import plain

_STYLES = {State.OK: "green", State.ABSENT: "dim", State.WARNING: "yellow", State.PROBLEM: "bold red"}
_TITLE_WIDTH, _STATE_WIDTH = 13, 9
_MARGIN = _TITLE_WIDTH + _STATE_WIDTH


def print_findings(findings: Mapping[str, Sequence[Finding]]) -> None:
    styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    console = Console(width=WIDTH, height=25, color_system="auto" if styled else None, soft_wrap=True)
    for title, found in findings.items():
        for index, finding in enumerate(found):
            first, *rest = _wrap(finding.found) + _wrap(finding.advice and f"-> {finding.advice}")
            state = plain(finding.state.value.ljust(_STATE_WIDTH), _STYLES[finding.state])
            console.print(plain(("" if index else title).ljust(_TITLE_WIDTH)) + state + plain(first))
            for line in rest:
                console.print(plain(" " * _MARGIN + line))
    problems = [title for title, found in findings.items() if any(one.state is State.PROBLEM for one in found)]
    verdict = f"Problems: {', '.join(problems)}." if problems else "No problems."
    console.print(plain(""), *map(plain, textwrap.wrap(verdict, WIDTH)), sep="\n")


def _wrap(text: str) -> list[str]:
    encoding = sys.stdout.encoding or "utf-8"
    encodable = printable(" ".join(text.split())).encode(encoding, "replace").decode(encoding)
    return textwrap.wrap(encodable, WIDTH - _MARGIN, break_on_hyphens=False)
