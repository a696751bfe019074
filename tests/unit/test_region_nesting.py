"""Random ranges against a reference that applies the rules of docs/report.md to one nanosecond at a time."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass

import pytest
from support.handmade_job import HandmadeJob
from support.regions import column

from hpcprof.store.schema import MarkerKind, Scope

END = 300
THREADS = [(pid, tid) for pid in (7, 8) for tid in (1, 2)]


@dataclass(eq=False)
class Range:
    name: str
    start: int
    end: int
    thread: tuple
    scope: Scope
    task: int
    parent: "Range | None" = None

    @property
    def path(self):
        return f"{self.parent.path}/{self.name}" if self.parent else self.name

    def is_open(self, time):
        return self.start <= time < self.end


def random_ranges(rng):
    """Nests, and among them marks and ranges that overlap anyhow. In order of their ends."""
    ranges = []

    def nest(start, end, thread, scope, task, depth):
        while (start := start + rng.randrange(12)) < end:
            stop = rng.randint(start + 1, end)
            if depth:
                nest(start, stop, thread, scope, task, depth - 1)
            ranges.append(Range(rng.choice("abc"), start, stop, thread, scope, task))
            start = stop + rng.randrange(30)

    for thread in THREADS:
        nest(rng.randrange(100), rng.randrange(150, END), thread, Scope.THREAD, 0, 2)
        for task in range(1, rng.randrange(5)):
            nest(rng.randrange(200), rng.randrange(100, END), thread, Scope.TASK, task, 1)
        for name, scope, longest in (("d", Scope.DETACHED, 60), ("p", Scope.PROCESS, 200), ("m", Scope.THREAD, 0)):
            for start in rng.sample(range(END), rng.randrange(4)):
                ranges.append(Range(name, start, min(END, start + rng.randint(0, longest)), thread, scope, 0))
    return sorted(ranges, key=lambda one: one.end)


def innermost(earlier, thread, task, start, end):
    alive = [one for one in earlier if one.is_open(start)]
    own = [one for one in alive if one.thread == thread]
    tasks = {task} if task else {one.task for one in own if one.task}
    visible = [one for one in own if not one.task or tasks == {one.task}]
    process = [one for one in alive if one.scope == Scope.PROCESS and one.thread[0] == thread[0]]
    return next((one for group in (visible, process) for one in reversed(group) if one.end >= end), None)


@pytest.mark.parametrize("seed", range(20))
def test_random_ranges(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("hpcprof.reduce.regions.PERIOD_ROWS", 64)
    rng = random.Random(seed)
    ranges = random_ranges(rng)
    pauses = [(start, start + rng.randrange(1, 40)) for start in rng.sample(range(END - 40), seed % 3)]
    calls = [(thread, time) for thread in THREADS for time in range(END)]

    job = HandmadeJob(tmp_path, 1, end=END)
    for one in ranges:
        kind = MarkerKind.MARK if one.name == "m" else MarkerKind.RANGE
        where = {"pid": one.thread[0], "tid": one.thread[1], "scope": one.scope, "task": one.task}
        job[0].add("marker_api", one.name, one.start, one.end, kind=kind, **where)
    for start, end in pauses:
        job[0].add("pauses", "paused", start, end)
    pids, tids, times = zip(*((*thread, time) for thread, time in calls), strict=True)
    launches = {"pid": list(pids), "correlation": [number % (2 * END) + 1 for number in range(len(calls))]}
    lengths = [rng.randrange(1, 10**6) for _ in calls]
    job[0].add("hip_api", "hipLaunchKernel", times, times, tid=list(tids), **launches)
    job[0].add("kernel_dispatch", "kernel", [END] * len(calls), [END + length for length in lengths], **launches)
    report = job.report()

    ordered = sorted(ranges, key=lambda one: (one.start, -one.end, -ranges.index(one)))
    for place, one in enumerate(ordered):
        one.parent = innermost(ordered[:place], one.thread, one.task, one.start, one.end)
    inclusive, exclusive, by_name, summed = defaultdict(set), defaultdict(set), defaultdict(set), Counter()
    for time in range(END):
        if not any(start <= time < end for start, end in pauses):
            alive = [one for one in ordered if one.is_open(time)]
            for one in alive:
                inclusive[one.path].add(time)
                by_name[one.name].add(time)
                summed[one.path] += 1
            for one in {one.thread: one for one in alive}.values():
                if all(other.parent is not one for other in alive):
                    exclusive[one.path].add(time)
    launched, outside = Counter(), 0
    for (thread, time), length in zip(calls, lengths, strict=True):
        one = innermost(ordered, thread, 0, time, time)
        outside += 0 if one else length
        while one:
            launched[one.path] += length
            one = one.parent

    assert column(report, "count") == Counter(one.path for one in ranges)
    assert column(report, "inclusive") == {path: len(times) for path, times in inclusive.items()}
    assert column(report, "exclusive") == {path: len(times) for path, times in exclusive.items()}
    assert column(report, "summed_ns") == summed
    assert column(report, "kernel_ns") == launched
    assert report["regions"]["outside"]["kernel_ns"] == outside
    named = {entry["name"]: entry["inclusive"]["total_ns"] for entry in report["regions"]["by_name"]}
    assert named == {one.name: len(by_name[one.name]) for one in ranges}
