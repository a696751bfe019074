"""A table of events in memory."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hpcprof.errors import HpcprofError
from hpcprof.store.codec import Array, Columns, row_count

if TYPE_CHECKING:
    import pandas


class UnknownName(HpcprofError, KeyError):
    """A category, rank or column that does not exist. The message lists those that do."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes


class Events:
    """One numpy array per column, sorted by `start`. `len` counts the events, and iterating gives the column names."""

    def __init__(self, category: str, columns: Columns) -> None:
        self.category = category
        self._columns = columns

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    def keys(self) -> list[str]:
        return self.columns

    def __getitem__(self, column: str) -> Array:
        if column not in self._columns:
            raise UnknownName(f"these {self.category} events have no column {column!r}; they have {', '.join(self)}")
        return self._columns[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return row_count(self._columns)

    def __repr__(self) -> str:
        return f"<{len(self):,} {self.category} events: {', '.join(self)}>"

    def to_pandas(self) -> "pandas.DataFrame":
        try:
            import pandas
        except ImportError as error:
            raise HpcprofError("to_pandas needs pandas: pip install pandas") from error
        return pandas.DataFrame(self._columns)
