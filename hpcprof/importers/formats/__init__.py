"""The formats. Each is a module here, with a line in FORMATS."""

import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, cast

from hpcprof.importers.source import Source
from hpcprof.importers.trace import Contents, Trace

# Where one process was saved in several formats, the earliest here is taken.
FORMATS: tuple[str, ...] = (
    "kineto",
    "nsight",
    "rocprofv3.rocpd",
    "rocprofv3.results_json",
    "rocprofv3.csv_files",
    "ctf",
)


class Format(Protocol):
    NAME: str

    def recognises(self, source: Source) -> bool:
        """By its content, usually `source.head`."""

    def read(self, source: Source, trace: Trace) -> None:
        """Raises `source.error` for what it cannot get past."""


def formats() -> Iterator[Format]:
    for name in FORMATS:
        yield cast(Format, importlib.import_module(f"{__name__}.{name}"))


def read_file(path: Path, scratch: Path) -> Contents | None:
    """None for a file of no known format."""
    source = Source(path, scratch)
    for reader in formats():
        if reader.recognises(source):
            trace = Trace(source, reader.NAME)
            reader.read(source, trace)
            return trace.finish()
    return None
