"""Lays events out on tracks, as viewers need them: on each, what begins later ends sooner."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from hpcprof.exporters.source import DEVICE_WORK, Event, Source
from hpcprof.store.schema import Named, Scope

_SEARCHED_LANES = 8  # for room inside an open event; any other lane holds one event at a time


class Place(NamedTuple):
    kind: str  # "thread", "ranges" (those that need not nest), "stream" or "pauses"
    pid: int
    number: int  # of the thread, or of the device
    stream: int = 0


class Edge(NamedTuple):
    """An event's beginning or end. What overlaps another without nesting goes to a further `lane` of its place."""

    time: int
    begins: bool
    event: Event
    place: Place
    lane: int


def place_of(event: Event) -> Place:
    if event.table in DEVICE_WORK:
        return Place("stream", event.pid, event.device, event.stream)
    if event.table == "pauses":
        return Place("pauses", event.pid, 0)
    loose = event.table == "marker_api" and event.scope in (Scope.TASK, Scope.DETACHED)
    return Place("ranges" if loose else "thread", event.pid, event.tid)


def edges(events: Iterable[Event], where: Callable[[Event], Place] = place_of) -> Iterator[Edge]:
    """In order of time. `events` are in order of start, the longer first."""
    lanes: dict[Place, list[list[int]]] = {}  # each lane is the ends of its open events, outermost first
    free: dict[Place, list[int]] = {}  # a heap of the empty lanes beyond those that are searched
    ending: list[tuple[int, int, Edge]] = []

    def end_until(time: float) -> Iterator[Edge]:
        while ending and ending[0][0] <= time:
            edge = heapq.heappop(ending)[2]
            lanes[edge.place][edge.lane].pop()
            if edge.lane >= _SEARCHED_LANES:
                heapq.heappush(free.setdefault(edge.place, []), edge.lane)
            yield edge

    for count, event in enumerate(events):
        yield from end_until(event.start)
        place = where(event)
        own = lanes.setdefault(place, [])
        nests = place.kind != "stream"  # a kernel that runs during another is no part of it
        searched = enumerate(own[:_SEARCHED_LANES])
        lane = next((at for at, ends in searched if not ends or (nests and ends[-1] >= event.end)), None)
        if lane is None and free.get(place):
            lane = heapq.heappop(free[place])
        elif lane is None:
            lane = len(own)
            own.append([])
        own[lane].append(event.end)
        heapq.heappush(ending, (event.end, -count, Edge(event.end, False, event, place, lane)))
        yield Edge(event.start, True, event, place, lane)
    yield from end_until(float("inf"))


class Titles:
    """Names a rank's places."""

    def __init__(self, source: Source) -> None:
        self._given = source.given_names
        self._streams: dict[tuple[int, int], Iterator[int]] = {}
        self._titles: dict[Place, str] = {}
        self._first_pid = 0

    def of(self, place: Place) -> str:
        if place not in self._titles:
            self._titles[place] = self.in_process(self._title(place), place.pid)
        return self._titles[place]

    def in_process(self, title: str, pid: int) -> str:
        self._first_pid = self._first_pid or pid
        return title if pid in (0, self._first_pid) else f"{title} of process {pid}"

    def _title(self, place: Place) -> str:
        if place.kind == "pauses":
            return "not recorded"
        if place.kind == "stream":
            # Some runtimes' streams are addresses, which are numbered here in order of use.
            counter = self._streams.setdefault((place.pid, place.number), itertools.count(1))
            stream = place.stream if place.stream < 1 << 20 else f"#{next(counter)}"
            device = self._given.get((Named.DEVICE, place.pid, place.number))
            return f"{device or ('device' if place.number < 0 else f'device {place.number}')}, stream {stream}"
        given = self._given.get((Named.THREAD, place.pid, place.number))
        return f"{given or 'thread'} {place.number}" + (", asynchronous ranges" if place.kind == "ranges" else "")
