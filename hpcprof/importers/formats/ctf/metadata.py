"""What a trace's `metadata` file says of it."""

import re
import struct
from collections.abc import Collection
from dataclasses import dataclass, field

from hpcprof.importers import limits
from hpcprof.importers.formats.ctf import PACKED_METADATA_MAGIC
from hpcprof.importers.formats.ctf.tsdl import BYTE_ORDERS, Block, Parser, Structure, Value
from hpcprof.importers.source import Source

NS_PER_SECOND = 10**9

_MOST_BYTES = 4 * limits.FIELD_BYTES
_TRACER = re.compile(r'\btracer_name\s*=\s*"([^"\n]{0,80})"')
_PACKET_HEADER = "4s20xIIBB3x"  # magic, bits of content, bits in all, compression and encryption


@dataclass
class EventType:
    name: str
    structures: tuple[Structure, ...]  # what follows the event's header


@dataclass
class StreamType:
    packet_context: Structure
    event_header: Structure
    event_context: Structure
    events: dict[int, EventType] = field(default_factory=dict)


@dataclass
class Description:
    byte_order: str = ""
    packet_header: Structure = field(default_factory=Structure)
    environment: dict[str, Value] = field(default_factory=dict)
    streams: dict[int, StreamType] = field(default_factory=dict)
    frequency: int = NS_PER_SECOND
    wall_offset_ns: int = 0


def read(source: Source, tracers: Collection[str]) -> Description:
    text = _text(source)
    # Before parsing, so that another tool's trace is refused as such, and not for some type that it uses.
    if tracer := _TRACER.search(text):
        _check_tracer(source, tracer[1], tracers)
    blocks = list(Parser(source, text).blocks())
    description = Description()
    for block in sorted(blocks, key=lambda block: block.kind == "event"):
        _take(source, block, description)
    _check_tracer(source, description.environment.get("tracer_name"), tracers)
    if not description.byte_order:
        raise source.error("", "it does not give the trace's byte order")
    clocks = (block.values for block in blocks if block.kind == "clock")
    if len({(clock.get("freq"), clock.get("offset_s"), clock.get("offset")) for clock in clocks}) > 1:
        raise source.error("", "it has different clocks, and ROCm's traces have one")
    return description


def _check_tracer(source: Source, name: Value | None, tracers: Collection[str]) -> None:
    if name not in tracers:
        found = "it has no tracer_name" if name is None else f"its tracer_name is {name!r:.80}"
        raise source.error(
            "", f"not one of ROCm's CTF traces: {found}, and theirs is {' or '.join(map(repr, tracers))}"
        )


def _text(source: Source) -> str:
    with source.open() as stream:
        data = stream.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise source.error("", f"the metadata is longer than {_MOST_BYTES:,} bytes")
    if data.startswith(PACKED_METADATA_MAGIC):
        data = _unpacked(source, data)
    return data.decode("utf-8-sig", errors="backslashreplace")


def _unpacked(source: Source, data: bytes) -> bytes:
    header = struct.Struct("<>"[PACKED_METADATA_MAGIC.index(data[:4])] + _PACKET_HEADER)
    pieces, at = [], 0
    while at + header.size <= len(data):
        magic, content_bits, packet_bits, compression, encryption = header.unpack_from(data, at)
        if magic != data[:4] or not 8 * header.size <= content_bits <= packet_bits:
            raise source.error(f"byte {at:,}", "the header of a metadata packet is damaged")
        if compression or encryption:
            raise source.error(f"byte {at:,}", "a metadata packet is compressed or encrypted")
        pieces.append(data[at + header.size : at + content_bits // 8])
        at += packet_bits // 8
    return b"".join(pieces)


def _take(source: Source, block: Block, description: Description) -> None:
    def number(key: str, default: int = 0) -> int:
        value = block.values.get(key, default)
        if not isinstance(value, int):
            raise source.error(f"the {block.kind} block", f"its {key} is {value!r:.40}, which is not a number")
        return value

    def structure(key: str) -> Structure:
        return block.structures.get(key, Structure())

    if block.kind == "trace":
        description.byte_order = BYTE_ORDERS.get(str(block.values.get("byte_order")), "")
        description.packet_header = structure("packet.header")
    elif block.kind == "env":
        description.environment |= block.values
    elif block.kind == "clock":
        frequency = description.frequency = number("freq", NS_PER_SECOND)
        if frequency <= 0:
            raise source.error("the clock block", f"{frequency} is not a possible frequency")
        description.wall_offset_ns = (number("offset_s") * frequency + number("offset")) * NS_PER_SECOND // frequency
    elif block.kind == "stream":
        stream = StreamType(structure("packet.context"), structure("event.header"), structure("event.context"))
        times = [member for member in stream.event_header.members if member.name == "timestamp"]
        if [(member.type.code, member.length) for member in times] != [("Q", None)]:
            raise source.error(f"stream {number('id')}", "its events have no timestamp of 64 bits, as ROCm's do")
        description.streams[number("id")] = stream
    elif block.kind == "event":
        name, owner = str(block.values.get("name", "")), description.streams.get(number("stream_id"))
        if not owner:
            raise source.error(f"event {name[:80]}", f"there is no stream {number('stream_id')}")
        owner.events[number("id")] = EventType(name, (owner.event_context, structure("context"), structure("fields")))
