"""Maps every clock of a job to one common timeline, each by the best method that its evidence allows."""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from hpcprof.clock.curve import Curve, Times
from hpcprof.clock.envelope import MAX_DRIFT
from hpcprof.clock.fit import Crossings, Fit, fit

WALL_ERROR_NS = 10_000_000  # assumed of two nodes' wall clocks; nothing in a run can check it

_LARGEST_TIME = 2**61  # sums and differences of such times fit an int64
_LONGEST_TRIP_NS = 10**10


@dataclass
class ClockEvidence:
    """What a run recorded about one clock. `start_ns` to `end_ns` is the span over which ranks used it."""

    start_ns: int
    start_wall_ns: int
    end_ns: int
    # By the parent's clock id, rows of: sent, parent_received, parent_sent, received.
    samples: dict[str, Times] = field(default_factory=dict)
    has_wall_clock: bool = True
    counted_late: bool = False  # its ranks number their operations from wherever their traces began
    resolution_ns: int = 0


@dataclass(frozen=True)
class ClockMap:
    curve: Curve
    method: str  # "reference", "samples", "events", "wall" or "none"
    error_ns: int | None  # against the reference, anywhere in the clock's span; None where nothing limits it
    drift_ppm: float | None  # positive where this clock runs faster than the reference; None where not measured
    sample_count: int  # the round trips that placed this clock
    # The clock to which samples fitted this one, or itself; and the error and the drift against that.
    anchor: str
    anchor_error_ns: int
    anchor_drift_ppm: float | None
    why_not_events: str = ""  # where they were tried

    def to_common(self, ns: Times) -> Times:
        return self.curve.forward(ns)

    def from_common(self, ns: Times) -> Times:
        return self.curve.backward(ns)


@dataclass(frozen=True)
class _Link:
    """The round trips that `child` made to `parent`."""

    child: str
    parent: str
    rows: Times
    duration_ns: int

    def other(self, clock: str) -> str:
        return self.parent if clock == self.child else self.child


def align(evidence: Mapping[str, ClockEvidence], reference: str) -> dict[str, ClockMap]:
    """A map for each clock in `evidence`. The timeline has the rate of `reference`, and begins at the first start."""
    links = _links(evidence)
    maps: dict[str, ClockMap] = {}
    fits = _fit_group(reference, evidence, links, {})
    for clock in fits.keys() & evidence.keys():
        found, method = fits[clock], "reference" if clock == reference else "samples"
        error_ns = found.worst_error(*_span(evidence[clock]))
        drift = found.drift_ppm
        maps[clock] = ClockMap(found.curve, method, error_ns, drift, found.sample_count, reference, error_ns, drift)
    for clock in sorted(evidence):
        if clock not in fits:
            group = _fit_group(clock, evidence, links, fits)
            fits.update(group)
            maps.update(_by_wall_clock(group, clock, evidence[reference], evidence))
    return from_first_start(maps, evidence)


def from_first_start(maps: Mapping[str, ClockMap], evidence: Mapping[str, ClockEvidence]) -> dict[str, ClockMap]:
    zero = min(_mapped(maps[clock].curve, known.start_ns) for clock, known in evidence.items())
    return {clock: replace(maps[clock], curve=maps[clock].curve.shifted(-zero)) for clock in evidence}


def mapped_span(curve: Curve, known: ClockEvidence) -> tuple[int, int]:
    start, end = _span(known)
    return _mapped(curve, start), _mapped(curve, end)


def _links(evidence: Mapping[str, ClockEvidence]) -> dict[str, list[_Link]]:
    """Each clock's links, to its parents and to its children alike."""
    links = defaultdict(list)
    for child in sorted(evidence):
        for parent, samples in sorted(evidence[child].samples.items()):
            rows = _possible(samples)
            if parent != child and len(rows):
                link = _Link(child, parent, rows, int(rows[:, 0].max() - rows[:, 0].min()))
                links[child].append(link)
                links[parent].append(link)
    return links


