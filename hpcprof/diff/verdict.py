"""The sentences that open a comparison: how the elapsed time changed, and what changed with it."""

from collections.abc import Iterator

from hpcprof.diff.caveats import BROKEN, PARTIAL
from hpcprof.diff.names import REGION, change
from hpcprof.diff.wording import label, noun, relative, signed
from hpcprof.reduce.names import is_communication_kernel
from hpcprof.reduce.results import Report
from hpcprof.reduce.wording import counted, duration, shortened

_SAME = 0.01  # of A's elapsed time
_LEAST_EXPLAINED = 0.25  # of the change in elapsed time


def verdict(diff: Report) -> Iterator[str]:
    a, b = diff["a"], diff["b"]
    severities = [caveat["severity"] for caveat in diff["caveats"]]
    if BROKEN in severities:
        yield f"The runs cannot be compared as wholes. {diff['caveats'][0]['text']}"
        return
    line = _between_sizes(a, b) if a["size"] != b["size"] else _elapsed(a["elapsed_ns"], b["elapsed_ns"])
    if a["size"] != b["size"] and PARTIAL not in severities:
        line += _efficiency(a, b)
    yield line + (" The data is partial or unlike: see the caveats." if PARTIAL in severities else "")
    skewed = any(caveat["severity"] == PARTIAL and caveat["kind"] != "recorder" for caveat in diff["caveats"])
    if not skewed and abs(diff["change_ns"]) > _SAME * a["elapsed_ns"] and (cause := _cause(diff)):
        yield cause


def _elapsed(old: int, new: int) -> str:
    if abs(new - old) < _SAME * old or new == old:
        return f"B took about as long as A: {duration(new)} against {duration(old)} ({relative(old, new)})."
    word = "slower" if new > old else "faster"
    return f"B is {word} than A: {duration(new)} against {duration(old)} ({relative(old, new)})."


def _between_sizes(a: Report, b: Report) -> str:
    return (
        f"B took {duration(b['elapsed_ns'])} on {counted(b['size'], 'rank')}, and A {duration(a['elapsed_ns'])} on "
        f"{a['size']:,} ({relative(a['elapsed_ns'], b['elapsed_ns'])})."
    )


def _efficiency(a: Report, b: Report) -> str:
    few, many = sorted((a, b), key=lambda run: run["size"])
    if not many["elapsed_ns"]:
        return ""
    weak = few["elapsed_ns"] / many["elapsed_ns"]
    return (
        f" Efficiency from {few['size']:,} to {many['size']:,} ranks is {weak * few['size'] / many['size']:.0%} "
        f"if the problem is the same, and {weak:.0%} if it grew with the ranks."
    )


def _cause(diff: Report) -> str | None:
    """More work on one rank makes all others wait, so waiting changes most. Work is named first for that reason."""
    sign, least = (1 if diff["change_ns"] > 0 else -1), _LEAST_EXPLAINED * abs(diff["change_ns"])
    rows = [row for row in diff["names"] if row["state"] != "unknown"]
    for gain in (_work_gained, _host_gained, _time_gained):
        best = max(rows, key=lambda row: sign * gain(row), default=None)
        if best and sign * gain(best) >= least:
            outside = next(part for part in diff["time"] if part["part"] == "outside")
            if gain is _time_gained and sign * outside["change_ns"] > sign * gain(best):
                break
            return _about(best)
    part = max(diff["time"], key=lambda part: sign * part["change_ns"])
    if sign * part["change_ns"] < least:
        return None
    return f"The largest change is in the time '{part['label']}': {signed(part['change_ns'])} per rank."


def _work_gained(row: Report) -> int:
    on_device = row["category"] in ("kernel_dispatch", "memory_copy") and not is_communication_kernel(row["name"])
    return change(row, "max_ns") if on_device else 0


def _host_gained(row: Report) -> int:
    """Of a region whose change is its own: neither in the regions inside it, nor in calls that block."""
    own, whole = change(row, "exclusive_ns"), change(row, "mean_ns")
    if row["category"] != REGION or 2 * abs(own) < abs(whole) or 2 * abs(change(row, "blocked_ns")) >= abs(own):
        return 0
    return change(row, "max_ns")


def _time_gained(row: Report) -> int:
    return change(row, "exclusive_ns" if row["category"] == REGION else "mean_ns")


def _about(row: Report) -> str:
    old, new = row["a"], row["b"]
    line = f"Look first at the {noun(row)} {shortened(label(row), 50)}: "
    line += f"{signed(row['change_ns'])} per rank"
    if abs(slowest := change(row, "max_ns")) > 1.5 * abs(row["change_ns"]):
        line += f" and {signed(slowest)} on the slowest (rank {(new if slowest > 0 else old)['max_rank']})"
    if row["state"] != "both":
        return f"{line}. Only {'B' if new else 'A'} has it."
    if row["from_count_ns"] is None:
        return f"{line}."
    if abs(row["from_count_ns"]) > abs(row["from_each_ns"]):
        return f"{line}, mostly from its count ({relative(old['count'], new['count'])})."
    return f"{line}, mostly from the time that each takes ({relative(old['each_ns'], new['each_ns'])})."
