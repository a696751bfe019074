"""Writes a run for other viewers. A new format is a module here and a line in the table.

Each module has `write(selection, path)`, which returns sentences about what it wrote.
"""

from typing import NamedTuple


class Format(NamedTuple):
    module: str
    reader: str  # what opens it
    most_events: int  # that the reader can be expected to open
    file_suffix: str | None = None  # the output is one file where its name ends in this; otherwise a folder
    signature: bytes = b""  # the first bytes of such a file


# A Perfetto packet that describes a track with this name and the uuid 1.
_EMPTY_TRACK = b"\x0a\x15\xe2\x03\x12\x08\x01\x12\x0ehpcprof export"

FORMATS = {
    "perfetto": Format("perfetto", "Perfetto's web page", 3_000_000, "", _EMPTY_TRACK),
    "ctf": Format("ctf.pairs", "Trace Compass", 20_000_000),
    "otf2": Format("otf2", "a viewer that holds it in memory, as ViTE does,", 10_000_000),
    "csv": Format("csv", "a spreadsheet", 1_048_575, ".csv", b'"rank","table","name","start_ns"'),
}
OLD_CTF = FORMATS["ctf"]._replace(module="ctf.intervals")
