"""Chooses the times and the ranks whose single events are worth the room."""

from dataclasses import dataclass, field

from hpcprof.reduce.results import Report

MOST_FINDINGS = 5
_MOST_RANKS = 12
_OF_LATE_RANKS = (
    "straggler",
    "slow_ranks",
    "slow_host",
    "moving_straggler",
    "scattered_waiting",
    "setup_waiting",
    "stall",
)
_ALL_RANKS = 16  # a job of up to this many has no rank left out


@dataclass
class Focus:
    finding: int | None  # its place in the report's list; None for the end of a job that died
    start_ns: int
    end_ns: int
    ranks: list[int]  # those that it is about
    late: bool  # whether they made others wait
    waiting: list[int] = field(default_factory=list)


def of_report(report: Report, bin_ns: int) -> list[Focus]:
    """As far as the report tells. The waits may then say more about a finding's length, and who waited."""
    found = []
    end = max(rank["end_ns"] for rank in report["ranks"])
    for number, finding in enumerate(report["findings"][:MOST_FINDINGS]):
        if finding["kind"] == "hang":
            hang = report["hang"]
            late = hang["missing_ranks"] or hang["cycle"]
            found.append(Focus(number, hang["since_ns"], max(end, hang["since_ns"]), late, True, hang["waiting_ranks"]))
        elif (at := finding["at_ns"]) is not None:
            ranks = [] if finding["rank"] is None else [finding["rank"]]
            until = at + (_length(report, finding) or bin_ns)
            found.append(Focus(number, at, until, ranks, finding["kind"] in _OF_LATE_RANKS))
    if not report["endings"][0]["normal"]:
        first = report["endings"][0]
        found.append(
            Focus(None, max(0, first["first_end_ns"] - bin_ns), first["first_end_ns"], [first["first_rank"]], False)
        )
    return found


def _length(report: Report, finding: Report) -> int:
    instances = [
        *((origin["at_ns"], origin["longest_ns"]) for origin in report["origins"]),
        *((site["at_ns"], site["longest_ns"]) for site in report["waits"]["by_site"]),
        *((step["start_ns"], step["length_ns"]) for step in (report["steps"] or {}).get("slow", ())),
        *((stall["start_ns"], stall["length_ns"]) for stall in (report["summary"] or {}).get("stalls", ())),
        *((slow["at_ns"], slow["mean_ns"]) for slow in report["slow_devices"]),
        *((link["at_ns"], link["fastest_ns"]) for link in (report["communication"] or {}).get("slow_links", ())),
    ]
    return next((length for at, length in instances if at == finding["at_ns"]), 0)


def ranks_in_detail(report: Report, foci: list[Focus]) -> list[int]:
    ranks = [rank["rank"] for rank in report["ranks"]]
    if len(ranks) <= _ALL_RANKS:
        return ranks
    wanted = [
        *(rank for focus in foci for rank in focus.ranks[:1]),
        *(rank for focus in foci for rank in focus.waiting[:1]),
        *(rank for focus in foci for rank in (*focus.ranks[1:2], *focus.waiting[1:3])),
        *(straggler["rank"] for straggler in report["stragglers"][:2]),
        *(ranks[step * (len(ranks) - 1) // (_MOST_RANKS - 1)] for step in range(_MOST_RANKS)),
    ]
    present = set(ranks)
    return sorted([rank for rank in dict.fromkeys(wanted) if rank in present][:_MOST_RANKS])
