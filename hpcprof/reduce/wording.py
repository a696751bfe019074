"""Numbers and lists as the findings and the reports write them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_MOST_RUNS = 6


class Figure(str):
    """A rounded number, which keeps its `value` so that a table can be sorted by it."""

    value: float


def _figure(text: str, value: float) -> str:
    figure = Figure(text)
    figure.value = value
    return figure


def duration(ns: float) -> str:
    return _scaled(ns, ("ns", "us", "ms", "s"))


def size(count: float) -> str:
    return _scaled(count, ("B", "kB", "MB", "GB", "TB", "PB"))


def rate(bytes_per_second: float) -> str:
    return _figure(f"{size(bytes_per_second)}/s", bytes_per_second)


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}%" if whole else "-"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rank_list(ranks: Iterable[int]) -> str:
    """Such as "rank 3" or "ranks 0-2, 7". It stays short however many there are."""
    runs: list[list[int]] = []
    for rank in sorted(ranks):
        if runs and runs[-1][1] == rank - 1:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    text = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs[:_MOST_RUNS])
    rest = sum(last - first + 1 for first, last in runs[_MOST_RUNS:])
    noun = "rank" if len(runs) == 1 and runs[0][0] == runs[0][1] else "ranks"
    return f"{noun} {text}" + (f" and {rest:,} more" if rest else "")


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith(".") else ".")


def shortened(text: str, length: int = 60) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def printable(text: str) -> str:
    """Names come from the profiled program. This spells out their control characters."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def _scaled(value: float, units: Sequence[str]) -> str:
    step, exact = 0, value
    while abs(value) >= 999.5 and step < len(units) - 1:
        value, step = value / 1000, step + 1
    decimals = 0 if step == 0 or abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
    return _figure(f"{value:.{decimals}f} {units[step]}", exact)


def share_of_run(time_ns: int, report: Mapping[str, Any]) -> str:
    whole = "the run" if report["recorded_ns"] == report["elapsed_ns"] else "the recorded time"
    return f"{percent(time_ns, report['recorded_ns'])} of {whole}"
