"""Count, time and bytes by name. The merge adds up a file's rows with it, and the recorder those that it leaves out."""

from collections.abc import Callable

import numpy as np

from hpcprof.reduce import names
from hpcprof.reduce.arrays import map_names
from hpcprof.store.codec import Array, Columns
from hpcprof.store.schema import RequestState, Role, Special

FIELDS = ("count", "time_ns", "longest_ns", "bytes")


class Sums:
    """`text` gives the name that a number stands for."""

    def __init__(self, text: Callable[[int], str]) -> None:
        self._text = text
        self.by_kind: dict[tuple[str, int], Array] = {}  # by category and direction: FIELDS, for each name's number

    def add(self, table: str, rows: Columns) -> None:
        if table == "mpi_requests":
            np.add.at(self.of("mpi_api", 0, rows["name"].max())[3], rows["name"], _moved_by_requests(rows))
        elif table == "mpi_api":
            self._add(table, {**rows, "bytes": self._moved_by_calls(rows)})
        elif table == "memory_copy":
            for direction in np.unique(rows["direction"]).tolist():
                chosen = rows["direction"] == direction
                self._add(table, {name: values[chosen] for name, values in rows.items()}, direction)
        elif table == "memory_allocation":
            if (of_runtime := rows["space"] == 0).any():
                self._add(table, {name: values[of_runtime] for name, values in rows.items()})
        else:
            self._add(table, rows)

    def absorb(self, category: str, direction: int, name: int, count: int, time: int, longest: int, moved: int) -> None:
        sums = self.of(category, direction, name)[:, name]
        sums += (count, time, max(0, longest - sums[2]), moved)

    def of(self, category: str, direction: int, name: int) -> Array:
        """With room for at least the number `name`."""
        sums = self.by_kind.get((category, direction), np.zeros((len(FIELDS), 0), np.int64))
        if name >= sums.shape[1]:
            sums = np.pad(sums, ((0, 0), (0, int(name) * 5 // 4 + 1 - sums.shape[1])))
        self.by_kind[category, direction] = sums
        return sums

    def _add(self, category: str, rows: Columns, direction: int = 0) -> None:
        name, length = rows["name"].astype(np.intp), np.maximum(rows["end"] - rows["start"], 0)
        count, time, longest, moved = self.of(category, direction, name.max())
        calls = np.maximum(rows["polls"], 1).astype(np.int64) if "polls" in rows else 1
        np.add.at(count, name, calls)
        np.add.at(time, name, length)
        np.maximum.at(longest, name, np.where((rows["unfinished"] != 0) | (calls > 1), 0, length))
        if "bytes" in rows:
            np.add.at(moved, name, np.where(rows["unfinished"], 0, rows["bytes"]))

    def _moved_by_calls(self, rows: Columns) -> Array:
        nothing = (rows["role"] == Role.RECEIVE) & (rows["request"] != 0)  # holds the buffer's size
        nothing |= rows["peer"] == Special.NULL_PROCESS
        nothing |= map_names(rows["name"], lambda name: names.moves_no_data(self._text(name)))
        return np.where(nothing, 0, rows["bytes"])


def _moved_by_requests(rows: Columns) -> Array:
    """The bytes that the calls' own rows do not hold, or hold in vain."""
    role, state = rows["role"], rows["state"]
    moved = np.where(role == Role.RECEIVE, state == RequestState.COMPLETED, state == RequestState.STARTED)
    taken_back = (role == Role.SEND) & (state == RequestState.CANCELLED)
    real = (rows["peer"] != Special.NULL_PROCESS) & (rows["unfinished"] == 0)
    return np.where(real & moved, rows["bytes"], np.where(real & taken_back, -rows["bytes"], 0))
