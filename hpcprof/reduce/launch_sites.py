"""Finds the region from which a kernel or a copy was launched, however much later it ran."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hpcprof.reduce.arrays import rows_by_value
from hpcprof.reduce.scan import Rank
from hpcprof.reduce.spool import Spool, Ticket
from hpcprof.store.codec import Array

UNKNOWN = -1


class LaunchSites:
    """The node of each call in `tables`, by pid and correlation.

    Calls are spooled a chunk at a time. Correlations grow as the job runs, so a search reads few of those chunks.
    """

    def __init__(self, rank: Rank, tables: Sequence[str], spool: Spool) -> None:
        self._spool = spool
        self._pieces: dict[int, list[tuple[int, int, Ticket]]] = defaultdict(list)  # by pid: least, greatest, rows
        for table in tables:
            for rows in rank.reader.chunks(table, ["start", "pid", "tid", "correlation"]):
                nodes = rank.regions.node_at(rows["pid"], rows["tid"], rank.clock.to_common(rows["start"]))
                for pid, chosen in rows_by_value(rows["pid"]):
                    chosen = chosen[rows["correlation"][chosen] != 0]
                    chosen = chosen[np.argsort(rows["correlation"][chosen], kind="stable")]
                    if len(known := rows["correlation"][chosen]):
                        ticket = spool.put(np.stack([known, nodes[chosen]]))
                        self._pieces[pid].append((int(known[0]), int(known[-1]), ticket))

    def nodes(self, pid: Array, correlation: Array) -> Array:
        """UNKNOWN where the call was not recorded."""
        found = np.full(len(pid), UNKNOWN)
        for process, rows in rows_by_value(pid):
            rows = rows[np.argsort(correlation[rows], kind="stable")]
            wanted = correlation[rows]
            lowest, highest = int(wanted[0]), int(wanted[-1])
            for least, greatest, ticket in self._pieces.get(process, ()):
                if greatest < lowest or least > highest:
                    continue
                within = rows[np.searchsorted(wanted, least) : np.searchsorted(wanted, greatest, "right")]
                if len(within := within[found[within] == UNKNOWN]):
                    known, nodes = self._spool.get(ticket)
                    place = np.searchsorted(known, correlation[within])
                    found[within] = np.where(known[place] == correlation[within], nodes[place], UNKNOWN)
        return found
