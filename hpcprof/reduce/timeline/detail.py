"""Reads the chosen ranks again, for the longest events and waits in each of a few windows of time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hpcprof.clock.alignment import ClockMap
from hpcprof.errors import RankFileError
from hpcprof.reduce import names
from hpcprof.reduce.arrays import Groups, changes, map_names, records, scatter
from hpcprof.reduce.exchange import Mail, Workers
from hpcprof.reduce.matching import WAITS, WaitKind
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.timeline import focus as foci
from hpcprof.reduce.wait_places import kinds
from hpcprof.reduce.waits import longest_per_call
from hpcprof.reduce.wording import shortened
from hpcprof.store.codec import Array
from hpcprof.store.launches import RankFile
from hpcprof.store.reader import RankReader, touching
from hpcprof.store.schema import TABLES

KINDS = ("region", "mpi", "call", "kernel", "comm_kernel", "copy", "pause")
_TABLES = {
    "marker_api": "region",
    "openmp": "region",
    "mpi_api": "mpi",
    "rccl_api": "call",
    **{name: "call" for name, table in TABLES.items() if table.has("waits")},
    "kernel_dispatch": "kernel",
    "memory_copy": "copy",
    "pauses": "pause",
}
_RUN_EVENTS, _WINDOW_EVENTS = 16_000, 4_000  # over all the ranks; there may be a quarter as many waits
_MOST_RUN_ROWS = 2_000_000  # beyond which only the windows are read
_MOST_WAITERS = 3
_SLICES_AT_ONCE = 16
_NAME_LENGTH = 100
_EVENT = np.dtype([("start", "i8"), ("end", "i8"), ("kind", "u1"), ("name", "u4"), ("bytes", "i8")])
_WAIT = np.dtype([("start", "i8"), ("end", "i8"), ("rank", "i4"), ("late", "i4"), ("kind", "u1"), ("on_device", "?")])


@dataclass
class _Window:
    start_ns: int
    end_ns: int
    room: int  # for events
    is_whole: bool = False  # the whole run, which is then short enough to hold
    left_out: int = 0
    longest_left_out_ns: int = 0

    def longest(self, pieces: Iterable[Array], dtype: np.dtype[np.void], room: int) -> Array:
        """Of the rows that touch it. Ties go by a hash, so that they spread over time whatever their order."""
        kept = np.empty(0, dtype)
        for rows in pieces:
            inside = touching(rows["start"], rows["end"], self.start_ns, self.end_ns)
            kept = np.concatenate([kept, rows.compress(inside)])
            if len(kept) > room:
                lengths = kept["end"] - kept["start"]
                too_long = int(np.partition(lengths, -room - 1)[-room - 1])
                tied = kept.compress(lengths == too_long)
                tied = tied.take(np.lexsort((*_keys(tied), scatter(tied["start"]))))
                self.left_out += len(kept) - room
                self.longest_left_out_ns = max(self.longest_left_out_ns, too_long)
                kept = np.concatenate([kept.compress(lengths > too_long), tied])[:room]
        return kept

    def take_over(self, rows: Array, other: "_Window") -> Array:
        """The `rows` that a copy of this window kept. What it left out now counts here."""
        self.left_out += other.left_out
        self.longest_left_out_ns = max(self.longest_left_out_ns, other.longest_left_out_ns)
        return rows


@dataclass
class _WaitSlices:
    edges: Array
    has_regions: bool

    def touching(self, start: int, end: int) -> range:
        first, last = (np.searchsorted(self.edges, [start, end], "right") - 1).tolist()
        return range(first, last + 1)

    def read(self, numbers: range, first: int, mail: Mail, ranks: list[int] | None = None) -> Iterator[Array]:
        """Each wait comes once among the slices from `first` on."""
        for number in numbers:
            waits = mail.receive(WAITS.with_region(self.has_regions), range(number, number + 1))
            keep = (waits["start"] >= self.edges[number]) | (number == first)
            if len(waits := waits.compress(keep if ranks is None else keep & np.isin(waits["rank"], ranks))):
                waits = longest_per_call(waits)
                fields = {name: waits[name] for name in ("start", "end", "rank", "late")}
                yield records(_WAIT, len(waits), {**fields, "kind": kinds(waits), "on_device": waits["tid"] < 0})


def describe(results: Results, report: Report, workers: Workers, edges: Array, has_regions: bool) -> None:
    job, slices = results.job, _WaitSlices(edges, has_regions)
    [chosen] = workers.map("", partial(_find_waiters, slices), [foci.of_report(report, results.grid.bin_ns)])
    ranks = foci.ranks_in_detail(report, chosen)
    counts = {rank: sum(job.row_counts[rank].get(table, 0) for table in _TABLES) for rank in ranks}
    windows = _windows(report, chosen, sum(counts.values()))
    files = [(file, job.clocks[file.info.clock]) for file in job.launch.files if file.info.rank in ranks]
    rooms = [_shares(window.room, counts) for window in windows]
    items = [(file, clock, [room[file.info.rank] for room in rooms]) for file, clock in files]
    found = list(workers.map("reading events for the timeline", partial(_read_rank, windows), items))
    waits, of_waits = _read_waits(workers, slices, ranks, windows)
    numbers: dict[str, int] = {}
    report["timeline"] |= {
        "ranks": [_rank_entry(item[0].info.rank, *own[:2], numbers) for item, own in zip(items, found, strict=True)],
        "names": list(numbers),
        "kinds": list(KINDS),
        "waits": _wait_entries(waits),
        "windows": [
            {
                "start_ns": window.start_ns,
                "end_ns": window.end_ns,
                "left_out": sum(own[2][at].left_out for own in found),
                "longest_left_out_ns": max(own[2][at].longest_left_out_ns for own in found),
                "waits_left_out": of_waits[at].left_out,
                "longest_wait_left_out_ns": of_waits[at].longest_left_out_ns,
            }
            for at, window in enumerate(windows)
        ],
        "focus": [
            {
                "finding": each.finding,
                "start_ns": each.start_ns,
                "end_ns": each.end_ns,
                "ranks": each.ranks[:16],
                "late": each.late,
            }
            for each in chosen
        ],
    }


def _find_waiters(slices: _WaitSlices, chosen: list[foci.Focus], mail: Mail) -> list[foci.Focus]:
    for focus in (focus for focus in chosen if focus.late and not focus.waiting):
        at = (focus.start_ns + focus.end_ns) // 2
        # A finding that names no rank begins with its longest wait.
        key, value = ("late", focus.ranks[0]) if focus.ranks else ("start", focus.start_ns)
        numbers = slices.touching(at, at)
        pieces = (waits[waits[key] == value] for waits in slices.read(numbers, numbers.start, mail))
        longest = np.sort(_Window(at, at, 0).longest(pieces, _WAIT, _MOST_WAITERS))
        focus.waiting, focus.ranks = longest["rank"].tolist(), focus.ranks or longest["late"][:1].tolist()
    return chosen


def _windows(report: Report, chosen: list[foci.Focus], rows: int) -> list[_Window]:
    end = max(rank["end_ns"] for rank in report["ranks"])
    whole = [_Window(0, end, _RUN_EVENTS, is_whole=True)] if rows <= _MOST_RUN_ROWS else []
    if rows <= _RUN_EVENTS:
        return whole
    fitting = end * _WINDOW_EVENTS // rows // 4  # on each side, were the events spread evenly, with half to spare
    spans = [(focus.start_ns, focus.end_ns) for focus in chosen]
    if len(spans) < foci.MOST_FINDINGS:
        steps = report["steps"]
        middle = (steps["steady_start_ns"] + steps["steady_end_ns"]) // 2 if steps else end // 2
        spans.append((middle, middle))
    if report["hang"]:  # what led up to it is short beside it
        spans.append((report["hang"]["since_ns"],) * 2)
    margins = (max(fitting, (last - first) // 2) for first, last in spans)
    return whole + [
        _Window(max(0, first - margin), min(end, last + margin), _WINDOW_EVENTS)
        for (first, last), margin in zip(spans, margins, strict=True)
    ]


def _shares(room: int, needs: dict[int, int]) -> dict[int, int]:
    """Even ones, but for what some do not need."""
    shares = {}
    for done, key in enumerate(sorted(needs, key=lambda key: (needs[key], key))):
        shares[key] = min(needs[key], room // (len(needs) - done))
        room -= shares[key]
    return shares


def _read_rank(
    windows: list[_Window], item: tuple[RankFile, ClockMap, list[int]], mail: Mail
) -> tuple[Array, dict[int, str], list[_Window]]:
    file, clock, rooms = item
    own = [replace(window, room=room) for window, room in zip(windows, rooms, strict=True)]
    try:
        with RankReader(file.path) as reader:
            tables = [table for table in _TABLES if reader.row_count(table)]
            kept = [np.empty(0, _EVENT)]
            shares = [_shares(window.room, dict(enumerate(map(reader.row_count, tables)))) for window in own]
            for at, table in enumerate(tables):
                whole = list(_events(reader, clock, table, own[0])) if own[0].is_whole else None
                for window, share in zip(own, shares, strict=True):
                    pieces = _events(reader, clock, table, window) if whole is None else whole
                    kept.append(window.longest(pieces, _EVENT, share[at]))
            reader.take_losses()  # the report has told of them
            events = _union(kept)
            texts = {name: shortened(reader.names[name], _NAME_LENGTH) for name in np.unique(events["name"]).tolist()}
            return events, texts, own
    except RankFileError:  # it has gone since the scan
        return np.empty(0, _EVENT), {}, own


def _events(reader: RankReader, clock: ClockMap, table: str, window: _Window) -> Iterator[Array]:
    start, end = clock.from_common(np.array([window.start_ns - 1000, window.end_ns + 1000])).tolist()
    columns = ["start", "end", "name", *(["bytes"] if TABLES[table].has("bytes") else [])]
    for rows in reader.chunks(table, columns, start, end):
        kind = np.full(len(rows["name"]), KINDS.index(_TABLES[table]))
        if table == "kernel_dispatch":
            kind += map_names(rows["name"], lambda name: names.is_communication_kernel(reader.names[name]))
        times = {side: clock.to_common(rows[side]) for side in ("start", "end")}
        yield records(_EVENT, len(kind), {"bytes": 0, **rows, **times, "kind": kind})


def _read_waits(
    workers: Workers, slices: _WaitSlices, ranks: list[int], windows: list[_Window]
) -> tuple[Array, list[_Window]]:
    own = [replace(window, room=window.room // 4) for window in windows]
    kept = []
    for window in own:
        numbers = slices.touching(window.start_ns, window.end_ns)
        parts = [numbers[at : at + _SLICES_AT_ONCE] for at in range(0, len(numbers), _SLICES_AT_ONCE)]
        task = partial(_longest_waits, slices, ranks, replace(window), numbers.start)
        found = workers.map("reading waits for the timeline", task, parts)
        kept.append(window.longest((window.take_over(*part) for part in found), _WAIT, window.room))
    return _union(kept), own


def _longest_waits(
    slices: _WaitSlices, ranks: list[int], window: _Window, first: int, numbers: range, mail: Mail
) -> tuple[Array, _Window]:
    own = replace(window)
    return own.longest(slices.read(numbers, first, mail, ranks), _WAIT, own.room), own


def _keys(rows: Array) -> tuple[Array, ...]:
    """For lexsort: by start, the longer first."""
    return *(rows[name] for name in (rows.dtype.names or ())[2:]), -rows["end"], rows["start"]


def _union(windows: list[Array]) -> Array:
    """An event that is in several windows counts once. Two that look alike, as on two streams, stay two."""
    windows = [own.take(np.lexsort(_keys(own))) for own in windows]
    rows = np.concatenate(windows)
    alike = (Groups(*_keys(own)) for own in windows)
    copies = [np.arange(len(groups.of_row)) - groups.firsts[groups.of_row] for groups in alike]
    keys = np.concatenate(copies), *_keys(rows)
    order = np.lexsort(keys)
    return rows.take(order[changes(*(key[order] for key in keys))])


def _rank_entry(rank: int, events: Array, texts: dict[int, str], numbers: dict[str, int]) -> Report:
    renumbered = {name: numbers.setdefault(text, len(numbers)) for name, text in texts.items()}
    return {
        "rank": rank,
        "start_ns": events["start"].tolist(),
        "length_ns": np.maximum(events["end"] - events["start"], 0).tolist(),
        "kind": events["kind"].tolist(),
        "name": [renumbered[name] for name in events["name"].tolist()],
        "bytes": events["bytes"].tolist(),
    }


def _wait_entries(waits: Array) -> Report:
    return {
        "start_ns": waits["start"].tolist(),
        "length_ns": (waits["end"] - waits["start"]).tolist(),
        **{name: waits[name].tolist() for name in ("rank", "late", "on_device")},
        "kind": [WaitKind(kind).name.lower() for kind in waits["kind"].tolist()],
    }
