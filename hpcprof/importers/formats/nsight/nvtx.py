"""NVTX_EVENTS: the program's markers, and the ranges that stand for calls to MPI and NCCL."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hpcprof.importers.database import Batch, Default
from hpcprof.importers.formats.nsight.session import NULL, Export, chosen, pid_of
from hpcprof.importers.trace import Process
from hpcprof.store.schema import MarkerKind, MarkerSource, PayloadType, Scope

_TABLE = "NVTX_EVENTS"
# Values of `eventType`. The second of each pair comes from an NVTXT file.
_MARKS = (34, 65)
_PUSHED = (59, 70)
_STARTED = (60, 71)
_CATEGORY, _THREAD, _DOMAIN, _DOMAIN_END = 33, 39, 75, 76
_NAMING = (_CATEGORY, _THREAD, _DOMAIN, _DOMAIN_END)
# What PyTorch adds to an operator's name would make every range a region of its own.
_SERIAL_NUMBERS = re.compile(r", (?:seq|op_id) = [0-9]+(?=, |$)|, input_op_ids = \[[^\[\]]*\]")
_COMMON: dict[str, Default] = {"eventType": _PUSHED[0], "text": "", "textId": NULL, "domainId": 0, "category": 0}
_PAYLOADS: dict[str, tuple[PayloadType, Default]] = {
    **dict.fromkeys(("uint64Value", "uint32Value"), (PayloadType.UNSIGNED, NULL)),
    **dict.fromkeys(("int64Value", "int32Value"), (PayloadType.SIGNED, NULL)),
    **dict.fromkeys(("doubleValue", "floatValue"), (PayloadType.REAL, -np.inf)),
}


class NcclRange(NamedTuple):
    start: int
    end: int
    tid: int
    unfinished: bool
    name: str
    domain: int
    payload: bytes


class Names:
    """A pass of its own, since a name may be stored after its first use. Each process numbers its own domains."""

    def __init__(self, export: Export) -> None:
        self.domains: dict[tuple[int, int], str] = {}
        self.categories: dict[tuple[int, int, int], str] = {}
        self.threads: dict[int, str] = {}
        for batch in export.database.batches(_TABLE, {**_COMMON, "globalTid": 0, "start": 0, "end": 0}):
            export.note_times(np.maximum(batch["start"], batch["end"]))
            rows = chosen(batch, np.isin(batch["eventType"], _NAMING))
            numbers = (rows[name].tolist() for name in ("eventType", "globalTid", "domainId", "category"))
            for kind, thread, domain, category, text in zip(*numbers, _messages(export, rows), strict=True):
                if kind == _DOMAIN:
                    self.domains[pid_of(thread), domain] = text
                elif kind == _CATEGORY:
                    self.categories[pid_of(thread), domain, category] = text
                elif kind == _THREAD:
                    self.threads[thread] = text


def read(export: Export, names: Names) -> dict[int, list[NcclRange]]:
    """Returns NCCL's ranges, by process."""
    nccl: dict[int, list[NcclRange]] = defaultdict(list)
    wanted = {**_COMMON, "color": 0, "binaryData": b"", **{name: null for name, (_, null) in _PAYLOADS.items()}}
    for process, batch in export.events(_TABLE, "globalTid", wanted):
        pid = process.part.pid
        known = np.isin(batch["eventType"], (*_MARKS, *_PUSHED, *_STARTED))
        export.trace.skip("NVTX events of other types", int((~known & ~np.isin(batch["eventType"], _NAMING)).sum()))
        for domain in np.unique(batch["domainId"][known]).tolist():
            rows = chosen(batch, known & (batch["domainId"] == domain))
            rows["name"] = _messages(export, rows)
            label = names.domains.get((pid, domain), f"domain {domain}" if domain else "")
            prefix = {"MPI": "MPI_", "NCCL": "nccl"}.get(label)
            is_call = np.isin(rows["eventType"], _PUSHED) & bool(prefix)
            if prefix:
                is_call &= [name.startswith(prefix) for name in rows["name"]]
                calls = chosen(rows, is_call)
                if label == "MPI":
                    process.add("mpi_api", {key: calls[key] for key in ("start", "end", "name", "tid", "unfinished")})
                else:
                    columns = [calls[name].tolist() for name in ("start", "end", "tid", "unfinished")]
                    found = zip(*columns, calls["name"], calls["domainId"].tolist(), calls["binaryData"], strict=True)
                    nccl[pid] += map(NcclRange._make, found)
            if not is_call.all():
                _add_markers(process, chosen(rows, ~is_call), names, domain, label)
    for thread, name in names.threads.items():
        export.name_thread(thread, name)
    return nccl


def _messages(export: Export, rows: Batch) -> list[str]:
    pairs = zip(rows["text"], rows["textId"].tolist(), strict=True)
    return [text if text or number == NULL else export.text(number) for text, number in pairs]


def _add_markers(process: Process, rows: Batch, names: Names, domain: int, label: str) -> None:
    marks = np.isin(rows["eventType"], _MARKS)
    payload_type, payload = np.zeros(len(marks), np.uint8), np.zeros(len(marks), np.int64)
    for column, (kind, null) in _PAYLOADS.items():
        given = rows[column] != null
        payload_type[given], payload[given] = kind, rows[column][given].view(np.int64)
    pid = process.part.pid
    process.add(
        "marker_api",
        {
            **{name: rows[name] for name in ("start", "tid")},
            "name": [_SERIAL_NUMBERS.sub("", name) for name in rows["name"]],
            "end": np.where(marks, rows["start"], rows["end"]),
            "unfinished": rows["unfinished"] & ~marks,
            "kind": np.where(marks, MarkerKind.MARK, MarkerKind.RANGE),
            "domain": label,
            "source": MarkerSource.NVTX,
            "scope": np.where(np.isin(rows["eventType"], _STARTED), Scope.DETACHED, Scope.THREAD),
            "category": [names.categories.get((pid, domain, n), str(n or "")) for n in rows["category"].tolist()],
            "color": rows["color"].astype(np.uint32),
            "payload_type": payload_type,
            "payload": payload,
        },
    )
