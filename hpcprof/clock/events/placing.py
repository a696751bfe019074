"""Decides which clocks the evidence may move, and moves them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hpcprof.clock.alignment import ClockEvidence, ClockMap, from_first_start, mapped_span
from hpcprof.clock.events.estimate import Contradiction, Estimate
from hpcprof.clock.events.evidence import Ask, Digest
from hpcprof.clock.events.islands import find_islands, rough_placement
from hpcprof.clock.events.rhythm import really_match
from hpcprof.reduce.arrays import Groups
from hpcprof.store.codec import Array

# Why events did not place a clock.
TOO_LITTLE, UNCERTAIN, MISMATCH, CONTRADICTION = "too_little", "uncertain_match", "mismatch", "contradiction"

_CONVINCING_ENDS = 4


@dataclass
class _Group:
    """The clocks that samples join, which move as one."""

    anchor: ClockMap
    span: tuple[int, int]
    slack_ns: int
    counted_late: bool
    has_wall_clock: bool


class EventAligner:
    """Improves on `maps`, on whose timeline the evidence is."""

    def __init__(self, clocks: Mapping[str, ClockEvidence], maps: Mapping[str, ClockMap]) -> None:
        self._clocks, self._maps = clocks, maps
        members: dict[str, list[str]] = {}
        for clock in sorted(clocks, key=lambda clock: maps[clock].method != "reference"):
            members.setdefault(maps[clock].anchor, []).append(clock)
        self.numbers = {clock: number for number, alike in enumerate(members.values()) for clock in alike}
        self._groups = [self._group(anchor, alike) for anchor, alike in members.items()]

    def refuse(self, reason: str) -> dict[str, ClockMap]:
        return {
            clock: replace(found, why_not_events=reason) if self.numbers[clock] else found
            for clock, found in self._maps.items()
        }

    def align(self, outline: Digest, ask: Ask) -> dict[str, ClockMap]:
        orders, doubted = self._trusted(outline)
        maps = self.refuse(TOO_LITTLE)
        for clock, number in self.numbers.items():
            if number and doubted[number]:
                maps[clock] = replace(maps[clock], why_not_events=UNCERTAIN)
        while True:
            island = find_islands(len(self._groups), orders["before"], orders["after"])
            orders = orders[island[orders["before"]] == island[orders["after"]]]
            if not len(orders):
                return maps
            try:
                slack = np.array([group.slack_ns for group in self._groups], np.float64)
                estimate = Estimate(rough_placement(orders, island), slack, ask)
                errors = estimate.errors([group.span for group in self._groups])
            except Contradiction:
                return self.refuse(CONTRADICTION)
            loose = self._loose(orders, estimate, errors)
            if not loose.any():
                moved = {clock: self._moved(clock, found, estimate, errors) for clock, found in maps.items()}
                return from_first_start(moved, self._clocks)
            orders = orders[~loose]

    def _group(self, anchor: str, members: list[str]) -> _Group:
        spans = [mapped_span(self._maps[clock].curve, self._clocks[clock]) for clock in members]
        return _Group(
            self._maps[anchor],
            (min(start for start, _ in spans), max(end for _, end in spans)),
            max(self._maps[clock].anchor_error_ns + self._clocks[clock].resolution_ns for clock in members),
            any(self._clocks[clock].counted_late for clock in members),
            self._clocks[anchor].has_wall_clock,
        )

    def _trusted(self, outline: Digest) -> tuple[Array, Array]:
        """The orders whose operations really match, and which groups have others."""
        orders, ends, groups = outline.orders, outline.ends, self._groups
        late = np.array([group.counted_late for group in groups])
        sure = orders[~late[orders["before"]] & ~late[orders["after"]]]
        pairs = list(zip(sure["before"].tolist(), sure["after"].tolist(), strict=True))
        for run in np.split(ends, Groups(ends["before"], ends["after"]).firsts[1:]) if len(ends) else ():
            one, other = int(run["before"][0]), int(run["after"][0])
            on_wall_clocks = groups[one].has_wall_clock and groups[other].has_wall_clock
            if (late[one] or late[other]) and really_match(run["before_ns"], run["after_ns"], on_wall_clocks):
                pairs.append((one, other))
        links = np.array(pairs, np.int64).reshape(-1, 2)
        vouched = find_islands(len(groups), links.ravel(), links[:, ::-1].ravel())
        trusted = vouched[orders["before"]] == vouched[orders["after"]]
        return orders[trusted], np.isin(
            np.arange(len(groups)), [orders[side][~trusted] for side in ("before", "after")]
        )

    def _loose(self, orders: Array, estimate: Estimate, errors: list[int]) -> Array:
        """The orders that tie clocks to their island less well than wall clocks do, if those break none of them."""
        by_ends = {clock for pair, ends in estimate.ends.items() if len(ends) >= _CONVINCING_ENDS for clock in pair}
        weak = np.array(
            [
                number not in by_ends and error > (group.anchor.error_ns or error)
                for number, (group, error) in enumerate(zip(self._groups, errors, strict=True))
            ]
        )
        loose: Array = weak[orders["before"]] != weak[orders["after"]]
        return loose & (orders["after_ns"] >= orders["before_ns"])[loose].all()

    def _moved(self, clock: str, found: ClockMap, estimate: Estimate, errors: list[int]) -> ClockMap:
        number, curves = self.numbers[clock], estimate.placement.curves
        root = int(estimate.placement.island[number])
        if root == number:
            return found
        curve = found.curve.then(curves[number].shifted(-curves[root].shift))
        error_ns = errors[number] + found.anchor_error_ns + self._clocks[clock].resolution_ns
        if root:  # an island without the reference stays where its root is
            anchor = self._groups[root].anchor
            total = None if anchor.error_ns is None else anchor.error_ns + error_ns
            return replace(found, curve=curve, method=anchor.method, error_ns=total)
        slope = estimate.slopes[number]
        drift_ppm = None if slope is None or found.anchor_drift_ppm is None else found.anchor_drift_ppm - slope * 1e6
        return replace(found, curve=curve, method="events", error_ns=error_ns, drift_ppm=drift_ppm, why_not_events="")
