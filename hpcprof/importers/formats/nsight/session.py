"""What all the tables of one export share: its strings, its processes and its clock."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from hpcprof.importers import limits
from hpcprof.importers.database import Batch, Database, Default
from hpcprof.importers.trace import Process, Trace
from hpcprof.store.codec import Array
from hpcprof.store.schema import Named

NULL = -(1 << 63)  # stands for it in a column of integers
KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
COPIES = "CUPTI_ACTIVITY_KIND_MEMCPY"
GRAPHS = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"

_ID_BITS = 24
_LOSS = re.compile(r"might have been collected|\b(lost|dropped)\b")
_WARNING_SEVERITIES = (2, 3)
_TIME_COLUMNS = {"start", "timestamp"}
_KINDS = {
    "OSRT_API": "calls to the C library",
    "SCHED_EVENTS": "context switches",
    "COMPOSITE_EVENTS": "CPU samples",
    "GPU_METRICS": "GPU metric samples",
    "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION": "synchronisation records, which repeat their calls",
    "CUPTI_ACTIVITY_KIND_CUDA_EVENT": "CUDA event records",
    "CUPTI_ACTIVITY_KIND_OVERHEAD": "records of the profiler's overhead",
    "PROFILER_OVERHEAD": "records of the profiler's overhead",
}


def pid_of(global_id: Any) -> Any:
    return global_id >> _ID_BITS & (1 << _ID_BITS) - 1


def tid_of(global_id: Any) -> Any:
    return global_id & (1 << _ID_BITS) - 1


def chosen(batch: Batch, mask: Array) -> Batch:
    if mask.all():
        return batch
    index = np.flatnonzero(mask)
    return {
        name: values[index] if isinstance(values, np.ndarray) else [values[n] for n in index.tolist()]
        for name, values in batch.items()
    }


class Export:
    """The file's times count from its session's start. Those given here are on the wall clock, so that the files which
    one process leaves in several sessions can be joined."""

    def __init__(self, database: Database, trace: Trace) -> None:
        self.database = database
        self.trace = trace
        self.strings: dict[int, str] = dict(database.rows("StringIds", {"id": 0, "value": ""}, ("id", "value")))
        starts = (ns for (ns,) in database.rows("TARGET_INFO_SESSION_START_TIME", {"utcEpochNs": 0}))
        self.start_ns: int = next((ns for ns in starts if 0 < ns < limits.TIME_NS), 0)
        self.last_ns = NULL  # of the work and ranges seen; what was still open ends here
        self.ranks: dict[int, int] = {}  # by pid
        self.workers: set[int] = set()  # processes that use a GPU or MPI
        self._processes: dict[int, Process] = {}
        self._read = {"DIAGNOSTIC_EVENT", "MPI_COMMUNICATORS"}

    def choose_processes(self) -> None:
        """Launchers and data loaders are in the file too, and must not become ranks."""
        self.workers |= self.ranks.keys()
        for table in (KERNELS, COPIES, GRAPHS):
            for batch in self.database.batches(table, {"globalPid": 0, "end": 0}):
                self.workers.update(np.unique(pid_of(batch["globalPid"])).tolist())
                self.note_times(batch["end"])

    def note_times(self, times: Array) -> None:
        latest = int(times.max(where=times < limits.TIME_NS - self.start_ns, initial=NULL))
        self.last_ns = max(self.last_ns, latest + self.start_ns)

    def process(self, pid: int) -> Process:
        if pid not in self._processes:
            self._processes[pid] = self.trace.process(pid)
        return self._processes[pid]

    def events(
        self, table: str, owner: str, wanted: Mapping[str, Default], required: Collection[str] = ()
    ) -> Iterator[tuple[Process, Batch]]:
        """One process's rows at a time, with `start`, `end`, `unfinished` and `tid`. `owner` names a global id."""
        self._read.add(table)
        for batch in self.database.batches(
            table, {"start": NULL, "end": NULL, owner: 0, **wanted}, ("start", *required)
        ):
            batch["unfinished"] = batch["end"] == NULL
            batch["start"] += self.start_ns
            batch["end"] = np.where(
                batch["unfinished"], np.maximum(batch["start"], self.last_ns), batch["end"] + self.start_ns
            )
            batch["tid"], pids = tid_of(batch[owner]), pid_of(batch[owner])
            for pid in np.unique(pids).tolist():
                if pid in self.workers or not self.workers:
                    yield self.process(pid), chosen(batch, pids == pid)
                else:
                    self.trace.skip("events of processes that use neither a GPU nor MPI", int((pids == pid).sum()))

    def text(self, number: int) -> str:
        if number not in self.strings:
            self.trace.warn("some names are missing from its table of strings")
        return self.strings.get(number, "unknown")

    def finish(self) -> None:
        self._describe_processes()
        for severity, text in self.database.rows("DIAGNOSTIC_EVENT", {"severity": 0, "text": ""}):
            if severity in _WARNING_SEVERITIES and _LOSS.search(text):
                self.trace.warn(f'Nsight Systems says "{" ".join(text.split())[:200].rstrip(".")}"')
        for table in self.database.tables:
            if table not in self._read and _TIME_COLUMNS & set(self.database.columns(table)):
                self.trace.skip(_KINDS.get(table, f"rows of {table}"), self.database.count(table))

    def _describe_processes(self) -> None:
        facts = {
            name: value
            for table in ("TARGET_INFO_SYSTEM_ENV", "EXPORT_META_DATA", "META_DATA_EXPORT")
            for name, value in self.database.rows(table, {"name": "", "value": ""})
        }
        programs = {pid_of(key): name for key, name in self.database.rows("PROCESSES", {"globalPid": 0, "name": ""})}
        for pid, process in self._processes.items():
            part = process.part
            part.rank, part.host = self.ranks.get(pid), facts.get("Hostname", "")
            part.wall_offset_ns = 0 if self.start_ns else None
            part.command = [programs[pid]] if programs.get(pid) else []
            if version := facts.get("EXPORT_PRODUCT_VERSION"):
                part.libraries["Nsight Systems"] = version
        for thread, name in self.database.rows("ThreadNames", {"globalTid": 0, "nameId": 0}):
            self.name_thread(thread, self.strings.get(name, ""))

    def name_thread(self, global_id: int, name: str) -> None:
        if name and (process := self._processes.get(pid_of(global_id))):
            process.row("given_names", named=Named.THREAD, id=tid_of(global_id), name=name)
