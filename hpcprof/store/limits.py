"""The values that a recording can hold. Whoever reads a rank file may size arrays by these, and add them up."""

import dataclasses
import types
import typing
from functools import cache
from typing import Any

import numpy as np

from hpcprof.errors import HpcprofError
from hpcprof.rank_lists import parse_ranks
from hpcprof.store.codec import Array, Columns, row_count
from hpcprof.store.info import RankInfo, Status
from hpcprof.store.schema import Column, Special

MOST_RANKS = 1 << 24

_LATEST_NS = 1 << 61
_LONGEST_RUN_NS = 1 << 56  # two years
_MARGIN_NS = 1 << 51  # 26 days: a time that is further outside its rank's life is no matter of clocks

_RANK = (min(Special), MOST_RANKS)
_SIZE = (0, MOST_RANKS)
_SUM = (0, (1 << 62) - 1)
_BY_NAME: dict[str, tuple[int, int]] = {
    **dict.fromkeys(("peer", "root", "rank", "comm_rank", "first"), _RANK),
    **dict.fromkeys(("size", "remote_size", "comm_size", "count", "threads"), _SIZE),
    **{f"{part}_ns": (0, _LONGEST_RUN_NS) for part in ("length", "compute", "communication", "idle", "paused")},
    **dict.fromkeys(("summary_totals/count", "summary_totals/bytes", "time_ns", "longest_ns"), _SUM),
    "bytes": (0, 1 << 50),
    "seq": (min(Special), 1 << 56),
    "stride": (-MOST_RANKS, MOST_RANKS),
    "unfinished": (0, 1),
    "wait_ppm": (0, 10**6),
}


class Limits:
    """Of the rows of one file."""

    def __init__(self, names: int, life: tuple[int, int] = (-_LATEST_NS, _LATEST_NS)) -> None:
        self._texts = (0, names - 1)
        self.times = (life[0] - _MARGIN_NS, max(life) + _MARGIN_NS)

    def impossible(self, table: str, columns: list[Column], rows: Columns) -> Array | None:
        """Which of `rows` are, or None if none is."""
        found = np.zeros(row_count(rows), bool)
        for column in columns:
            values = rows[column.name]
            if column.name == "posted":  # 0: it never was
                values = np.where(values == 0, rows["start"], values)
            bounds = self._bounds(table, column)
            if bounds and len(values) and (int(values.min()) < bounds[0] or int(values.max()) > bounds[1]):
                wide = values.astype(np.int64)
                found |= (wide < bounds[0]) | (wide > bounds[1])
        if "end" in rows:
            found |= rows["end"] < rows["start"]
        return found if found.any() else None

    def _bounds(self, table: str, column: Column) -> tuple[int, int] | None:
        if column.text or column.time:
            return self._texts if column.text else self.times
        return _BY_NAME.get(f"{table}/{column.name}") or _BY_NAME.get(column.name)


def check_facts(info: RankInfo, status: Status) -> None:
    """Raises ValueError, which names the first that no recorder can have written."""
    for described, fields in ((info, _fields(RankInfo)), (status, _fields(Status))):
        for name, kind in fields.items():
            if not _is_a(getattr(described, name), kind):
                raise ValueError(f"its {name} is not possible")
    times = (info.start_ns, status.time_ns, *(call.start_ns for call in status.open_calls))
    possible = {
        **{name: 0 <= getattr(info, name) <= MOST_RANKS for name in ("rank", "size", "mpi_size")},
        **{name: getattr(status, name) >= 0 for name in ("dropped", "stalled_ns", "recorder_cpu_ns", "unmatched_pops")},
        "time": all(abs(ns) < _LATEST_NS and abs(ns - info.start_ns) < _LONGEST_RUN_NS for ns in times),
        "start_wall_ns": 0 <= info.start_wall_ns < 2 * _LATEST_NS,
        "end_state": info.end_state in ("running", "exited", "signaled", "lost"),
        "selected_ranks": _is_rank_list(info.selected_ranks),
    }
    for name, holds in possible.items():
        if not holds:
            raise ValueError(f"its {name} is not possible")


def _is_rank_list(text: str) -> bool:
    try:
        return not text or bool(parse_ranks(text))
    except (ValueError, HpcprofError):
        return False


@cache
def _fields(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _is_a(value: Any, kind: Any) -> bool:
    """Whether decoded JSON fits an annotation."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return any(_is_a(value, part) for part in parts)
    if origin in (list, dict):
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, origin) and all(_is_a(item, parts[-1]) for item in items)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        values = value if isinstance(value, dict) else getattr(value, "__dict__", None)
        return values is not None and all(_is_a(values.get(name), part) for name, part in _fields(kind).items())
    if kind is int:
        return isinstance(value, int) and abs(value) < 1 << 63
    return kind not in (str, bool, types.NoneType) or isinstance(value, kind)
