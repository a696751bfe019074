"""The costliest losses, each with its evidence and a next step. A new kind is a file here and a line in the table."""

from collections.abc import Callable, Iterable

from hpcprof.reduce.findings import devices, pace, waiting
from hpcprof.reduce.results import Report, Results

# Each reads what the analyses wrote, and nothing else.
SOURCES: tuple[Callable[[Report], Iterable[Report]], ...] = (
    waiting.find,
    devices.find,
    pace.find,
)


def describe(results: Results, report: Report) -> None:
    found = [finding for source in SOURCES for finding in source(report)]
    report["findings"] = sorted(pace.without_echoes(found, report), key=lambda finding: -finding["cost_ns"])
