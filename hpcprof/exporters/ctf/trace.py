"""Writes one CTF trace: its streams, and then the metadata that describes them."""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hpcprof import __version__
from hpcprof.exporters.selection import Selection
from hpcprof.exporters.source import Source

Fields = Mapping[str, str]  # by name: a code of the module `struct`, or "s" for text

_PACKET_BYTES = 1 << 18
_PACKET_HEAD = struct.Struct("<IQQQQQ")
_EVENT_HEAD = struct.Struct("<IQ")
_MAGIC = 0xC1FC1FC1
_NO_WALL_CLOCK_NS = 10**9  # an offset that all the ranks share says that they are on one clock


class Trace:
    def __init__(self, folder: Path, source: Source, selection: Selection, context: Fields) -> None:
        self.events = 0
        self._folder = folder / f"rank-{source.rank}"
        self._folder.mkdir()
        self._source = source
        self._offset_ns = max(selection.wall_zero_ns or 0, _NO_WALL_CLOCK_NS)
        self._context = context
        self._types: dict[tuple[str, bool], tuple[int, Fields, list[str]]] = {}
        self._packets: dict[str, tuple[bytearray, list[int]]] = {}  # by stream: events, and their first and last times

    def write(self, time: int, name: str, fields: Fields, *values: Any, stream: str = "events") -> None:
        """`name` is an identifier, and `values` are the context's and then the fields'. Times may not fall."""
        # For an empty text, Babeltrace 2.0 shows that of an earlier event of the type. So those get their own type.
        if (key := (name, values[-1] == "")) not in self._types:
            self._types[key] = len(self._types), fields, [*self._context.values(), *fields.values()]
        if stream not in self._packets:
            self._packets[stream] = bytearray(), [time, time]
        (number, _, codes), (data, times) = self._types[key], self._packets[stream]
        data += _EVENT_HEAD.pack(number, time)
        for code, value in zip(codes, values, strict=True):
            data += value.encode() + b"\0" if code == "s" else struct.pack("<" + code, value)
        times[1] = time
        self.events += 1
        if len(data) >= _PACKET_BYTES:
            self._flush(stream)

    def finish(self, environment: Mapping[str, str | int]) -> None:
        """`environment` holds no text from the run."""
        source = self._source
        start, end = max(source.start_ns, source.window.start or 0), source.end_ns
        if not self.events:
            self._packets["events"] = bytearray(), [start, start]
        for stream in list(self._packets):
            self._flush(stream)
        own = {"hpcprof_version": __version__, "rank": source.rank, "start_ns": start}
        own["dropped"] = source.reader.status.dropped
        own["end_ns"] = max(start, end if source.window.end is None else min(end, source.window.end))
        (self._folder / "metadata").write_text(self._metadata({**environment, **own}), encoding="ascii")

    def _flush(self, stream: str) -> None:
        data, times = self._packets.pop(stream)
        bits = 8 * (_PACKET_HEAD.size + len(data))
        with (self._folder / stream).open("ab") as file:
            file.write(_PACKET_HEAD.pack(_MAGIC, 0, bits, bits, *times) + data)

    def _metadata(self, environment: Mapping[str, object]) -> str:
        settings = "".join(
            f'    {key} = "{value}";\n' if isinstance(value, str) else f"    {key} = {value};\n"
            for key, value in environment.items()
        )
        seconds, rest = divmod(self._offset_ns, 10**9)
        packet = {"packet_size": "Q", "content_size": "Q", "timestamp_begin": "T", "timestamp_end": "T"}
        context = f"    event.context := {_structure(self._context)}\n" if self._context else ""
        events = "".join(
            f'event {{\n    stream_id = 0; id = {number}; name = "{name}";\n    fields := {_structure(fields)}\n}};\n'
            for (name, _), (number, fields, _) in self._types.items()
        )
        return f"""/* CTF 1.8 */
trace {{
    major = 1; minor = 8; byte_order = le;
    packet.header := {_structure({"magic": "I", "stream_id": "Q"})}
}};
env {{
{settings}}};
clock {{ name = default; freq = 1000000000; offset_s = {seconds}; offset = {rest}; absolute = true; }};
stream {{
    id = 0;
    packet.context := {_structure(packet)}
    event.header := {_structure({"id": "I", "timestamp": "T"})}
{context}}};
{events}"""


def _structure(fields: Fields) -> str:
    return "struct {\n" + "".join(f"        {_type(code)} {name};\n" for name, code in fields.items()) + "    };"


def _type(code: str) -> str:
    if code == "s":
        return "string { encoding = UTF8; }"
    if code == "T":
        return "integer { size = 64; align = 8; signed = false; map = clock.default.value; }"
    return f"integer {{ size = {8 * struct.calcsize(code)}; align = 8; signed = {str(code.islower()).lower()}; }}"
