"""Reads the tables of an SQLite file, which is neither changed nor locked, and may be damaged.

Every query is a scan of one stored table, of no more rows than the file has room for. So views, triggers and computed
columns, through which a file could run a program of its own, are never reached.
"""

import contextlib
import itertools
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hpcprof.importers import limits
from hpcprof.importers.source import Source
from hpcprof.importers.trace import Trace

Default = int | float | str | bytes
Batch = dict[str, Any]

_MAGIC = b"SQLite format 3\0"
_BATCH_ROWS = 16384
_LEAST_ROW_BYTES = 4
_MOST_RETRIES = 4096
_LAST_ROWID = (1 << 63) - 1
_SQL_TYPES: dict[type, str] = {str: "TEXT", bytes: "BLOB"}
# A message of SQLite's may quote bytes of the file, which Python then fails to decode.
_FAILURES = (sqlite3.Error, UnicodeDecodeError, MemoryError)
_prepared: "weakref.WeakKeyDictionary[Source, tuple[Path, bool]]" = weakref.WeakKeyDictionary()


def table_names(source: Source) -> list[str]:
    """For `recognises`. Empty if the file is no database."""
    if not source.head.startswith(_MAGIC):
        return []
    with contextlib.closing(_connect(source)) as connection:
        return _tables(source, connection)


@contextlib.contextmanager
def open_database(source: Source, trace: Trace) -> Iterator["Database"]:
    with contextlib.closing(_connect(source)) as connection:
        yield Database(source, trace, connection)


class Database:
    def __init__(self, source: Source, trace: Trace, connection: sqlite3.Connection) -> None:
        self._source = source
        self._trace = trace
        self._connection = connection
        self.tables = _tables(source, connection)  # not views
        path, self._cut_short = _prepared[source]
        self._most_rows = sum(file.stat().st_size for file in (path, *_logs(path))) // _LEAST_ROW_BYTES
        self.lacks_rows = self._cut_short  # damage shows only once its table has been read
        if self._cut_short:
            trace.warn("the database is cut short, and the rows in its last part are missing")

    def columns(self, table: str) -> list[str]:
        """Empty if there is no such table."""
        if table not in self.tables:
            return []
        try:
            return [row[1] for row in self._connection.execute(f"PRAGMA table_info({_quoted(table)})")]
        except _FAILURES as error:
            raise self._source.error(f"table {table}", str(error)) from None

    def count(self, table: str) -> int:
        return sum(map(len, self._scan(table, [], []))) if self.columns(table) else 0

    def batches(self, table: str, wanted: Mapping[str, Default], required: Collection[str] = ()) -> Iterator[Batch]:
        """The `wanted` columns, in the order of the rows' ids. A table that is absent has no rows.

        A column's default stands for NULL, and for the whole column if that is absent and not `required`. It also gives
        the type: an int or a float makes an array of 64 bits, and a str or bytes a tuple. Case does not matter.
        """
        present = {name.lower() for name in self.columns(table)}
        if not present:
            return
        if missing := [name for name in required if name.lower() not in present]:
            raise self._source.error(f"table {table}", f"it has no column {missing[0]}")
        terms = []
        for name, default in wanted.items():
            term = f"ifnull({_quoted(name)}, ?)" if name.lower() in present else "?"
            terms.append(f"CAST({term} AS {_SQL_TYPES[type(default)]})" if type(default) in _SQL_TYPES else term)
        for rows in self._scan(table, terms, list(wanted.values())):
            ids, *columns = zip(*rows, strict=True)
            yield {
                name: self._typed(table, name, default, ids, values)
                for (name, default), values in zip(wanted.items(), columns, strict=True)
            }

    def rows(
        self, table: str, wanted: Mapping[str, Default], required: Collection[str] = ()
    ) -> Iterator[tuple[Any, ...]]:
        """As `batches`, a row of Python's own values at a time."""
        for batch in self.batches(table, wanted, required):
            yield from zip(*(v.tolist() if isinstance(v, np.ndarray) else v for v in batch.values()), strict=True)

    def _typed(self, table: str, name: str, default: Default, ids: tuple[int, ...], values: tuple[Any, ...]) -> Any:
        if isinstance(default, str | bytes):
            if max(map(len, values)) > limits.FIELD_BYTES:
                raise self._source.error(f"table {table}", f"a {name} is longer than {limits.FIELD_BYTES:,} bytes")
            return values
        dtype = np.int64 if isinstance(default, int) else np.float64
        with contextlib.suppress(ValueError, OverflowError):
            return np.fromiter(values, dtype, len(values))
        for row, value in zip(ids, values, strict=True):
            try:
                np.fromiter([value], dtype, 1)
            except (ValueError, OverflowError):
                cause = f"its {name} is {value!r:.40}, which is not a possible number"
                raise self._source.error(f"table {table}, row {row}", cause) from None

    def _scan(self, table: str, terms: list[str], defaults: list[Default]) -> Iterator[list[tuple[Any, ...]]]:
        """Each row begins with its id. Past a damaged page it looks ever further ahead for a sound one."""
        query = f"SELECT {', '.join(['_rowid_', *terms])} FROM {_quoted(table)} WHERE _rowid_ >= ? ORDER BY _rowid_"
        first, stride, room = -_LAST_ROWID - 1, 1, self._most_rows
        for _ in range(_MOST_RETRIES):
            cursor, failure = None, ""
            while not failure:
                rows: list[tuple[Any, ...]] = []
                try:
                    cursor = cursor or self._connection.execute(query, [*defaults, first])
                    rows.extend(itertools.islice(cursor, _BATCH_ROWS))  # keeps the rows that came before a failure
                except sqlite3.OperationalError as error:
                    raise self._source.error(f"table {table}", str(error)) from None
                except _FAILURES as error:
                    failure = str(error) or "a row is too long"
                if (room := room - len(rows)) < 0:
                    raise self._source.error(f"table {table}", "it is damaged: its pages lead round in a circle")
                if rows:
                    first, stride = max(first, rows[-1][0] + 1), 1
                    yield rows
                elif not failure:
                    return
            self.lacks_rows = True
            if not self._cut_short:
                self._trace.warn(f"table {table} is damaged ({failure}), and some of its rows are missing")
            first, stride = max(first, 0) + stride, stride + stride // 4 + 1
            if first > _LAST_ROWID:
                return


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _tables(source: Source, connection: sqlite3.Connection) -> list[str]:
    names: list[str] = []
    most = _prepared[source][0].stat().st_size
    try:
        stored = connection.execute("SELECT type, rootpage, CAST(name AS TEXT) FROM sqlite_master LIMIT ?", [most])
        names.extend(name for kind, root, name in stored if kind == "table" and root and name and "\0" not in name)
    except _FAILURES as error:
        state = "cut short" if _prepared[source][1] else "damaged"
        raise source.error("the list of tables", f"the SQLite database is {state} ({error})") from None
    return list(dict.fromkeys(names))