def _possible(samples: Times) -> Times:
    """The rows that a real round trip could have left."""
    rows = np.asarray(samples, dtype=np.int64)
    if rows.ndim != 2 or rows.shape[1] != 4:
        return np.empty((0, 4), dtype=np.int64)
    trip, turnaround = rows[:, 3] - rows[:, 0], rows[:, 2] - rows[:, 1]
    in_range = ((rows > -_LARGEST_TIME) & (rows < _LARGEST_TIME)).all(axis=1)
    ordered = (trip > 0) & (trip < _LONGEST_TRIP_NS) & (turnaround >= 0) & (turnaround * (1 - MAX_DRIFT) <= trip)
    possible = in_range & ordered
    return rows if possible.all() else rows[possible]


def _fit_group(
    first: str, evidence: Mapping[str, ClockEvidence], links: Mapping[str, list[_Link]], taken: Mapping[str, Fit]
) -> dict[str, Fit]:
    """Fits to `first` every clock that samples connect to it, apart from those that are `taken`."""
    fits: dict[str, Fit] = {}
    # Links that lasted longest go first, so that as few clocks as possible inherit an extrapolation.
    waiting = [(0, first)]
    while waiting:
        _, clock = heapq.heappop(waiting)
        if clock in fits or clock in taken:
            continue
        own = links.get(clock, [])
        found: Fit | None = Fit(Curve.constant(0))
        if clock != first:
            # A node that changed its parent has several links, each covering a part of the job.
            parts = [_crossings(link, clock, fits[link.other(clock)]) for link in own if link.other(clock) in fits]
            pooled = Crossings(*(np.concatenate(column) for column in zip(*parts, strict=True)))
            found = fit(pooled, _span(evidence[clock]) if clock in evidence else None)
        if found is not None:
            fits[clock] = found
            for link in own:
                heapq.heappush(waiting, (-link.duration_ns, link.other(clock)))
    return fits


def _crossings(link: _Link, clock: str, peer: Fit) -> Crossings:
    """The link as `clock` saw it, with the times of its other end, which is fitted already, on the timeline."""
    sent, parent_received, parent_sent, received = link.rows.T
    if clock == link.child:
        out, back, at_peer = sent, received, np.concatenate((parent_received, parent_sent))
    else:
        out, back, at_peer = parent_sent, parent_received, np.concatenate((received, sent))
    times, slack, count = peer.curve.forward(at_peer), peer.error_at(at_peer), len(out)
    return Crossings(out, times[:count], times[count:], back, slack[:count], slack[count:])


def _by_wall_clock(
    group: Mapping[str, Fit], anchor: str, reference: ClockEvidence, evidence: Mapping[str, ClockEvidence]
) -> dict[str, ClockMap]:
    """Moves a group that was fitted to `anchor` as a whole, so that its members stay aligned with each other."""
    first = evidence[anchor]
    known = first.has_wall_clock and reference.has_wall_clock
    later = first.start_wall_ns - reference.start_wall_ns
    shift = reference.start_ns + later - first.start_ns
    maps = {}
    for clock in group.keys() & evidence.keys():
        found, span = group[clock], _span(evidence[clock])
        unchecked_ns = abs(later) + max(abs(_mapped(found.curve, ns) - first.start_ns) for ns in span)
        within = found.worst_error(*span)
        error_ns = WALL_ERROR_NS + math.ceil(MAX_DRIFT * unchecked_ns) + within if known else None
        curve, method = found.curve.shifted(shift), "wall" if known else "none"
        maps[clock] = ClockMap(curve, method, error_ns, None, found.sample_count, anchor, within, found.drift_ppm)
    return maps


def _span(known: ClockEvidence) -> tuple[int, int]:
    return known.start_ns, max(known.start_ns, known.end_ns)


def _mapped(curve: Curve, ns: int) -> int:
    return int(curve.forward(np.array([ns], dtype=np.int64))[0])
