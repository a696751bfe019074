"""Finds the region from which a kernel or a copy was launched, however much later it ran."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hpcprof.reduce.arrays import rows_by_value
from hpcprof.reduce.scan import Rank
from hpcprof.reduce.spool import Spool, Ticket
from hpcprof.store.codec import Array, Columns
from hpcprof.store.schema import TABLES

UNKNOWN = -1

_DEVICE_APIS = [name for name, table in TABLES.items() if table.has("waits")]


class Launches:
    """Scans get it with `rank.shared(Launches)`."""

    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._calls = _Calls(rank, _DEVICE_APIS, rank.new_spool())

    def nodes(self, work: Columns) -> Array:
        """Of kernels or copies. UNKNOWN where the call was not recorded."""
        nodes = self._calls.nodes(work["pid"], work["correlation"])
        # RCCL and NCCL may launch from a thread of their own, or from the group's end. The program's call says more.
        if "collective" in work and len(chosen := np.flatnonzero(work["collective"])):
            called_from = self._collective_calls.nodes(work["pid"][chosen], work["collective"][chosen])
            nodes[chosen] = np.where(called_from == UNKNOWN, nodes[chosen], called_from)
        return nodes

    @cached_property
    def _collective_calls(self) -> "_Calls":
        return _Calls(self._rank, ["rccl_api"], self._rank.new_spool())


class _Calls:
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
