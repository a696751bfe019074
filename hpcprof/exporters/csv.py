"""Tables for spreadsheets and data frames: the events, and those of the report."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hpcprof.exporters.selection import Selection
from hpcprof.exporters.source import detail_columns
from hpcprof.reduce.outputs import current_report
from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.reduce.results import Report
from hpcprof.reduce.wording import printable
from hpcprof.store.schema import CATEGORIES

_COMMON = ("rank", "table", "name", "start_ns", "end_ns", "duration_ns", "pid", "tid")
_RUNS_AS_FORMULA = ("=", "+", "-", "@")


def write(selection: Selection, path: Path) -> list[str]:
    if not path.is_dir():
        _write_events(selection, path)
        return []
    _write_events(selection, path / "events.csv")
    directory = selection.job.directory
    (path / "report").mkdir()
    for name, entries in _tables("", current_report(directory) or reduce_locally(directory)):
        rows = [dict(_flattened("", entry)) for entry in entries]
        header = list(dict.fromkeys(key for row in rows for key in row))
        _write_table(path / "report" / f"{name}.csv", header, ([row.get(key) for key in header] for row in rows))
    return ["The tables in report/ are of the whole run."]


def _write_events(selection: Selection, path: Path) -> None:
    tables = [table for table in CATEGORIES if selection.job.rows(table)]
    more = dict.fromkeys(column.name for table in tables for column, _ in detail_columns(table))

    def rows() -> Iterator[list[Any]]:
        for source in selection.sources():
            for event in source.events():
                common = event.table, event.name, event.start, event.end, event.end - event.start, event.pid, event.tid
                yield [source.rank, *common, *{**more, **dict(source.details(event))}.values()]

    _write_table(path, [*_COMMON, *more], rows())


def _write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(header)
        writer.writerows([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def _as_text(text: str) -> str:
    """Quotes do not stop a spreadsheet from running a formula. An apostrophe does, and dropping one undoes it."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(_RUNS_AS_FORMULA) or text.startswith("'") else text


def _tables(name: str, value: Any) -> Iterator[tuple[str, list[Report]]]:
    """Each list of objects, named by the keys that lead to it."""
    if name == "communication.matrix" and value:
        keys = ("source", "target", "bytes", "messages")
        yield name, [dict(zip(keys, cell, strict=True)) for cell in zip(*map(value.get, keys), strict=True)]
    elif isinstance(value, dict) and name != "timeline":
        for key, inner in value.items():
            yield from _tables(f"{name}.{key}".lstrip("."), inner)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield name, value


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(f"{name}.{key}".lstrip("."), inner)
    elif value is not None:
        yield name, json.dumps(value) if isinstance(value, list) else value