def _connect(source: Source) -> sqlite3.Connection:
    if source not in _prepared:
        _prepared[source] = _prepare(source)
    path = _prepared[source][0]
    # Only a copy of ours has logs that count. `immutable` takes no lock, and makes no file beside the database.
    mode = "mode=rw" if path != source.path and _logs(path) else "mode=ro&immutable=1"
    try:
        connection = sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)
        connection.text_factory = lambda data: data.decode(errors="backslashreplace")
        # Without the first, SQLite refuses a whole file that is shorter than its header says.
        for pragma in ("writable_schema", "cell_size_check", "query_only"):
            connection.execute(f"PRAGMA {pragma} = ON")
    except _FAILURES as error:
        raise source.error("", f"the SQLite database cannot be opened ({error})") from None
    return connection


def _logs(path: Path) -> list[Path]:
    """What a writer that was killed leaves beside its database."""
    beside = (Path(f"{path}{suffix}") for suffix in ("-wal", "-journal"))
    return [log for log in beside if log.is_file() and log.stat().st_size]


def _prepare(source: Source) -> tuple[Path, bool]:
    """The file to open, and whether it is cut short."""
    path = source.plain_path()
    logs = _logs(source.path.resolve())
    page = max(512, int.from_bytes(source.head[16:18], "big") if source.head[16:18] != b"\0\1" else 1 << 16)
    size = path.stat().st_size
    torn = size % page  # SQLite would fill such a page with zeros, and so change the numbers in its rows
    if (logs or torn) and path == source.path:
        path = Path(shutil.copyfile(path, Path(tempfile.mkdtemp(dir=source.scratch), "database")))
    for log in logs:
        shutil.copyfile(log, f"{path}-{log.name.rpartition('-')[2]}")
    if torn:
        with path.open("r+b") as file:
            file.truncate(size - torn)
    if size < page:
        raise source.error("", "the SQLite database is cut short within its first page")
    return path, bool(torn) or (not logs and size < page * int.from_bytes(source.head[28:32], "big"))
