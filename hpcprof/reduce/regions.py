"""One rank's regions: their tree, and the region at any thread and time. Scans get it as `Rank.regions`.

Rows arrive by end and the sweep needs them by start, so they are dealt into periods of equal numbers of rows. Those,
and the timeline that the sweep makes of them, are spooled: memory holds one period at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

import numpy as np

from hpcprof._collector import RegionSweep
from hpcprof.clock.alignment import ClockMap
from hpcprof.reduce.arrays import EARLIEST, LATEST, rows_by_value
from hpcprof.reduce.coverage import Intervals
from hpcprof.reduce.job import on_common_timeline
from hpcprof.reduce.region_labels import NO_REGION, Labels, path_id
from hpcprof.reduce.spool import Spool, Ticket
from hpcprof.store.codec import Array, Columns
from hpcprof.store.reader import RankReader
from hpcprof.store.schema import MarkerKind

MOST_PATHS = 1 << 14
MOST_DEPTH = 64
PERIOD_ROWS = 1 << 15
_SAMPLES_PER_PERIOD = 64
_WEIGHED = ("start", "end", "name", "domain")
_SWEPT = (*_WEIGHED, "kind", "pid", "tid", "task", "depth", "scope", "unfinished")
_SUMS = ("parent", "label", "count", "unfinished", "inclusive", "exclusive", "summed")


def lanes(pid: Array, tid: Array) -> Array:
    """One number for each thread."""
    lane: Array = pid.astype(np.int64) << 32 | tid.astype(np.uint32)
    return lane


class Regions:
    """A node is one path from the root. Nodes count from 0, the root, which stands for no region; parents come first.

    `nodes` has a row for each node, and `names` for each of `labels`. `ids` gives each node's id across ranks.
    """

    def __init__(
        self,
        reader: RankReader,
        clock: ClockMap,
        pauses: Intervals,
        channels: frozenset[str] | None,
        new_spool: Callable[[], Spool],
    ) -> None:
        self._reader, self._clock = reader, clock
        self._timeline = new_spool()
        labels = Labels(reader.names, channels)
        self._edges = self._survey(labels)
        sweep = RegionSweep(np.stack(pauses, axis=1), MOST_PATHS, MOST_DEPTH)
        self._periods: list[Ticket] = []
        with closing(new_spool()) as dealt:
            for tickets, until in zip(self._deal(labels, dealt), self._edges[1:].tolist(), strict=True):
                rows = np.concatenate([np.empty((0, 8), np.int64), *map(dealt.get, tickets)])
                changed = sweep.advance(rows, until)
                self._periods.append(self._timeline.put(changed[np.argsort(changed[:, 0], kind="stable")].T))

        self.labels, self.channels = labels.by_number(), labels.channels()
        self.nodes: Columns = dict(zip(_SUMS, sweep.by_node().T, strict=True))
        self.names: Columns = dict(zip(_SUMS, sweep.by_label().T, strict=True))
        ids = [NO_REGION]
        for parent, label in zip(self.nodes["parent"][1:].tolist(), self.nodes["label"][1:].tolist(), strict=True):
            ids.append(path_id(ids[parent], self.labels[label]))
        self.ids = np.array(ids, np.int64)

    def node_at(self, pid: Array, tid: Array, time: Array) -> Array:
        """The node to which what a thread does at a time, on the common timeline, belongs. Rows may be in any order."""
        nodes = np.zeros(len(time), np.int64)
        lane = lanes(pid, tid)
        for period, rows in rows_by_value(self._period_of(time)):
            timeline = self._timeline.get(self._periods[period])
            nodes[rows] = _state(timeline, lane[rows], time[rows])
            rows = rows[nodes[rows] == 0]
            nodes[rows] = _state(timeline, lane[rows] >> 32 << 32 | RegionSweep.ALL_THREADS, time[rows])
        return nodes

    def id_at(self, pid: Array, tid: Array, time: Array) -> Array:
        ids: Array = self.ids[self.node_at(pid, tid, time)]
        return ids

    def _chunks(self, columns: Sequence[str]) -> Iterator[Columns]:
        for rows in self._reader.chunks("marker_api", columns):
            yield on_common_timeline("marker_api", rows, self._clock)

    def _survey(self, labels: Labels) -> Array:
        """The edges of the periods."""
        samples = [np.empty(0, np.int64)]
        for rows in self._chunks(_WEIGHED):
            labels.weigh(rows)
            samples.append(rows["start"][:: max(1, PERIOD_ROWS // _SAMPLES_PER_PERIOD)].copy())
        labels.choose()
        inner = np.sort(np.concatenate(samples))[_SAMPLES_PER_PERIOD::_SAMPLES_PER_PERIOD]
        return np.unique(np.concatenate([[EARLIEST], inner, [LATEST]]))

    def _deal(self, labels: Labels, spool: Spool) -> list[list[Ticket]]:
        tickets: list[list[Ticket]] = [[] for _ in self._edges[1:]]
        for rows in map(labels.selected, self._chunks(_SWEPT)):
            start = rows["start"]
            end = np.where(rows["kind"] == MarkerKind.MARK, start, np.clip(rows["end"], start, LATEST))
            columns = [start, end, lanes(rows["pid"], rows["tid"]), rows["task"].view(np.int64), labels.numbers(rows)]
            matrix = np.stack([*columns, rows["depth"], rows["scope"], rows["unfinished"]], axis=1)
            for period, chosen in rows_by_value(self._period_of(start)):
                tickets[period].append(spool.put(matrix.take(chosen, axis=0)))
        return tickets

    def _period_of(self, time: Array) -> Array:
        return np.searchsorted(self._edges[1:-1], time, "right")


def _state(timeline: Array, lane: Array, time: Array) -> Array:
    """The node of each lane's last change up to `time`, or 0. `timeline` is sorted by lane and time."""
    changed_lane, changed_at, node = timeline
    found = np.zeros(len(lane), np.int64)
    for value, rows in rows_by_value(lane):
        first, stop = np.searchsorted(changed_lane, [value, value + 1]).tolist()
        if first < stop:
            passed = np.searchsorted(changed_at[first:stop], time[rows], "right")
            found[rows] = np.where(passed > 0, node[first + passed - 1], 0)
    return found
