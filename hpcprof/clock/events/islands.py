"""Which clocks the evidence ties together, and a first, rough placement of them."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from hpcprof.clock.curve import Curve
from hpcprof.clock.events.evidence import Placement
from hpcprof.store.codec import Array

Pair = tuple[int, int]

_MOST_CELLS = 128
_FEWEST_CELLS = 4
_MOST_ORDERS = 1 << 21  # that are held at once, one for each pair and cell
_SHORTEST_CELL_NS = 10_000_000


def find_islands(count: int, before: Array, after: Array) -> Array:
    """For each clock, the lowest one that bounds it from both sides, directly or through others."""
    linked = np.zeros((count, count), bool)
    linked[before, after] = True
    island = np.full(count, -1)
    for root in range(count):
        if island[root] < 0:
            island[_reached(linked, root, island < 0) & _reached(linked.T, root, island < 0)] = root
    return island


def _reached(linked: Array, root: int, free: Array) -> Array:
    newest: Array = np.arange(len(linked)) == root
    reached = newest
    while newest.any():
        newest = linked[newest].any(axis=0) & free & ~reached
        reached = reached | newest
    return reached


def spanning_forest(count: int, costs: Mapping[Pair, float]) -> Iterator[tuple[int, int | None]]:
    """Each clock after its parent, along the cheapest paths from the lowest clock of its tree, which has none."""
    neighbours = defaultdict(list)
    for (one, other), cost in costs.items():
        neighbours[one].append((cost, other))
        neighbours[other].append((cost, one))
    seen = set()
    for root in range(count):
        waiting = [(0.0, root, root)]
        while waiting:
            so_far, clock, parent = heapq.heappop(waiting)
            if clock not in seen:
                seen.add(clock)
                yield clock, None if clock == root else parent
                for cost, other in neighbours[clock]:
                    if other not in seen:
                        heapq.heappush(waiting, (so_far + cost, other, clock))


def rough_placement(outline: Array, island: Array) -> Placement:
    """Constant shifts, from the outline's orders within islands. Each island's first order is at about time 0."""
    gaps: dict[Pair, int] = {}
    for before, after, before_ns, after_ns in outline.tolist():
        gaps[before, after] = min(after_ns - before_ns, gaps.get((before, after), after_ns - before_ns))
    one_way = 2.0**62
    widths = {pair: abs(gap + gaps[pair[::-1]]) if pair[::-1] in gaps else one_way for pair, gap in gaps.items()}
    shifts = np.zeros(len(island), np.int64)
    for clock, parent in spanning_forest(len(island), widths):
        if parent is not None:
            sides = [sign * gaps[pair] for sign, pair in ((1, (clock, parent)), (-1, (parent, clock))) if pair in gaps]
            shifts[clock] = shifts[parent] + sum(sides) // len(sides)

    times, of_order = outline["before_ns"] + shifts[outline["before"]], island[outline["before"]]
    zeros = np.zeros(len(island), np.int64)
    zeros[of_order] = times
    np.minimum.at(zeros, of_order, times)
    length = int((times - zeros[of_order]).max()) + 1
    cells = min(_MOST_CELLS, max(_FEWEST_CELLS, _MOST_ORDERS // len(gaps)), 1 + length // _SHORTEST_CELL_NS)
    margin = length // 1000  # for what the corrections will add
    grid = np.linspace(-margin, length + margin, cells + 1).round()
    return Placement([Curve.constant(shift) for shift in (shifts - zeros[island]).tolist()], island, grid)
