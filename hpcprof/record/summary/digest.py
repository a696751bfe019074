"""Takes a rank's events in bounded memory, and gives the rows that stand for them at any moment."""

from collections.abc import Callable, Iterable

import numpy as np

from hpcprof.record import kernel_names
from hpcprof.record.summary.seconds import Seconds
from hpcprof.record.summary.stalls import Stall, Stalls
from hpcprof.reduce import names
from hpcprof.reduce.arrays import map_names
from hpcprof.reduce.sums import FIELDS, Sums
from hpcprof.store.codec import Blocks, Columns, join, row_count, take
from hpcprof.store.polls import without_time_between
from hpcprof.store.schema import TABLES

_AROUND_A_STALL = 128  # rows of each table
_MOST_NAMES = 1024  # for each category; the others are added up under one


class Digest:
    """Names are numbers of `texts`, the collector's list. `intern` gives a name's number in the file."""

    def __init__(
        self, cause: str, start_ns: int, budget: int, texts: list[bytes], intern: Callable[[str, int | str], int]
    ) -> None:
        self.start_ns = start_ns
        self._cause, self._texts, self._intern = cause, texts, intern
        self._stretch = min(16384, budget // 1024)
        self._sums = Sums(self._text)
        self._seconds = Seconds(start_ns, quota=budget // 1024)
        self._stalls = {table: Stalls(table) for table in ("mpi_api", "kernel_dispatch", "marker_api")}
        self._last: dict[str, Columns] = {}
        self._whole_from_ns = start_ns  # no event that ended later is missing from the last stretch
        self._serial = 0

    def add(self, table: str, rows: Columns, now_ns: int) -> None:
        busy = without_time_between(rows)
        self.add_time(table, busy, now_ns)
        if table != "pauses":
            self._sums.add(table, busy)
        if table == "memory_allocation":  # some of them would give a wrong account of the memory in use
            return
        rows = {**rows, "serial": np.arange(self._serial, self._serial + row_count(rows))}
        self._serial += row_count(rows)
        if table == "pauses":
            self._extend_last_stretch(table, rows)
            for stalls in self._stalls.values():
                stalls.set_pauses(self._last[table]["start"], self._last[table]["end"])
            return
        if table in self._stalls:
            # A long region is no stall, but a long time in which none ends is.
            start = rows["end" if table == "marker_api" else "start"]
            for stall in self._stalls[table].add(start, rows["end"], rows["name"]):
                for earlier in self._last.items():
                    _keep_nearest(stall, *earlier)
        first, last = int(rows["start"].min()), int(rows["end"].max())
        for stall in self._all_stalls():
            _keep_nearest(stall, table, rows, (first, last))
        self._extend_last_stretch(table, rows)

    def add_time(self, table: str, rows: Columns, now_ns: int, lasting: bool = False) -> None:
        if table == "kernel_dispatch":
            comm = map_names(rows["name"], lambda name: names.is_communication_kernel(self._text(name, readable=True)))
            layers = {"communication": comm, "compute": ~comm}
        elif table in ("mpi_api", "pauses"):
            layers = {"communication" if table == "mpi_api" else "paused": np.ones(row_count(rows), bool)}
        else:
            return
        for layer, chosen in layers.items():
            self._seconds.add(layer, rows["start"][chosen], rows["end"][chosen], now_ns, lasting)

    def take_settled(self, now_ns: int) -> Columns:
        """Rows for `summary_seconds` that are final."""
        return self._seconds.take_settled(now_ns)

    def events(self) -> Blocks:
        """Those around the stalls and of the last stretch, each once, in the order in which they came."""
        blocks = []
        for table, last in self._last.items():
            rows = join([*(stall.around[table] for stall in self._all_stalls() if table in stall.around), last])
            rows = take(rows, np.unique(rows["serial"], return_index=True)[1])
            del rows["serial"]
            blocks.append((table, rows))
        return blocks

    def rest(self, events: Blocks, now_ns: int) -> Blocks:
        """What stands for all but `events`, with the file's numbers for names."""
        stalls = [
            (stall.start, stall.end - stall.start, self._intern("", stall.table), self._intern(stall.table, stall.name))
            for stall in self._all_stalls()
        ]
        pause = (self.start_ns, self._whole_from_ns, self._intern("", self._cause), 0, 0, 0)
        return [
            ("summary_totals", _columns("summary_totals", self._totals(events))),
            ("summary_seconds", self._seconds.rows(now_ns)),
            ("summary_stalls", _columns("summary_stalls", stalls)),
            ("pauses", _columns("pauses", [pause])),
        ]

    def _totals(self, events: Blocks) -> Iterable[tuple[int, ...]]:
        kept = Sums(self._text)
        for table, rows in events:
            if table != "pauses":
                kept.add(table, without_time_between(rows))
        longest = FIELDS.index("longest_ns")
        for (category, direction), sums in self._sums.by_kind.items():
            left = sums - kept.of(category, direction, sums.shape[1])[:, : sums.shape[1]]
            left[longest] = 0
            used = np.flatnonzero(left.any(axis=0))
            left[longest] = sums[longest]
            used = used[np.argsort(-sums[FIELDS.index("time_ns"), used], kind="stable")]
            kind = self._intern("", category), direction
            for name in used[:_MOST_NAMES].tolist():
                yield *kind, self._intern(category, name), *left[:, name].tolist()
            if len(used) > _MOST_NAMES:
                others = left[:, used[_MOST_NAMES:]].sum(axis=1)
                others[longest] = left[longest, used[_MOST_NAMES:]].max()
                yield *kind, self._intern("", "(other names)"), *others.tolist()

    def _extend_last_stretch(self, table: str, rows: Columns) -> None:
        rows = join([self._last[table], rows]) if table in self._last else rows
        if (excess := row_count(rows) - self._stretch) > 0:
            self._whole_from_ns = max(self._whole_from_ns, int(rows["end"][:excess].max()))
            rows = take(rows, slice(excess, None))
        self._last[table] = rows

    def _all_stalls(self) -> list[Stall]:
        return [stall for stalls in self._stalls.values() for stall in stalls.longest]

    def _text(self, name: int, readable: bool = False) -> str:
        text = self._texts[name].decode(errors="backslashreplace")
        return kernel_names.readable(text) if readable else text


def _keep_nearest(stall: Stall, table: str, rows: Columns, span: tuple[int, int] | None = None) -> None:
    """`span` bounds the times of `rows`, and saves looking at them where they are too far away."""
    held = stall.around.get(table)
    away = min(max(span[0] - edge, edge - span[1]) for edge in (stall.start, stall.end)) if span else 0
    if held and row_count(held) == _AROUND_A_STALL and away > stall.distance(held).max():
        return
    rows = join([held, rows]) if held else rows
    stall.around[table] = take(rows, np.argsort(stall.distance(rows), kind="stable")[:_AROUND_A_STALL])


def _columns(table: str, rows: Iterable[tuple[int, ...]]) -> Columns:
    columns = TABLES[table].columns
    values = np.array(list(rows), np.int64).reshape(-1, len(columns))
    return {column.name: values[:, index] for index, column in enumerate(columns)}
