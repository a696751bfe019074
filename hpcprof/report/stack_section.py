"""Where the ranks were that had stopped making progress."""

from pathlib import PurePosixPath

from hpcprof.reduce.wording import counted, duration, rank_list, sentence, shortened
from hpcprof.report.layout import WIDTH, Report, Section, heading, paragraph

_MOST_GROUPS = 6
_MOST_FRAMES = 6
_MOST_PROBLEMS = 4
_FRAME_INDENT = 4
_STATES = {"D": "stuck in the kernel", "T": "stopped by a signal"}


def stack_section(report: Report) -> Section:
    """Reads only `stacks`, so it serves a running job too: pass {"stacks": group_stacks(files)}."""
    stacks = report.get("stacks")
    if not stacks or stacks["job_ended_well"]:
        return
    groups = [group for group in stacks["groups"] if not group["background"]]
    yield heading("Stacks, innermost call first")
    for group in groups[:_MOST_GROUPS]:
        yield from _group(group)
    if hidden := len(groups[_MOST_GROUPS:]):
        yield paragraph(f"and {counted(hidden, 'more stack')}", "dim")
    if asleep := sum(group["threads"] for group in stacks["groups"] if group["background"] and not group["went_on"]):
        yield paragraph(f"Not shown: {counted(asleep, 'thread')} asleep inside libraries.", "dim")
    for problem in stacks["problems"][:_MOST_PROBLEMS]:
        line = f"Stacks are missing on {rank_list(problem['ranks'])}: {shortened(problem['cause'], 300)}"
        yield paragraph(sentence(line), "yellow")
    if hidden := len(stacks["problems"][_MOST_PROBLEMS:]):
        yield paragraph(f"and {counted(hidden, 'more cause')}", "dim")


def _group(group: Report) -> Section:
    who = rank_list(group["ranks"])
    if not group["main"]:
        who += f", {counted(group['threads'], 'other thread')}"
    if len(group["states"]) == 1 and group["states"][0] in _STATES:
        who += f", {_STATES[group['states'][0]]}"
    quiet, age = duration(group["quiet_ns"]), duration(group["age_ns"])
    if group["went_on"]:
        yield paragraph(f"{who}: an earlier stall of {quiet} or more; went on afterwards", "dim")
    else:
        yield paragraph(f"{who}: after {quiet} with no progress, {age} before last seen", "cyan")
    frames = group["frames"]
    for frame in frames[:_MOST_FRAMES]:
        yield paragraph(_frame(frame), "dim" if group["went_on"] else "", _FRAME_INDENT)
    if hidden := len(frames[_MOST_FRAMES:]):
        yield paragraph(f"and {counted(hidden, 'outer frame')}", "dim", _FRAME_INDENT)
    elif not group["whole"]:
        yield paragraph("(the outer frames could not be read)", "dim", _FRAME_INDENT)


def _frame(frame: Report) -> str:
    place = frame["module"].partition(".cpython-")[0] + (f"+{frame['offset']:#x}" if frame["offset"] else "")
    if frame["line"]:
        place = f"{PurePosixPath(frame['file']).name}:{frame['line']}"
    place = shortened(place, 40)
    name = shortened(frame["function"] or "?", WIDTH - _FRAME_INDENT - len(f" ({place})"))
    return f"{name} ({place})" if place else name
