"""What the two kinds of trace share: which events they hold, and the numbers of their threads and queues."""

from collections.abc import Iterator

from hpcprof.exporters.source import DEVICE_WORK, Event, Source
from hpcprof.exporters.tracks import Edge, Place, edges
from hpcprof.store.schema import CATEGORIES

LEFT_OUT = "CTF has no place for allocations, pauses, or how a rank ended."
_FIRST_EXTRA_THREAD = 1 << 30  # above any real one


def rank_edges(source: Source) -> Iterator[Edge]:
    return edges(source.events([table for table in CATEGORIES if table != "memory_allocation"]), _place)


def _place(event: Event) -> Place:
    """Trace Compass keeps a stack for each interface on a thread."""
    if event.table in DEVICE_WORK:
        return Place("stream", event.pid, event.device, event.stream)
    return Place("ranges" if event.table == "marker_api" else "thread", event.pid, event.tid)


class Numbers:
    def __init__(self) -> None:
        self._threads: dict[tuple[Place, int], int] = {}
        self._queues: dict[Place, int] = {}

    def thread(self, edge: Edge) -> int:
        """What does not nest on its own thread gets one that does not exist."""
        if not edge.lane:
            return edge.place.number
        return self._threads.setdefault((edge.place, edge.lane), _FIRST_EXTRA_THREAD + len(self._threads))

    def queue(self, edge: Edge) -> int:
        return self._queues.setdefault(edge.place, len(self._queues))
