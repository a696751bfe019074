"""Where one rank was last seen: what it was inside, what it did last, and when it last got anywhere."""

from dataclasses import dataclass, field

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import EARLIEST
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.sites import Modules, Site
from hpcprof.reduce.standstill import device_state, mpi_state
from hpcprof.reduce.standstill.device_state import Handle
from hpcprof.reduce.standstill.mpi_state import MpiState
from hpcprof.reduce.standstill.recent import History, Recent, read_history, read_recent
from hpcprof.store.codec import Array, Columns, take
from hpcprof.store.schema import CATEGORIES, TABLES

_DEVICE_APIS = ("hip_api", "hsa_api", "cuda_api", "opencl_api", "rocdecode_api")
_COLUMNS = {
    **dict.fromkeys(_DEVICE_APIS, ("waits",)),
    "mpi_api": mpi_state.COLUMNS,
    "rccl_api": device_state.CALL_COLUMNS,
    "kernel_dispatch": device_state.KERNEL_COLUMNS,
}
_LAST_EVENTS = 5
_MOST_OPEN = 16  # of each category
_STILL_POLLING_NS = 2 * 10**9


@dataclass(frozen=True, slots=True)
class Event:
    category: str
    name: str
    start_ns: int
    end_ns: int
    site: Site | None
    on_main_thread: bool


@dataclass
class Position:
    progress_ns: int  # when it last began or ended anything but an empty poll
    until_ns: int  # the moment that this describes: its end, unless it `gave_up`
    gave_up: bool  # it ended after an ncclCommAbort
    paused: bool  # its events are not being recorded just now, so it may be getting on unseen
    went_on: bool = False  # its Collector has stopped, which is not the end of the program
    open: list[Event] = field(default_factory=list)  # calls and regions, outermost first
    last_events: list[Event] = field(default_factory=list)  # oldest first
    polling: Event | None = None  # from its last progress on
    waits_for_device: bool = False
    mpi: MpiState | None = None
    handles: list[Handle] = field(default_factory=list)
    mpi_history: History = field(default_factory=History)
    device_history: History = field(default_factory=History)


class PositionScan(Scan[int, Position]):
    def summary(self) -> dict[int, Position]:
        return {} if self.rank.plan.ended_well else {self.rank.number: _Reading(self.rank).position()}


