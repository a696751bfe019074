"""What every finding has. Its cost is the elapsed time that a fix could save."""

from collections.abc import Iterable

from hpcprof.reduce.results import Report
from hpcprof.reduce.wording import sentence

# Every run has some of every loss. These keep noise from being reported as a cause.
LEAST_COST_NS = 10**6
LEAST_SHARE = 0.05  # of the working time


def finding(
    kind: str,
    title: str,
    cost_ns: int,
    evidence: Iterable[str],
    advice: str,
    rank: int | None = None,
    at_ns: int | None = None,
) -> Report:
    """`at_ns` is a time to look at: the start of the worst instance, on the common timeline."""
    return {
        "kind": kind,
        "title": title,
        "rank": rank,
        "cost_ns": cost_ns,
        "at_ns": at_ns,
        "evidence": " ".join(map(sentence, evidence)),
        "advice": advice,
    }
