"""A recorded launch, read on demand."""

import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from hpcprof.api.events import Events, UnknownName
from hpcprof.clock.alignment import ClockMap
from hpcprof.errors import DamageWarning
from hpcprof.reduce.event_clocks import open_aligned
from hpcprof.reduce.job import on_common_timeline
from hpcprof.reduce.outputs import current_report
from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.reduce.results import Report
from hpcprof.reduce.wording import rank_list
from hpcprof.store.codec import Array, Columns
from hpcprof.store.info import RankInfo
from hpcprof.store.launches import RankFile
from hpcprof.store.reader import RankReader
from hpcprof.store.schema import CATEGORIES, TABLES, Column, Named, PayloadType

_READABLE = (*CATEGORIES, "mpi_requests", "pauses")
_FARTHEST_NS = 2**61
_ROUNDING_NS = 1000  # a time mapped to a node's clock and back need not return to the same nanosecond


class Run:
    """The newest launch under a folder. All times are nanoseconds on the job's common timeline."""

    def __init__(self, directory: str | PathLike[str]) -> None:
        self.directory = Path(directory)
        self._job = open_aligned(self.directory)
        launch = self._job.launch
        self._files = {file.info.rank: file for file in launch.files}
        if launch.older:
            warnings.warn(f"{directory} holds several launches; reading the newest, {launch.key}", stacklevel=3)
        for error in launch.unreadable:
            warnings.warn(f"left out {error}", DamageWarning, stacklevel=3)
        for rank, losses in self._job.losses.items():
            warnings.warn(f"{self._files[rank].path} is {losses}", DamageWarning, stacklevel=3)

    def __repr__(self) -> str:
        return f"<hpcprof run {self._job.launch.key} in {self.directory}: {rank_list(self.ranks)}>"

    @property
    def ranks(self) -> list[int]:
        return list(self._files)

    @property
    def missing_ranks(self) -> list[int]:
        return [rank for rank in range(self._job.launch.size) if rank not in self._files]

    @property
    def categories(self) -> list[str]:
        """Those that held events when the run was opened."""
        return [category for category in CATEGORIES if self._job.rows(category)]

    def info(self, rank: int) -> RankInfo:
        """Host, command, binding, libraries and end state. Its `start_ns` is on the node's own clock."""
        return self._file(rank).info

    def given_names(self, rank: int, of: str = "thread") -> dict[tuple[int, int], str]:
        """What the program last called each "thread", "device" or "stream", by `pid` and its number."""
        kinds = {kind.name.lower(): kind for kind in Named}
        if of not in kinds:
            raise UnknownName(f"no names of {of!r}; there are those of {', '.join(kinds)}")
        with RankReader(self._file(rank).path) as reader:
            rows = reader.read("given_names")
            pids, numbers, names = (rows[name][rows["named"] == kinds[of]] for name in ("pid", "id", "name"))
            return dict(zip(zip(pids.tolist(), numbers.tolist(), strict=True), reader.names[names], strict=True))

    def report(self) -> Report:
        """The content of report.json. Without an up-to-date merge it is worked out now, and nothing is written."""
        return current_report(self.directory) or reduce_locally(self.directory, jobs=1)

    def events(
        self,
        category: str,
        rank: int | None = None,
        start: float | None = None,
        end: float | None = None,
        columns: Sequence[str] | None = None,
    ) -> Events:
        """The events of one rank, or of all, that overlap or touch the time from `start` to `end`, unclipped.

        `rank`, `start` and `end` are always among the columns.
        """
        if category not in _READABLE:
            raise UnknownName(f"no category {category!r}; there are {', '.join(_READABLE)}")
        wanted = _choose_columns(category, [columns] if isinstance(columns, str) else columns)
        files = list(self._files.values()) if rank is None else [self._file(rank)]
        parts = [self._read(file, category, wanted, start, end) for file in files]
        order = np.argsort(np.concatenate([part["start"] for part in parts]), kind="stable")
        joined = {name: np.concatenate([part.pop(name) for part in parts])[order] for name in list(parts[0])}
        return Events(category, joined)

    def _file(self, rank: int) -> RankFile:
        if rank not in self._files:
            raise UnknownName(f"no rank {rank!r} in {self.directory}; it holds {rank_list(self.ranks)}")
        return self._files[rank]

    def _read(
        self, file: RankFile, category: str, columns: list[Column], start: float | None, end: float | None
    ) -> Columns:
        clock = self._job.clocks[file.info.clock]
        window = _on_node_clock(clock, start, -_ROUNDING_NS), _on_node_clock(clock, end, _ROUNDING_NS)
        with RankReader(file.path) as reader:
            rows = reader.read(category, [column.name for column in columns], *window)
            rows = on_common_timeline(category, rows, clock)
            keep = np.ones(len(rows["start"]), bool)
            if start is not None:
                keep &= rows["end"] >= start
            if end is not None:
                keep &= rows["start"] <= end
            decoded = {column.name: _decode(column, rows[column.name][keep], reader) for column in columns}
        if "payload" in decoded:
            decoded["payload_bits"] = decoded["payload"]
            decoded["payload"] = _as_numbers(decoded["payload"], rows["payload_type"][keep])
        return {"rank": np.full(int(keep.sum()), file.info.rank, np.int32), **decoded}


def _choose_columns(category: str, names: Sequence[str] | None) -> list[Column]:
    known = {column.name: column for column in TABLES[category].columns}
    if names and "payload" in known and {"payload", "payload_bits"} & {*names}:
        names = [*(name for name in names if name != "payload_bits"), "payload", "payload_type"]
    for name in names or ():
        if name not in known and name != "rank":
            raise UnknownName(f"{category} has no column {name!r}; it has rank, {', '.join(known)}")
    return [column for name, column in known.items() if names is None or name in ("start", "end", *names)]


def _on_node_clock(clock: ClockMap, time_ns: float | None, margin_ns: int) -> int | None:
    if time_ns is None:
        return None
    bounded = int(min(max(time_ns, -_FARTHEST_NS), _FARTHEST_NS))
    return int(clock.from_common(np.array([bounded], np.int64))[0]) + margin_ns


def _as_numbers(bits: Array, kinds: Array) -> Array:
    numbers = np.full(len(bits), np.nan)
    for kind, dtype in ((PayloadType.SIGNED, "i8"), (PayloadType.UNSIGNED, "u8"), (PayloadType.REAL, "f8")):
        numbers[kinds == kind] = bits[kinds == kind].view(dtype)
    return numbers


def _decode(column: Column, values: Array, reader: RankReader) -> Array:
    if column.text:
        return reader.names[values]
    if column.labels:
        known = {member.value: member.name.lower() for member in column.labels}
        # A later release may add members, and those show as their numbers.
        return np.array([known.get(value, str(value)) for value in range(256)], object)[values]
    return values
