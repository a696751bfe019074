"""NCCL's own NVTX ranges as its calls, and the kernels that were launched inside them."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcprof.importers.database import Batch, Default
from hpcprof.importers.formats.nsight.nvtx import NcclRange
from hpcprof.importers.formats.nsight.session import Export
from hpcprof.reduce.names import device_operation
from hpcprof.store.codec import Array
from hpcprof.store.schema import Role, Special

_ROLES = {
    **dict.fromkeys(("allreduce", "allgather", "reducescatter", "alltoall"), Role.ALL_TO_ALL),
    **dict.fromkeys(("broadcast", "scatter"), Role.FROM_ROOT),
    **dict.fromkeys(("reduce", "gather"), Role.TO_ROOT),
    "send": Role.SEND,
    "recv": Role.RECEIVE,
}
_MAKERS = ("ncclCommInit", "ncclCommSplit", "ncclCommShrink", "ncclCommGrow")
_DESCRIBERS = ("ncclCommInitRank", "ncclCommDestroy", "ncclCommAbort")  # a split gives its parent's rank and size
# A blob is a run of payloads. Each begins with its domain, its schema, its own size and its size with this header.
_HEADER = struct.Struct("<QI4xQQ")
_WIDE, _INT = struct.Struct("<Q"), struct.Struct("<i")
_FIELDS = {
    "NCCL communicator ID": ("comm", _WIDE),
    "Message size [bytes]": ("bytes", _WIDE),
    "Peer rank": ("peer", _INT),
    "Root": ("root", _INT),
    "Rank": ("rank", _INT),
    "No. of ranks": ("size", _INT),
    "CUDA device": ("device", _INT),
}


class _Call(NamedTuple):
    range: NcclRange
    correlation: int


@dataclass
class _Member:
    made_ns: int | None = None
    rank: int = Special.NONE
    size: int = 0
    device: int = -1
    shared: bool = False  # the process has several ranks of the communicator, and no range says whose it is


class Calls:
    def __init__(self, export: Export, ranges: dict[int, list[NcclRange]]) -> None:
        self._export = export
        self._calls = {pid: list(self._grouped(found)) for pid, found in ranges.items()}
        spans = defaultdict(list)
        for pid, calls in self._calls.items():
            for call in calls:
                spans[pid, call.range.tid].append((call.range.start, call.range.end, call.correlation))
        self._spans = {thread: np.array(found).T for thread, found in spans.items()}
        self._launches: dict[int, dict[int, int]] = defaultdict(dict)
        self._schemas: dict[tuple[int, int], dict[str, tuple[int, struct.Struct]]] = defaultdict(dict)
        wanted: dict[str, Default] = {"domainId": 0, "schemaId": 0, "idx": 0, "name": "", "offset": 0}
        for domain, schema, index, name, offset in export.database.rows("NVTX_PAYLOAD_SCHEMA_ENTRIES", wanted):
            if name in _FIELDS and (offset > 0 or offset == index == 0):
                self._schemas[domain, schema][_FIELDS[name][0]] = offset, _FIELDS[name][1]

    def _grouped(self, ranges: list[NcclRange]) -> Iterator[_Call]:
        depth: Counter[int] = Counter()
        group: dict[int, int] = {}
        busy_until: dict[int, int] = {}
        for number, found in enumerate(sorted(ranges, key=lambda found: (found.start, -found.end)), 1):
            tid = found.tid
            if found.start < busy_until.get(tid, found.start):
                self._export.trace.skip("calls that NCCL made to itself")
                continue
            busy_until[tid] = found.end
            if not depth[tid]:
                group[tid] = number
            depth[tid] += found.name == "ncclGroupStart"
            depth[tid] -= depth[tid] > 0 and found.name in ("ncclGroupEnd", "ncclGroupSimulateEnd")
            yield _Call(found, group[tid])

    def note_cuda_calls(self, pid: int, rows: Batch) -> None:
        for tid in np.unique(rows["tid"]).tolist():
            if (pid, tid) in self._spans:
                starts, ends, groups = self._spans[pid, tid]
                span = np.searchsorted(starts, np.asarray(rows["start"]), "right") - 1
                inside = (rows["tid"] == tid) & (span >= 0) & (rows["end"] <= ends[span]) & (rows["correlationId"] != 0)
                pairs = zip(rows["correlationId"][inside].tolist(), groups[span[inside]].tolist(), strict=True)
                self._launches[pid].update(pairs)

    def launched_by(self, pid: int, correlations: Array) -> Array:
        """The `collective` of kernels."""
        launches = self._launches[pid]
        return np.array([launches.get(number, 0) for number in correlations.tolist()] if launches else 0)

    def write(self, first_cuda_calls: dict[int, int]) -> None:
        for pid, calls in self._calls.items():
            members = self._members(calls)
            counts: Counter[tuple[int, Role, int]] = Counter()
            for found, correlation in calls:
                fields = self._fields(found)
                role = _ROLES.get(device_operation(found.name).removeprefix("nccl"), Role.NONE)
                comm, peer = fields.get("comm", 0), fields.get("peer", Special.NONE)
                member, seq = members[comm], int(Special.NONE)
                if role and (doubt := self._doubt(comm, member, first_cuda_calls.get(pid))):
                    self._export.trace.warn(f"some NCCL calls are not matched across ranks, because {doubt}")
                elif role:
                    channel = (comm, role, peer) if role in (Role.SEND, Role.RECEIVE) else (comm, Role.NONE, 0)
                    seq = counts[channel]
                    counts[channel] += 1
                self._export.process(pid).row(
                    "rccl_api",
                    **{name: getattr(found, name) for name in ("start", "end", "tid", "unfinished", "name")},
                    role=role,
                    bytes=fields.get("bytes", 0),
                    comm=comm,
                    seq=seq,
                    peer=peer,
                    root=fields.get("root", Special.NONE),
                    correlation=correlation,
                    device=-1 if member.shared else member.device,
                    comm_rank=Special.NONE if member.shared else member.rank,
                    comm_size=member.size,
                )

    def _doubt(self, comm: int, member: _Member, first_cuda_call: int | None) -> str:
        if not comm:
            return "they name no communicator: that takes NCCL 2.25, and an export with --include-blobs=true"
        if self._export.database.lacks_rows:
            return "rows are missing"
        if member.shared:
            return "one process has several ranks of their communicator"
        # A range may have been kept from before the capture. A CUDA call shows that the capture had begun.
        if member.made_ns is None or first_cuda_call is None or first_cuda_call > member.made_ns:
            return "the trace does not go back to the making of their communicator"
        if member.rank < 0:
            return "the trace does not give the process's rank in their communicator"
        return ""

    def _members(self, calls: list[_Call]) -> dict[int, _Member]:
        members: dict[int, _Member] = defaultdict(_Member)
        for found, _ in calls:
            fields = self._fields(found) if found.name.startswith("ncclComm") else {}
            if not fields.get("comm"):
                continue
            member = members[fields["comm"]]
            if found.name.startswith(_MAKERS):
                member.shared |= member.made_ns is not None or found.name == "ncclCommInitAll"
                member.made_ns = found.end
            if found.name.startswith(_DESCRIBERS) and "rank" in fields:
                member.shared |= member.rank not in (Special.NONE, fields["rank"])
                member.rank, member.size, member.device = (
                    fields["rank"],
                    fields.get("size", 0),
                    fields.get("device", -1),
                )
        return members

    def _fields(self, found: NcclRange) -> dict[str, int]:
        fields, blob, at = {}, found.payload, 0
        while at + _HEADER.size <= len(blob):
            _, schema, size, whole = _HEADER.unpack_from(blob, at)
            if not _HEADER.size + size <= whole <= len(blob) - at:
                break
            for name, (offset, layout) in self._schemas.get((found.domain, schema), {}).items():
                if offset + layout.size <= size:
                    (fields[name],) = layout.unpack_from(blob, at + _HEADER.size + offset)
            at += whole
        return fields
