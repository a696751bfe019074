"""Which ranks' files lack events."""

from hpcprof.reduce.analyses.damage import DamageScan
from hpcprof.reduce.results import Report, Results


def lacks_events(results: Results, rank: Report) -> bool:
    """They were dropped, or lost to damage. Then a gap may hold work, and an allocation may have been freed."""
    number = rank["rank"]
    return bool(rank["dropped"] or results.job.losses.get(number) or number in results.summaries.of(DamageScan))
