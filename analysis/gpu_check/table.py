"""The results, and their table: plain text of 80 columns, to paste into a bug report."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

PASS, FAIL, SKIP, MEASURED = "pass", "FAIL", "skipped", "measured"


class Result(NamedTuple):
    title: str
    verdict: str
    detail: str


def judge(title: str, passed: bool, detail: str) -> Result:
    return Result(title, PASS if passed else FAIL, detail)


def compare(title: str, found: object, expected: object) -> Result:
    return judge(title, found == expected, f"{found}" if found == expected else f"{found}, expected {expected}")


def exit_status(results: Sequence[Result]) -> int:
    verdicts = {result.verdict for result in results}
    return 1 if FAIL in verdicts else 2 if SKIP in verdicts or PASS not in verdicts else 0


def render(versions: Mapping[str, str], results: Sequence[Result]) -> str:
    counts = Counter(result.verdict for result in results)
    lines = [_line(f"{name:10}", value) for name, value in versions.items()]
    lines += ["", *(_line(f"{verdict:10}{title:27}", detail) for title, verdict, detail in results)]
    return "\n".join([*lines, "", f"{counts[PASS]} passed, {counts[FAIL]} failed, {counts[SKIP]} skipped"])


def _line(label: str, text: str) -> str:
    return textwrap.fill(" ".join(text.split()) or "-", 80, initial_indent=label, subsequent_indent=" " * len(label))
