"""Splits each rank's elapsed time into parts that add up to it exactly."""

from typing import ClassVar

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import LATEST
from hpcprof.reduce.completions import Completions
from hpcprof.reduce.coverage import Coverage
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Rank, Scan
from hpcprof.reduce.spread import Spread
from hpcprof.store.codec import Columns
from hpcprof.store.schema import TABLES

# A moment that threads or nested calls put in several layers counts for the first of them.
_LAYERS = ("mpi", "mpi_setup", "mpi_unfinished", "device_wait", "device_calls", "paused")
_DEVICE_APIS = [name for name, table in TABLES.items() if table.has("waits")]

PARTS = {
    "outside": "outside MPI and device calls",
    "device_wait": "waiting for the device",
    "device_calls": "other device calls",
    "mpi_wait": "MPI: waiting for other ranks",
    "mpi_transfer": "MPI: transfer",
    "mpi_setup": "MPI: set-up and shutdown",
    "mpi_unfinished": "MPI: calls still open",
    "summarised": "kept as a summary",
    "paused": "not recorded",
}


class TimeScan(Scan[int, dict[str, int]]):
    reads: ClassVar = {
        "mpi_api": ("name", "unfinished", "pid", "tid", "role"),
        "mpi_requests": ("unfinished", "tid", "state", "posted"),  # a wait lies in one even where its call was dropped
        "rccl_api": (),
        **dict.fromkeys(_DEVICE_APIS, ("waits",)),
    }

    def __init__(self, rank: Rank) -> None:
        super().__init__(rank)
        self._coverage = Coverage([_LAYERS[: count + 1] for count in range(len(_LAYERS))])
        self._coverage.add("paused", *rank.pauses)
        self._completions = Completions() if rank.reader.status.folded_polls else None

    def add(self, table: str, rows: Columns, watermark: int) -> None:
        if table == "mpi_api":
            setup, finished = self.rank.by_name(rows["name"], names.is_setup), rows["unfinished"] == 0
            layers = {"mpi": finished & ~setup, "mpi_setup": finished & setup, "mpi_unfinished": ~finished}
        elif table == "mpi_requests":
            layers = {"mpi": rows["unfinished"] == 0}
        else:
            waits = rows["waits"] != 0 if "waits" in rows else np.zeros(len(rows["start"]), bool)
            layers = {"device_wait": waits, "device_calls": ~waits}
        start, end = (np.clip(rows[side], self.rank.start_ns, self.rank.end_ns) for side in ("start", "end"))
        for layer, chosen in layers.items():
            self._coverage.add(layer, start[chosen], end[chosen])
        if self._completions and table.startswith("mpi"):
            self._completions.add(table, rows)
        self._coverage.settle(self._add_polling(watermark))

    def _add_polling(self, watermark: int) -> int:
        """Polling that ends in a completion is MPI time, with the time between polls. Returns what is now settled."""
        if not self._completions:
            return watermark
        for rows in filter(None, self._completions.take(watermark)):
            times = (rows[side][rows["unfinished"] == 0] for side in ("start", "end"))
            self._coverage.add("mpi", *(np.clip(side, self.rank.start_ns, self.rank.end_ns) for side in times))
        return self._completions.open_since(watermark)

    def summary(self) -> dict[int, dict[str, int]]:
        self._add_polling(LATEST)
        covered = [0, *self._coverage.lengths(), self.rank.end_ns - self.rank.start_ns]
        return {self.rank.number: dict(zip([*_LAYERS, "outside"], np.diff(covered).tolist(), strict=True))}


def describe(results: Results, report: Report) -> None:
    for rank in report["ranks"]:
        parts = dict(results.summaries.of(TimeScan)[rank["rank"]])
        # Less than was waited only where calls lie outside the rank's lifetime.
        parts["mpi_wait"] = min(parts["mpi"], int(results.waits.waited_ns[rank["rank"]]))
        parts["mpi_transfer"] = parts["mpi"] - parts["mpi_wait"]
        parts["summarised"] = max(0, parts["paused"] - rank["paused_ns"])
        parts["paused"] -= parts["summarised"]
        rank["time"] = {f"{part}_ns": parts[part] for part in PARTS}
    report["time"] = [
        {
            "part": part,
            "label": label,
            **Spread.over((rank["rank"], rank["time"][f"{part}_ns"]) for rank in report["ranks"]).describe(),
        }
        for part, label in PARTS.items()
    ]
