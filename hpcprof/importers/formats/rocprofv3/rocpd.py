"""rocpd, the SQLite database that rocprofv3 writes by default from ROCm 7.

The tables of one process end in its UUID, and `rocpd merge` puts several such sets in one file. Schema 3 has times and
threads in each row; schema 4 refers to tables of them.
"""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np

from hpcprof.importers.database import Batch, Database, open_database, table_names
from hpcprof.importers.formats.rocprofv3.events import (
    COUNTERS,
    DETACHED_RANGES,
    SCRATCH,
    Events,
    Gpu,
    Node,
    bus_id,
    free_pid,
)
from hpcprof.importers.source import Source
from hpcprof.importers.trace import Part, Trace
from hpcprof.record.launchers import Placement, place_process
from hpcprof.store.codec import Array, Columns, take

NAME = "rocpd"

T = TypeVar("T")

_PROCESSES = "rocpd_info_process"
_SIZES = (("grid", "grid"), ("block", "workgroup"))
_NO_AGENT = -1


class _Extra(msgspec.Struct):
    """What is used of the JSON in an `extdata` column."""

    message: str = ""
    domain: int = 0
    location_id: int = 0


def _decoded(text: str, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError):
        return kind()


def _suffixes(tables: list[str]) -> list[str]:
    return [table.removeprefix(_PROCESSES) for table in tables if table.startswith(_PROCESSES)]


def recognises(source: Source) -> bool:
    return bool(_suffixes(table_names(source)))


def identity(source: Source) -> tuple[int, str] | None:
    """The id and the host of the only process."""
    with open_database(source, Trace(source, NAME)) as database:
        suffixes = _suffixes(database.tables)
        pids = [pid for suffix in suffixes for (pid,) in database.rows(_PROCESSES + suffix, {"pid": 0})]
        hosts = [host for suffix in suffixes for (host,) in database.rows(f"rocpd_info_node{suffix}", {"hostname": ""})]
    return (pids[0], hosts[0]) if len(pids) == len(hosts) == 1 else None


def read(source: Source, trace: Trace) -> None:
    taken: set[int] = set()
    with open_database(source, trace) as database:
        for suffix in _suffixes(database.tables):
            _TableSet(trace, database, suffix, taken).read()


class _Lookup:
    """Columns by id. They are mapped from a scratch file, since there is a row for every event."""

    def __init__(self, source: Source, columns: Iterable[str], batches: Iterable[Batch]) -> None:
        self._columns = list(columns)
        self._ids: Array = np.empty(0, np.int64)
        self._values: Array = self._ids
        with tempfile.TemporaryFile(dir=source.scratch) as ids, tempfile.TemporaryFile(dir=source.scratch) as values:
            for batch in batches:
                ids.write(batch["id"].tobytes())
                values.write(np.column_stack([batch[name] for name in self._columns]).tobytes())
            if ids.tell():
                ids.flush()
                values.flush()
                self._ids = np.asarray(np.memmap(ids, np.int64, "r"))
                self._values = np.asarray(np.memmap(values, np.int64, "r")).reshape(len(self._ids), -1)

    def __call__(self, ids: Array) -> Columns:
        """0 for an id that is not there."""
        if not len(self._ids):
            return {name: np.zeros(len(ids), np.int64) for name in self._columns}
        at = np.searchsorted(self._ids, ids).clip(max=len(self._ids) - 1)
        return dict(zip(self._columns, self._values[at].T * (self._ids[at] == ids), strict=True))


