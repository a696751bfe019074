"""What every note has."""

from collections.abc import Iterable

from hpcprof.reduce.results import Report
from hpcprof.reduce.wording import sentence


def note(kind: str, title: str, ranks: Iterable[int], evidence: Iterable[str], advice: str) -> Report:
    """`ranks` are all that it concerns. The evidence gives one example."""
    text = " ".join(map(sentence, evidence))
    return {"kind": kind, "title": title, "ranks": sorted(set(ranks)), "evidence": text, "advice": advice}


def elsewhere(others: int, noun: str) -> list[str]:
    return [f"the same holds for {others:,} more {noun}{'s' * (others > 1)}"] if others else []
