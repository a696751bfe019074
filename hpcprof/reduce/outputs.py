"""The files that a merge leaves in the folder, and whether they still describe its rank files."""

import hashlib
import json
import os
import secrets
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import msgspec
import numpy as np

from hpcprof import __version__
from hpcprof.errors import HpcprofError
from hpcprof.reduce.results import Report
from hpcprof.store import hdf5
from hpcprof.store.launches import find_rank_files

REPORT_JSON, REPORT_HTML, MERGED = "report.json", "report.html", "merged.h5"
_UNREADABLE: tuple[type[Exception], ...] = (HpcprofError, *hdf5.DAMAGE)


def fingerprint(directory: Path) -> str:
    """Changes with any rank file. Take it before reading them, so that a change during the merge shows too."""
    digest = hashlib.sha256()
    for path in find_rank_files(directory):
        try:
            status = path.stat()
        except OSError:
            continue  # the reader will name it
        digest.update(repr((str(path.relative_to(directory)), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


def write_outputs(directory: Path, report: Report, html: bytes, sources: str) -> None:
    text = _as_json(report)
    try:
        with _replacing([directory / name for name in (REPORT_JSON, REPORT_HTML, MERGED)]) as (data, page, merged):
            data.write_bytes(text)
            page.write_bytes(html)
            _write_merged(merged, report, sources, _digest(text))
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else " ".join(str(error).split())
        raise HpcprofError(f"{directory}: cannot write the report there ({reason})") from error


def _as_json(report: Report) -> bytes:
    """Indented, but for the timeline's long lists of numbers. The module json indents in Python, which is slow."""
    rest = json.dumps({key: value for key, value in report.items() if key != "timeline"}).encode("ascii")
    timeline = json.dumps(report["timeline"], separators=(",", ":")).encode("ascii")
    return msgspec.json.format(rest, indent=1).removesuffix(b"\n}") + b',\n "timeline": ' + timeline + b"\n}\n"


def current_report(directory: Path) -> Report | None:
    """report.json, if this release made it from the rank files as they are now, or they have all been deleted."""
    try:
        if not (directory / REPORT_JSON).is_file():
            return None
        text = (directory / REPORT_JSON).read_bytes()
        with hdf5.open_file(directory / MERGED) as merged:
            recorded = {name: merged.attrs[name].decode() for name in ("version", "sources", "report_sha256")}
    except _UNREADABLE:
        return None
    if (recorded["version"], recorded["report_sha256"]) != (__version__, _digest(text)):
        return None
    report: Report = json.loads(text)
    try:
        sources = fingerprint(directory)
    except HpcprofError:
        return report
    # A running rank that is killed leaves its file as it was.
    running = any(rank["end_state"] == "running" for rank in report["ranks"])
    return report if sources == recorded["sources"] and not running else None


@contextmanager
def _replacing(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yields drafts, which take the places of `paths` together once all are written."""
    drafts = [path.with_name(f".{path.name}.{secrets.token_hex(4)}") for path in paths]
    try:
        yield drafts
        for draft in drafts:
            with draft.open("rb") as file:
                os.fsync(file.fileno())  # or a node that fails now may leave the new name with nothing behind it
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGHUP, signal.SIGINT, signal.SIGTERM))
        try:
            for draft, path in zip(drafts, paths, strict=True):
                draft.replace(path)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    finally:
        for draft in drafts:
            if draft.exists():
                draft.unlink()


def _write_merged(path: Path, report: Report, sources: str, report_digest: str) -> None:
    ranks = report["ranks"]
    tables = {
        "ranks": ranks,
        "time": [{"rank": rank["rank"], **rank["time"]} for rank in ranks],
        "gpu": [{"rank": rank["rank"], **rank["gpu"]} for rank in ranks if rank["gpu"]],
        "devices": report["devices"],
        "device_collectives": report["device_collectives"],
        "copies": report["copies"],
        "clocks": report["clocks"],
        "stragglers": report["stragglers"],
        "waits": report["waits"]["by_call"],
        **{f"totals/{category}": totals["by_name"] for category, totals in report["totals"].items()},
    }
    with h5py.File(path, "x", libver=("v110", "v110"), locking=False) as file:
        file.attrs["format"] = np.bytes_("hpcprof merged file")
        file.attrs["version"] = np.bytes_(__version__)
        file.attrs["sources"] = np.bytes_(sources)
        file.attrs["report_sha256"] = np.bytes_(report_digest)
        for name, rows in tables.items():
            _write_table(file.create_group(name), rows)


def _write_table(group: h5py.Group, rows: Sequence[Report]) -> None:
    """A dataset for each key that holds numbers or text. A null becomes -1, or NaN among fractions."""
    for key in rows[0] if rows else ():
        values = [row[key] for row in rows]
        kinds = {type(value) for value in values} - {type(None)}
        if kinds == {str}:
            texts = [value.replace("\0", "\\0").encode(errors="backslashreplace") for value in values]
            group.create_dataset(key, data=texts, dtype=h5py.string_dtype())
        elif kinds == {int} and all(abs(value or 0) < 2**63 for value in values):
            group[key] = np.array([-1 if value is None else value for value in values], np.int64)
        elif kinds and kinds <= {int, float}:
            group[key] = np.array(values, np.float64)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
