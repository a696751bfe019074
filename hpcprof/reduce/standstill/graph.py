"""Which holds can never end, and which of them, or which ranks, are the cause of the others."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from hpcprof.reduce.standstill.holds import Hold

Node = int | Hold
Graph = Mapping[Node, Sequence[Node]]


def stuck_graph(holds: Collection[Hold], ranks: Iterable[int], stopped: Collection[int]) -> Graph:
    """Leads from each stuck rank to its holds, and on to the stuck ranks that they need.

    A rank that is `stopped` will not go on, whatever the others do. Any other goes on once none of `holds` blocks it.
    """
    blocking, needing = defaultdict(list), defaultdict(list)
    for hold in holds:
        for rank in hold.blocked:
            blocking[rank].append(hold)
        for rank in hold.needed:
            needing[rank].append(hold)
    lacks = {hold: len(hold.needed) if hold.needs_all and hold.needed else 1 for hold in holds}
    held = {rank: len(blocking[rank]) for rank in {*ranks, *needing}}
    free = [rank for rank, count in held.items() if not count and rank not in stopped]
    for rank in free:  # which grows
        for hold in needing[rank]:
            lacks[hold] -= 1
            for released in hold.blocked if lacks[hold] == 0 else ():
                held[released] -= 1
                if not held[released] and released not in stopped:
                    free.append(released)
    stuck = held.keys() - set(free)
    graph: dict[Node, Sequence[Node]] = {hold: sorted(hold.needed & stuck) for hold in holds if lacks[hold] > 0}
    graph.update({rank: [hold for hold in blocking[rank] if hold in graph] for rank in sorted(stuck)})
    return graph


def causes(graph: Graph) -> list[list[Node]]:
    """The strongly connected components that lead to no other: single ranks, single holds, and cycles."""
    leading_to = reverse(graph)
    seen: set[Node] = set()
    found = []
    for start in reversed(_finishing_order(leading_to)):
        if start not in seen:
            seen.add(start)
            component = [start]
            for node in component:  # which grows
                fresh = [other for other in graph[node] if other not in seen]
                seen.update(fresh)
                component += fresh
            inside = set(component)
            if all(other in inside for node in component for other in graph[node]):
                found.append(component)
    return found


def reverse(graph: Graph) -> Graph:
    leading_to: dict[Node, list[Node]] = {node: [] for node in graph}
    for node, others in graph.items():
        for other in others:
            leading_to[other].append(node)
    return leading_to


def reachable(graph: Graph, starts: Iterable[Node]) -> list[Node]:
    """Nearest first."""
    found = list(starts)
    seen = set(found)
    for node in found:  # which grows
        fresh = [other for other in graph[node] if other not in seen]
        seen.update(fresh)
        found += fresh
    return found


def shortest_cycle(graph: Graph, start: int) -> list[int]:
    """The ranks on it, each of which waits for the next. `start` is on some cycle."""
    came_from: dict[Node, Node] = {}
    queue: list[Node] = [start]
    for node in queue:  # which grows
        for other in graph[node]:
            # A wait for any rank leads back to the rank itself, which says little.
            if other not in came_from and not (other == start and came_from.get(node) == start and graph[node][1:]):
                came_from[other] = node
                queue.append(other)
    if start not in came_from:  # others share its wait for any rank
        return [
            start,
            *[rank for hold in graph[start] for rank in graph[hold] if isinstance(rank, int) and rank != start][:1],
        ]
    path = [came_from[start]]
    while path[-1] != start:
        path.append(came_from[path[-1]])
    return [node for node in reversed(path) if isinstance(node, int)]


def _finishing_order(graph: Graph) -> list[Node]:
    """Of a depth-first search. A chain may be as long as the job is large, so it does not recurse."""
    order: list[Node] = []
    seen: set[Node] = set()
    for start in graph:
        stack = [] if start in seen else [(start, iter(graph[start]))]
        seen.add(start)
        while stack:
            node = next((other for other in stack[-1][1] if other not in seen), None)
            if node is None:
                order.append(stack.pop()[0])
            else:
                seen.add(node)
                stack.append((node, iter(graph[node])))
    return order
