import gzip
import shutil
import sqlite3

import pytest

from hpcprof.errors import TraceError
from hpcprof.importers.database import open_database, table_names
from hpcprof.importers.source import Source
from hpcprof.importers.trace import Trace

ROWS = [(n, 2**60 + n, f"name {n}") for n in range(1, 20001)]
WANTED = {"n": 0, "time": 0, "name": ""}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "in ?#%").mkdir()
    path = tmp_path / "in ?#%/trace.db"
    change(path, "CREATE TABLE t (n, time, name)")
    change(path, "INSERT INTO t VALUES (?, ?, ?)", ROWS)
    return path


def change(path, statement, rows=((),)):
    with sqlite3.connect(path) as connection:
        connection.executemany(statement, rows) if len(rows) > 1 else connection.execute(statement)
    connection.close()


def read(path, wanted=WANTED, table="t", required=()):
    source = Source(path, path.parent.parent)
    trace = Trace(source, "test")
    with open_database(source, trace) as database:
        rows = list(database.rows(table, wanted, required))
        assert database.count(table) == len(rows)
    return rows, trace.finish().warnings


def test_a_file_is_read_while_its_writer_locks_it_and_is_left_alone(path):
    writer = sqlite3.connect(path)
    writer.execute("BEGIN EXCLUSIVE")
    before = path.stat().st_mtime_ns, path.parent.stat().st_mtime_ns
    assert read(path) == (ROWS, [])
    assert before == (path.stat().st_mtime_ns, path.parent.stat().st_mtime_ns)
    writer.close()


def test_gzip(path):
    path.write_bytes(gzip.compress(path.read_bytes(), 1))
    assert read(path) == (ROWS, [])


def test_rows_that_are_only_in_a_killed_writers_log_are_read(path):
    writer = sqlite3.connect(path, isolation_level=None)
    writer.execute("PRAGMA journal_mode = WAL")
    writer.execute("INSERT INTO t VALUES (0, 1, 'late')")
    left = shutil.copytree(path.parent, path.parent.with_name("left"))
    writer.close()
    before = {file: file.read_bytes() for file in left.iterdir()}
    assert read(left / path.name) == ([*ROWS, (0, 1, "late")], [])
    assert before == {file: file.read_bytes() for file in left.iterdir()}


def test_nulls_absent_columns_and_other_encodings(path):
    change(path, "INSERT INTO t VALUES (NULL, 1, CAST(x'61ff' AS TEXT))")
    assert read(path, {"N": -1, "name": "", "other": 7})[0][-1] == (-1, "a\\xff", 7)
    assert read(path, table="absent") == ([], [])
    with pytest.raises(TraceError, match="table t: it has no column other"):
        read(path, required=["other"])


def test_a_value_of_the_wrong_type_is_named(path):
    change(path, "UPDATE t SET time = 'soon' WHERE n = 17000")
    with pytest.raises(TraceError, match="table t, row 17000: its time is 'soon'"):
        read(path)


@pytest.mark.parametrize("size", [40 * 4096, 40 * 4096 + 3000])
def test_a_file_cut_short_gives_its_first_rows(path, size):
    path.write_bytes(path.read_bytes()[:size])
    rows, (warning,) = read(path)
    assert len(rows) > 4000
    assert rows == ROWS[: len(rows)]
    assert "cut short" in warning


def test_rows_beyond_a_damaged_page_are_found(path):
    with path.open("r+b") as file:
        file.seek(40 * 4096)
        file.write(b"\xff" * 4096)
    rows, (warning,) = read(path)
    assert len(ROWS) - 300 < len(set(rows)) == len(rows) < len(ROWS)
    assert set(rows) < set(ROWS)
    assert "table t is damaged" in warning


def test_an_endless_view_is_no_table(path):
    change(path, "CREATE VIEW v AS WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT n FROM c")
    assert table_names(Source(path, path.parent)) == ["t"]
    assert read(path, table="v") == ([], [])
