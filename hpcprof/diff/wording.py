"""Changes and names as a comparison writes them."""

from hpcprof.diff.names import REGION
from hpcprof.reduce.region_labels import DEFAULT_CHANNEL
from hpcprof.reduce.results import Report
from hpcprof.reduce.wording import duration

_NOUNS = {"kernel_dispatch": "kernel", "memory_copy": "copy", "memory_allocation": "allocation", REGION: "region"}


def signed(ns: int) -> str:
    return f"{'+' if ns > 0 else ''}{duration(ns)}" if ns else "0"


def relative(old: float | None, new: float | None) -> str:
    """Never more than six characters, short of a hundred-thousandfold change."""
    if old == new:
        return "same"
    if not old or new is None:
        return "-"
    if new >= 10 * old:
        return f"{new / old:.0f}x"
    change = 100 * (new / old - 1)
    return f"{change:+.{1 if abs(change) < 99.95 else 0}f}%"


def noun(row: Report) -> str:
    return _NOUNS.get(row["category"], "call")


def label(row: Report) -> str:
    name: str = row["name"].removeprefix("void ") or "(no name)"
    if row["category"] == REGION:
        return name if row["qualifier"] in ("", DEFAULT_CHANNEL) else f"{row['qualifier']}: {name}"
    short = row["qualifier"].replace("_to_", ">").replace("device", "dev").replace("unknown", "")
    return f"{short} {name}" if short else name
