"""Decodes a trace's stream files, a packet at a time."""

import heapq
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, BinaryIO

from hpcprof.importers import limits
from hpcprof.importers.formats.ctf import STREAM_MAGIC
from hpcprof.importers.formats.ctf.metadata import NS_PER_SECOND, Description, StreamType
from hpcprof.importers.formats.ctf.tsdl import Member, Structure
from hpcprof.importers.source import Source
from hpcprof.importers.trace import Trace

Fields = dict[str, Any]
Event = tuple[int, str, Fields]  # nanoseconds, name, and context and payload together
_Step = Callable[[bytes, int, Fields], int]  # reads from an offset in a packet, and returns the next

_HEAD_BYTES = 4096  # holds a packet's header and context
_MOST_PACKET_BYTES = 16 * limits.FIELD_BYTES


class _RanOutError(Exception):
    """A field does not fit in what is left of the packet."""


class _Layout:
    """Reads structures that follow one another."""

    def __init__(self, structures: Sequence[Structure], byte_order: str) -> None:
        self._steps: list[_Step] = []
        for structure in structures:
            if structure.alignment > 1:
                self._steps.append(_aligning(structure.alignment))
            runs = itertools.groupby(
                structure.members,
                lambda member: (
                    member.length is None and member.type.code != "s",
                    member.type.byte_order or byte_order,
                ),
            )
            for (fixed, order), members in runs:
                self._steps += [_numbers(list(members), order)] if fixed else [_varying(one, order) for one in members]

    def read(self, data: bytes, at: int, fields: Fields) -> int:
        try:
            for step in self._steps:
                at = step(data, at, fields)
        except struct.error:
            raise _RanOutError from None
        return at


def _aligning(alignment: int) -> _Step:
    return lambda data, at, fields: at + -at % alignment


def _numbers(members: list[Member], order: str) -> _Step:
    """The padding among them depends on where the first begins."""
    names = [member.name for member in members]
    period = max(member.type.alignment for member in members)
    layouts: dict[int, struct.Struct] = {}

    def step(data: bytes, at: int, fields: Fields) -> int:
        layout = layouts.get(at % period)
        if layout is None:
            codes, end = [order], at
            for member in members:
                padding = -end % member.type.alignment
                codes.append(f"{padding}x{member.type.code}")
                end += padding + struct.calcsize(order + member.type.code)
            layout = layouts[at % period] = struct.Struct("".join(codes))
        fields.update(zip(names, layout.unpack_from(data, at), strict=False))
        return at + layout.size

    return step


def _varying(member: Member, order: str) -> _Step:
    """Text is kept. Arrays are passed over, since only counters and UUIDs are in them."""

    def text(data: bytes, at: int, fields: Fields) -> int:
        end = data.find(0, at, at + limits.FIELD_BYTES)
        if end < 0:
            raise _RanOutError
        fields[member.name] = data[at:end].decode(errors="backslashreplace")
        return end + 1

    def array(data: bytes, at: int, fields: Fields) -> int:
        count = fields.get(member.length) if isinstance(member.length, str) else member.length
        if not isinstance(count, int) or not 0 <= count <= len(data) - at:
            raise _RanOutError
        at += -at % member.type.alignment
        for _ in range(count):
            at = element(data, at, {})
        return at

    element = text if member.type.code == "s" else _numbers([member], order)
    return text if member.length is None else array


class Streams:
    def __init__(self, description: Description, sources: list[Source], trace: Trace) -> None:
        self.description = description
        self.sources = sources
        self.discarded: dict[Source, int] = {}  # events that the tracer says it had no room for
        self._trace = trace
        self._layouts: dict[tuple[int, ...], _Layout] = {}

    def events(self) -> Iterator[Event]:
        """In order of time, as each stream is."""
        return heapq.merge(*map(self._events_of, self.sources), key=itemgetter(0))

    def ns(self, ticks: int) -> int:
        return ticks * NS_PER_SECOND // self.description.frequency

    def _layout(self, owner: object, *structures: Structure) -> _Layout:
        key = (id(owner), id(structures[0]))
        if key not in self._layouts:
            self._layouts[key] = _Layout(structures, self.description.byte_order)
        return self._layouts[key]

    def _events_of(self, source: Source) -> Iterator[Event]:
        with source.open() as file:
            offset, data = 0, b""
            while data := data + file.read(max(_HEAD_BYTES - len(data), 0)):
                try:
                    stream, context, first = self._packet_head(source, offset, data)
                except _RanOutError:
                    if len(data) >= _HEAD_BYTES:
                        raise source.error(f"byte {offset:,}", "a packet's header does not end") from None
                    break
                size, content = _packet_sizes(source, offset, context, first)
                data = _filled(file, data, size)
                yield from self._packet(source, offset, stream, data[:content], first, whole=len(data) >= content)
                if len(data) < size:
                    break
                offset, data = offset + size, data[size:]
        if data or source.cut_short:
            self._trace.warn(f"the stream {source.path.name} is cut short")

    def _packet_head(self, source: Source, offset: int, data: bytes) -> tuple[StreamType, Fields, int]:
        fields: Fields = {}
        at = self._layout(self, self.description.packet_header).read(data, 0, fields)
        if fields.get("magic") != STREAM_MAGIC:
            raise source.error(f"byte {offset:,}", "a packet does not begin with CTF's magic number")
        stream = self.description.streams.get(fields.get("stream_id", 0))
        if stream is None:
            raise source.error(f"byte {offset:,}", f"the metadata has no stream {fields.get('stream_id', 0)!r:.40}")
        at = self._layout(stream, stream.packet_context).read(data, at, fields)
        if isinstance(discarded := fields.get("events_discarded"), int) and discarded > 0:
            self.discarded[source] = discarded  # it counts from the stream's start
        return stream, fields, at

    def _packet(
        self, source: Source, offset: int, stream: StreamType, data: bytes, at: int, whole: bool
    ) -> Iterator[Event]:
        header = self._layout(stream, stream.event_header)
        while at < len(data):
            head: Fields = {}
            fields: Fields = {}
            try:
                body = header.read(data, at, head)
                kind = stream.events.get(head.get("id", 0))
                if kind is None:
                    raise source.error(f"byte {offset + at:,}", f"the metadata has no event {head.get('id', 0)!r:.40}")
                at = self._layout(kind, *kind.structures).read(data, body, fields)
            except _RanOutError:
                if whole:
                    raise source.error(f"byte {offset + at:,}", "an event runs past the end of its packet") from None
                return
            yield self.ns(head["timestamp"]), kind.name, fields


def _packet_sizes(source: Source, offset: int, context: Fields, first: int) -> tuple[int, int]:
    """In bytes: of all of it, and of the part before its padding."""
    bits = context.get("packet_size")
    content = context.get("content_size", bits)
    if not (isinstance(bits, int) and isinstance(content, int) and 8 * first <= content <= bits):
        raise source.error(f"byte {offset:,}", f"a packet of {bits!r:.40} bits cannot hold {content!r:.40}")
    if bits // 8 > _MOST_PACKET_BYTES:
        raise source.error(f"byte {offset:,}", f"a packet is longer than {_MOST_PACKET_BYTES:,} bytes")
    return bits // 8, content // 8


def _filled(file: BinaryIO, data: bytes, size: int) -> bytes:
    return data + file.read(size - len(data)) if len(data) < size else data