class _TableSet:
    def __init__(self, trace: Trace, database: Database, suffix: str, taken: set[int]) -> None:
        self._trace = trace
        self._database = database
        self._suffix = suffix
        self._strings = dict(self._rows("string", id=0, string=""))
        self._categories = dict(self._rows("info_category", id=0, name="")) or self._strings
        self._messages = {"": 0}
        self._threads = self._lookup("info_thread", tid=0)
        self._tracks = self._lookup("track", pid=0, tid=0, agent_id=_NO_AGENT, queue_id=0)
        self._times = self._lookup("timestamp", value=0)
        self._events = _Lookup(trace.source, ("category_id", "stack_id", "message"), self._event_batches())
        self._texts = list(self._messages)
        self._processes = dict(self._find_processes(taken))

    def read(self) -> None:
        self._kernels()
        self._calls()
        self._copies()
        self._allocations()
        self._trace.skip(COUNTERS, self._database.count(self._table("pmc_event")))
        for events in self._processes.values():
            events.finish()

    def _table(self, name: str) -> str:
        return f"rocpd_{name}{self._suffix}"

    def _rows(self, table: str, /, **wanted: int | str) -> Iterator[Any]:
        return self._database.rows(self._table(table), wanted, required=["id"])

    def _lookup(self, table: str, **wanted: int) -> _Lookup:
        return _Lookup(self._trace.source, wanted, self._database.batches(self._table(table), {"id": 0, **wanted}))

    def _event_batches(self) -> Iterator[Batch]:
        """`stack_id` is what the other outputs call the correlation id."""
        for batch in self._database.batches(
            self._table("event"), {"id": 0, "category_id": 0, "stack_id": 0, "extdata": ""}
        ):
            numbers = {
                text: self._messages.setdefault(_decoded(text, _Extra).message, len(self._messages))
                for text in set(batch["extdata"])
            }
            yield {**batch, "message": np.array([numbers[text] for text in batch["extdata"]], np.int64)}

    def _find_processes(self, taken: set[int]) -> Iterator[tuple[int, Events]]:
        nodes = {n: Node(*rest) for n, *rest in self._rows("info_node", id=0, hostname="", machine_id="", version="")}
        gpus = {}
        agents = self._rows("info_agent", id=0, type="", type_index=0, product_name="", name="", extdata="")
        for agent, kind, index, product, name, text in agents:
            if kind == "GPU":
                extra = _decoded(text, _Extra)
                gpus[agent] = Gpu(index, product or name, bus_id(extra.domain, extra.location_id))
        for row, pid, nid, command, text in self._rows("info_process", id=0, pid=0, nid=0, command="", environment=""):
            events = Events(self._trace, free_pid(pid, taken), gpus.get)
            part, node = events.process.part, nodes.get(nid, Node())
            part.host, part.clock, part.command = node.host, node.clock, command.split()
            _place(part, {name: value for name, value in _decoded(text, dict).items() if isinstance(value, str)})
            yield row, events

    def _records(self, table: str, wanted: Mapping[str, int | str]) -> Iterator[tuple[Events, Columns, Columns]]:
        """For each process in each batch: the columns that all events have, and all the others."""
        present = set(self._database.columns(self._table(table)))
        ends = ("timestamp", "timestamp") if table == "sample" else ("start", "end")
        times = [f"{end}_id" if f"{end}_id" in present else end for end in ends]
        where = ["pid", "tid"] if "pid" in present else ["track_id"]
        wanted = {**dict.fromkeys([*times, *where, "event_id"], 0), **wanted}
        for batch in self._database.batches(self._table(table), wanted, required=[*times, where[0]]):
            more = {name: np.array(v, object) if isinstance(v, tuple) else v for name, v in batch.items()}
            more |= self._events(batch["event_id"])
            if "track_id" in where:
                more |= self._tracks(batch["track_id"])
            start, end = (self._times(batch[t])["value"] if t.endswith("_id") else batch[t] for t in times)
            tid = self._threads(more["tid"])["tid"]
            rows = {"start": start, "end": end, "tid": np.where(tid, tid, more["tid"]), "correlation": more["stack_id"]}
            for process in np.unique(more["pid"]).tolist():
                own = more["pid"] == process
                if process in self._processes:
                    yield self._processes[process], take(rows, own), take(more, own)
                else:
                    self._trace.skip("records of a process that the database does not list", int(own.sum()))
                    self._trace.warn("records of a process that it does not list were left out")

    def _named(self, ids: Array) -> list[str]:
        return [self._strings.get(number, "") for number in ids.tolist()]

    def _kernels(self) -> None:
        symbols = {
            n: name or shown
            for n, name, shown in self._rows("info_kernel_symbol", id=0, kernel_name="", display_name="")
        }
        sizes = {f"{ours}_{axis}": f"{theirs}_size_{axis}" for ours, theirs in _SIZES for axis in "xyz"}
        wanted = {"agent_id": _NO_AGENT, **dict.fromkeys(("kernel_id", "queue_id", *sizes.values()), 0)}
        for events, rows, more in self._records("kernel_dispatch", wanted):
            rows |= {"stream": more["queue_id"], **{ours: more[theirs] for ours, theirs in sizes.items()}}
            events.kernels(rows, [symbols.get(n, "") for n in more["kernel_id"].tolist()], more["agent_id"].tolist())

    def _calls(self) -> None:
        """A call of no length is a sample, and in schema 3 has no name unless it is a mark."""
        for table in ("region", "sample"):
            for events, rows, more in self._records(table, {"name_id": -1}):
                operations = self._named(more["name_id"])
                names = [self._texts[n] or name for n, name in zip(more["message"].tolist(), operations, strict=True)]
                named = np.array([bool(name) for name in names])
                self._trace.skip("calls and samples without a name", int((~named).sum()))
                domains = [self._categories.get(n, "") for n in more["category_id"][named].tolist()]
                detached = np.array([operation in DETACHED_RANGES for operation in operations])[named]
                events.calls(take(rows, named), domains, [name for name in names if name], detached)

    def _copies(self) -> None:
        wanted = {"name_id": -1, "size": 0, "src_agent_id": _NO_AGENT, "dst_agent_id": _NO_AGENT}
        for events, rows, more in self._records("memory_copy", wanted):
            agents = more["src_agent_id"].tolist(), more["dst_agent_id"].tolist()
            events.copies({**rows, "bytes": more["size"]}, self._named(more["name_id"]), *agents)

    def _allocations(self) -> None:
        wanted: dict[str, int | str] = {"type": "", "level": "", "address": 0, "size": 0, "agent_id": _NO_AGENT}
        for events, rows, more in self._records("memory_allocate", wanted):
            kept = more["level"] != "SCRATCH"
            self._trace.skip(SCRATCH, int((~kept).sum()))
            rows, more = take({**rows, "address": more["address"], "bytes": more["size"]}, kept), take(more, kept)
            events.allocations(rows, more["type"].tolist(), more["agent_id"].tolist())


def _place(part: Part, environment: dict[str, str]) -> None:
    """A launcher's only task may have started many workers, and they are not all its rank 0."""
    part.environment = environment
    placement = place_process(environment, {}, Placement("none", "", 0, 1, 1))
    if placement.size != 1:
        part.rank, part.size = placement.rank, placement.size
