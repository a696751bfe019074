"""The stacks that recorders saved, with like ones grouped over ranks. It needs no event, only each file's status."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.stack_folding import fold
from hpcprof.store.launches import RankFile
from hpcprof.store.stacks import Frame, Snapshot, Stack, unpack


class _Likeness(NamedTuple):
    went_on: bool
    background: bool
    main: bool
    frames: tuple[Frame, ...]


class _Group:
    def __init__(self, example: Stack, frames: tuple[Frame, ...]) -> None:
        self._example, self._frames = example, frames
        self._ranks: set[int] = set()
        self._states: set[str] = set()
        self._threads = 0
        self._whole = True
        self._quiet_ns: list[int] = []
        self._age_ns = 0

    def add(self, file: RankFile, snapshot: Snapshot, stack: Stack, frames: tuple[Frame, ...]) -> None:
        self._ranks.add(file.info.rank)
        self._states.add(stack.state)
        self._threads += stack.threads
        self._whole &= stack.whole
        self._quiet_ns.append(snapshot.quiet_ns)
        self._age_ns = max(self._age_ns, file.status.time_ns - snapshot.time_ns)
        if frames != self._frames:
            self._frames = _without_innermost_line(frames)

    def describe(self, likeness: _Likeness) -> Report:
        return {
            "ranks": sorted(self._ranks),
            "threads": self._threads,
            "main": likeness.main,
            "background": likeness.background,
            "went_on": likeness.went_on,
            "states": sorted(self._states),
            "quiet_ns": min(self._quiet_ns),
            "age_ns": self._age_ns,
            "whole": self._whole,
            "frames": [frame._asdict() for frame in self._frames],
            "native": [frame._asdict() for frame in self._example.native],
        }


def describe(results: Results, report: Report) -> None:
    report["stacks"] = group_stacks(results.job.launch.files)


def group_stacks(files: Iterable[RankFile]) -> Report | None:
    """The report's `stacks`, for a job that is running or over. None if no recorder tried to take any."""
    groups: dict[_Likeness, _Group] = {}
    problems: dict[str, list[int]] = defaultdict(list)
    ended_well = True
    for file in sorted(files, key=lambda file: file.info.rank):
        finished = file.info.end_state == "exited" and not file.info.exit_code
        ended_well &= finished
        if not file.status.stacks:
            continue
        try:
            snapshot = unpack(file.status.stacks)
        except ValueError:
            problems["those in the rank file are damaged"].append(file.info.rank)
            continue
        for cause in snapshot.problems:
            problems[cause].append(file.info.rank)
        went_on = finished or file.status.progress_ns > snapshot.time_ns
        for stack in snapshot.stacks:
            frames = fold(stack)
            likeness = _Likeness(went_on, _is_background(stack), stack.main, _without_innermost_line(frames))
            groups.setdefault(likeness, _Group(stack, frames)).add(file, snapshot, stack, frames)
    if not groups and not problems:
        return None
    described = [group.describe(likeness) for likeness, group in groups.items()]
    # The rank that is somewhere else than the others is the one to look at.
    described.sort(key=lambda group: (group["went_on"], group["background"], not group["main"], len(group["ranks"])))
    return {
        "job_ended_well": ended_well,
        "groups": described,
        "problems": [{"cause": cause, "ranks": ranks} for cause, ranks in problems.items()],
    }


def _without_innermost_line(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """Ranks that spin in one loop are caught on different lines of it."""
    return (*(frame._replace(file="", line=0, offset=0) for frame in frames[:1]), *frames[1:])


def _is_background(stack: Stack) -> bool:
    """A library's own thread, asleep."""
    ours = stack.main or stack.python or any(frame.module == stack.program for frame in stack.native)
    return not ours and stack.state == "S"
