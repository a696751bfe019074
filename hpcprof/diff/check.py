"""`--fail-above`: whether B is slower than A by more than a limit."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from fractions import Fraction

from hpcprof.diff.caveats import BROKEN, PARTIAL
from hpcprof.diff.names import REGION
from hpcprof.diff.wording import label, noun, relative
from hpcprof.errors import HpcprofError
from hpcprof.reduce.results import Report
from hpcprof.reduce.wording import duration, shortened


def check(diff: Report, percent: str, names: Sequence[str], allow_partial: bool) -> Report:
    rows = [row for name in dict.fromkeys(names) for row in _named(diff, name)]
    limit = 1 + Fraction(percent) / 100
    tests = [_of_name(row, limit, allow_partial) for row in rows] or [
        _test("elapsed time", diff["a"]["elapsed_ns"], diff["b"]["elapsed_ns"], limit)
    ]
    obstacles = list(_obstacles(diff, rows, allow_partial))
    outcomes = {test["outcome"] for test in tests}
    if obstacles:
        outcome, tests = "undecided", []
    else:
        outcome = next(outcome for outcome in ("failed", "undecided", "passed") if outcome in outcomes)
    return {"outcome": outcome, "limit_percent": float(percent), "obstacles": obstacles, "tests": tests}


def _obstacles(diff: Report, rows: Sequence[Report], allow_partial: bool) -> Iterator[Report]:
    for caveat in diff["caveats"]:
        # A summary keeps the elapsed time and the totals by name whole.
        harmless = caveat["kind"] == "summary" and all(row["category"] != REGION for row in rows)
        if caveat["severity"] == BROKEN or (caveat["severity"] == PARTIAL and not allow_partial and not harmless):
            yield caveat


def _named(diff: Report, name: str) -> list[Report]:
    rows = [row for row in diff["names"] if name in (row["name"], label(row))]
    if not rows:
        known = sorted({row["name"] for row in diff["names"]})
        close = [other for other in known if name in other] or get_close_matches(name, known)
        hint = f"; did you mean {shortened(close[0], 200)!r}?" if close else ""
        raise HpcprofError(f"neither run lists a region, kernel, copy or call named {name!r}{hint}")
    return rows


def _of_name(row: Report, limit: Fraction, allow_partial: bool) -> Report:
    what = f"the {noun(row)} {shortened(label(row))}"
    old, new = (row[side]["max_ns"] if row[side] else None for side in "ab")
    if old is None or new is None:  # it may only have been renamed, so this is neither a gain nor a loss
        why = f"only {'A' if new is None else 'B'} lists it"
    elif not row["exact"] and not allow_partial:
        why = "there are too many regions for its time to be certain"
    else:
        return _test(f"{what}, on its slowest rank", old, new, limit)
    return {"what": what, "a_ns": old, "b_ns": new, "outcome": "undecided", "text": why}


def _test(what: str, old: int, new: int, limit: Fraction) -> Report:
    text = f"{duration(new)} against {duration(old)} ({relative(old, new)})"
    return {
        "what": what,
        "a_ns": old,
        "b_ns": new,
        "outcome": "failed" if new > old * limit else "passed",
        "text": text,
    }
