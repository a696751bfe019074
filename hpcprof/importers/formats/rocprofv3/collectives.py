"""Ties RCCL's kernels to its calls.

A kernel has the correlation id of the innermost traced call at its launch. That is RCCL's own where HIP is not traced,
and otherwise a call on the same thread within it. rocprofv3 saves no argument of an RCCL call, so no communicator.
"""

import numpy as np

from hpcprof.store.codec import Array, Columns, take
from hpcprof.store.schema import Role

_ROLES = {
    **dict.fromkeys(("allreduce", "allreducewithbias", "reducescatter", "allgather", "alltoall"), Role.ALL_TO_ALL),
    **dict.fromkeys(("broadcast", "bcast", "scatter"), Role.FROM_ROOT),
    **dict.fromkeys(("gather", "reduce"), Role.TO_ROOT),
    "alltoallv": Role.LOOSE,
    "send": Role.SEND,
    "recv": Role.RECEIVE,
}
_PLACE = ("correlation", "tid", "start", "end")
_GROUP_STEPS = {"ncclGroupStart": 1, "ncclGroupEnd": -1, "ncclGroupSimulateEnd": -1}


class Collectives:
    """Holds the RCCL calls and kernels of one process until all are read."""

    def __init__(self) -> None:
        self._names: dict[str, int] = {}
        self._calls: list[Columns] = []
        self._kernels: list[Columns] = []
        self._launches: list[Columns] = []
        self._wanted: Array | None = None  # the kernels' correlations, once a kernel of any kind has come

    @property
    def names(self) -> list[str]:
        return list(self._names)

    @property
    def has_kernels(self) -> bool:
        return bool(self._kernels)

    def hold_kernels(self, rows: Columns) -> None:
        if len(rows["start"]):
            self._kernels.append(rows)
        self._wanted = np.empty(0, np.int64)

    def note_calls(self, table: str, rows: Columns, texts: list[str], text: Array) -> None:
        if table == "rccl_api":
            used, text = np.unique(text, return_inverse=True)
            numbers = [self._names.setdefault(texts[n], len(self._names)) for n in used]
            self._calls.append({**rows, "name": np.array(numbers, np.int64)[text]})
        elif table in ("hip_api", "hsa_api"):
            if self._wanted is None:
                keep = np.array(["Launch" in name for name in texts], bool)[text]
            else:
                if self._kernels and not len(self._wanted):
                    self._wanted = np.unique(np.concatenate([kernels["correlation"] for kernels in self._kernels]))
                ids = rows["correlation"]
                keep = np.searchsorted(self._wanted, ids, side="right") > np.searchsorted(self._wanted, ids)
            if keep.any():
                self._launches.append(take(rows, keep))

    def tied(self) -> tuple[Columns, Columns, int]:
        """The program's calls, the kernels, and how many calls were inside others."""
        every_call, kernels = _joined(self._calls), _joined(self._kernels)
        if not every_call or not len(every_call["start"]):
            return {}, kernels, 0
        calls = self._outermost(every_call)
        if kernels:
            launches = _joined([{name: rows[name] for name in _PLACE} for rows in (every_call, *self._launches)])
            launches = take(launches, np.argsort(launches["correlation"]))
            at = np.searchsorted(launches["correlation"], kernels["correlation"]).clip(max=len(launches["start"]) - 1)
            launch = take(launches, at)
            found = (launch["correlation"] == kernels["correlation"]) & (kernels["correlation"] != 0)
            kernels["collective"] = np.where(found, _enclosing(calls, launch), 0)
        return calls, kernels, len(every_call["start"]) - len(calls["start"])

    def _outermost(self, calls: Columns) -> Columns:
        """By thread and time. The calls of a group get the correlation of its start."""
        calls = take(calls, np.lexsort((-calls["end"], calls["start"], calls["tid"])))
        steps = np.array([_GROUP_STEPS.get(name, 0) for name in self._names])[calls["name"]]
        kept, groups = [], []
        thread, until, depth, group = None, 0, 0, 0
        columns = (calls["tid"], calls["start"], calls["end"], calls["correlation"], steps)
        for at, (tid, start, end, correlation, step) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
            if tid != thread:
                thread, until, depth = tid, 0, 0
            if start >= until:
                group = group if depth else correlation
                until, depth = end, max(0, depth + step)
                kept.append(at)
                groups.append(group)
        calls = take(calls, np.array(kept, np.int64))
        roles = [_ROLES.get(name.removeprefix("nccl").lower(), Role.NONE) for name in self._names]
        return {**calls, "correlation": np.array(groups, np.int64), "role": np.array(roles, np.uint8)[calls["name"]]}


def _enclosing(calls: Columns, launches: Columns) -> Array:
    """The correlation of the call around each launch, or 0."""
    found = np.zeros(len(launches["tid"]), np.int64)
    for tid in np.intersect1d(calls["tid"], launches["tid"]):
        own, chosen = take(calls, calls["tid"] == tid), launches["tid"] == tid
        at = np.searchsorted(own["start"], launches["start"][chosen], side="right") - 1
        found[chosen] = np.where((at >= 0) & (launches["end"][chosen] <= own["end"][at]), own["correlation"][at], 0)
    return found


def _joined(batches: list[Columns]) -> Columns:
    return {name: np.concatenate([rows[name] for rows in batches]) for name in batches[0]} if batches else {}