class _Reading:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._modules = Modules(rank.reader)
        self._tables = {
            table: read_recent(rank, table, ("site", *_COLUMNS.get(table, ())))
            for table in CATEGORIES
            if rank.reader.row_count(table)
        }
        self._gave_up_ns = self._abort_ns()
        self._until_ns = rank.end_ns if self._gave_up_ns is None else self._gave_up_ns
        if self._gave_up_ns is not None:
            for table, recent in self._tables.items():
                recent.rows = _as_at(table, recent.rows, self._gave_up_ns)

    def _abort_ns(self) -> int | None:
        """A watchdog's ncclCommAbort ends the stuck kernels and the waits for them, and so hides the hang."""
        if "rccl_api" not in self._tables or self._rank.end_state == "running":
            return None
        rows = self._tables["rccl_api"].rows
        enqueued_ns = rows["start"][rows["seq"] >= 0].max(initial=EARLIEST)
        aborts = rows["start"][self._rank.by_name(rows["name"], "ncclCommAbort".__eq__) & (rows["start"] > enqueued_ns)]
        return int(aborts.min()) if len(aborts) else None

    def position(self) -> Position:
        rank, tables = self._rank, self._tables
        progress = {table: self._progress(table, recent) for table, recent in tables.items()}
        resumed_ns = int(rank.true_pauses[1].max(initial=EARLIEST))
        went_on = rank.reader.info.in_process and rank.end_state == "exited"
        position = Position(
            max([rank.start_ns, *progress.values()]),
            self._until_ns,
            self._gave_up_ns is not None,
            paused=resumed_ns >= rank.end_ns or went_on,
            went_on=went_on,
        )
        if not position.paused:
            position.progress_ns = max(position.progress_ns, resumed_ns)
        polls = {table: self._polls(recent.rows, position.progress_ns) for table, recent in tables.items()}
        for table, recent in tables.items():
            self._add_events(table, recent.rows, position)
            if polls[table] and (position.polling is None or table == "mpi_api"):
                (last,) = self._events(table, polls[table], np.argsort(polls[table]["end"])[-1:])
                position.polling = Event(table, last.name, position.progress_ns, last.end_ns, last.site, True)
        position.open.sort(key=lambda event: event.start_ns)
        position.last_events = sorted(position.last_events, key=lambda event: event.end_ns)[-_LAST_EVENTS:]
        waiting_in = {event.category for event in position.open} | {table for table in polls if polls[table]}
        position.waits_for_device = not waiting_in.isdisjoint((*_DEVICE_APIS, "rccl_api"))
        if "mpi_api" in tables and rank.reader.info.mpi_size != 1:
            position.mpi = mpi_state.read_mpi_state(
                rank, tables["mpi_api"], progress["mpi_api"], polls["mpi_api"], position.progress_ns
            )
            position.mpi_history = read_history(rank, "mpi_api", self._until_ns)
        if "rccl_api" in tables:
            kernels = tables.get("kernel_dispatch")
            position.handles = device_state.read_handles(
                rank, tables["rccl_api"], kernels, self._drained_ns(), self._waited_ns()
            )
            calls, work = (read_history(rank, table, self._until_ns) for table in ("rccl_api", "kernel_dispatch"))
            position.device_history = History(work.event_ns, max(calls.gap_ns, work.gap_ns))
        return position

    def _progress(self, table: str, recent: Recent) -> int:
        rows = recent.rows
        counts = rows["polls"] == 0
        if table in _DEVICE_APIS:  # a watchdog thread goes on asking about errors and the like
            counts &= (rows["waits"] != 0) | self._rank.by_name(rows["name"], names.launches_work)
        moments = np.where(rows["unfinished"] != 0, rows["start"], rows["end"])[counts]
        return int(moments.max(initial=EARLIEST if table in _DEVICE_APIS else recent.whole_from_ns))

    def _polls(self, rows: Columns, progress_ns: int) -> Columns:
        """The empty polls since the last progress, if they go on to the end."""
        polls = take(rows, (rows["polls"] > 0) & (rows["end"] > progress_ns))
        return polls if polls["end"].max(initial=EARLIEST) >= self._until_ns - _STILL_POLLING_NS else {}

    def _add_events(self, table: str, rows: Columns, position: Position) -> None:
        is_open = rows["unfinished"] != 0
        ended = np.flatnonzero(~is_open & (rows["polls"] == 0))
        position.last_events += self._events(table, rows, _latest(ended, rows["end"], _LAST_EVENTS))
        if self._rank.end_state == "running":
            is_open &= rows["end"] >= self._rank.end_ns  # not those of a process that has ended
        for on_main in (True, False):
            chosen = np.flatnonzero(is_open & ((rows["tid"] == rows["pid"]) == on_main))
            position.open += self._events(table, rows, _latest(chosen, rows["start"], _MOST_OPEN))

    def _events(self, table: str, rows: Columns, chosen: Array) -> list[Event]:
        events = []
        for row in chosen.tolist():
            name, start, end, pid, tid = (int(rows[key][row]) for key in ("name", "start", "end", "pid", "tid"))
            address = int(rows["site"][row]) if TABLES[table].has("site") else 0
            site = self._modules.place(pid, address) if address else None
            events.append(Event(table, self._rank.reader.names[name], start, end, site, tid == pid))
        return events

    def _waited_ns(self) -> int:
        """When the last wait for CUDA began that has ended. Only there are finished kernels' records held back."""
        if "cuda_api" not in self._tables:
            return EARLIEST
        rows = self._tables["cuda_api"].rows
        return int(rows["start"][(rows["waits"] != 0) & (rows["unfinished"] == 0)].max(initial=EARLIEST))

    def _drained_ns(self) -> int:
        """When the last wait for a whole device began that has ended. With several, nothing says which that was."""
        devices = self._tables["rccl_api"].rows["device"]
        drained = EARLIEST
        if len(np.unique(devices[devices >= 0])) <= 1:
            for rows in (self._tables[table].rows for table in _DEVICE_APIS if table in self._tables):
                waits = self._rank.by_name(rows["name"], names.drains_device) & (rows["unfinished"] == 0)
                drained = int(rows["start"][waits].max(initial=drained))
        return drained


def _as_at(table: str, rows: Columns, time_ns: int) -> Columns:
    """The rows that the file held at that time. Device work has none until it ends."""
    rows = take(rows, rows["start" if TABLES[table].has("site") or table == "marker_api" else "end"] < time_ns)
    return {**rows, "unfinished": rows["unfinished"] | (rows["end"] > time_ns), "end": np.minimum(rows["end"], time_ns)}


def _latest(rows: Array, times: Array, count: int) -> Array:
    latest: Array = rows[np.argsort(times[rows], kind="stable")[-count:]]
    return latest
