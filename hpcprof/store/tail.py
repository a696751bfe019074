"""The tail: the rows that do not yet fill a chunk, and the record of how much of the file is valid.

Each flush writes one whole snapshot over the older of two slots. A kill can tear only that one; its checksum
then fails, and the reader takes the other.
"""

import dataclasses
import json
import struct
import zlib
from dataclasses import dataclass, field

from hpcprof.store import codec
from hpcprof.store.codec import Columns
from hpcprof.store.info import OpenCall, Status, from_json
from hpcprof.store.schema import TABLES

SLOTS = ("tail/0", "tail/1")
ESSENTIAL = ("names", "name_bytes", "facts")  # no other row means anything without all of theirs
_FRAME = struct.Struct("<II")  # length and CRC-32 of the body
_BODY = struct.Struct("<QI")  # the flush's number and the length of the JSON; the column blocks follow that


@dataclass
class Snapshot:
    number: int
    closed: bool
    sealed: dict[str, int]  # rows of each table that are in its datasets
    newest: dict[str, Columns]  # the rows after those
    status: Status
    # A copy of the last chunk of each essential table. Closing writes those last, so any cut takes them.
    spare: dict[str, Columns] = field(default_factory=dict)


def pack(snapshot: Snapshot) -> bytes:
    from hpcprof.store.packing import pack_column  # here, because reading needs no compiled code

    blocks: list[bytes] = []
    layout = {}
    for name, rows in (snapshot.newest | snapshot.spare).items():
        count = codec.row_count(rows)
        packed = {column.name: pack_column(column, rows, count)[0] for column in TABLES[name].columns}
        layout[name] = {"rows": count, "blocks": {key: len(block) for key, block in packed.items()}}
        blocks += packed.values()
    status = dataclasses.asdict(snapshot.status)
    part = "spare" if snapshot.spare else "newest"  # only a closed file has the one, and it lacks the other
    text = json.dumps(
        {"closed": snapshot.closed, "sealed": snapshot.sealed, "newest": {}, part: layout, "status": status}
    )
    body = b"".join([_BODY.pack(snapshot.number, len(text)), text.encode("ascii"), *blocks])
    return _FRAME.pack(len(body), zlib.crc32(body)) + body


def unpack_newest(slots: list[bytes]) -> Snapshot:
    bodies = [body for body in map(_whole_body, slots) if body]
    if not bodies:
        raise ValueError("it holds no complete flush")
    body = max(bodies, key=lambda body: _BODY.unpack_from(body)[0])
    number, text_length = _BODY.unpack_from(body)
    offset = _BODY.size + text_length
    header = json.loads(body[_BODY.size : offset])
    newest = {}
    for name, layout in header.get("spare", header["newest"]).items():
        blocks = {}
        for column, length in layout["blocks"].items():
            blocks[column] = body[offset : offset + length]
            offset += length
        if name in TABLES and layout["rows"] > 0:
            newest[name] = _decode_rows(name, blocks, layout["rows"])
    status = from_json(Status, header["status"])
    status.open_calls = [from_json(OpenCall, call) for call in header["status"]["open_calls"]]
    sealed = {name: rows for name, rows in header["sealed"].items() if name in TABLES}
    if not all(isinstance(rows, int) and rows >= 0 for rows in sealed.values()):
        raise ValueError("its counts of rows are not possible")
    if "spare" in header:
        return Snapshot(number, True, sealed, {}, status, newest)
    return Snapshot(number, bool(header["closed"]), sealed, newest, status)


def _whole_body(slot: bytes) -> bytes | None:
    if len(slot) < _FRAME.size + _BODY.size:
        return None
    length, checksum = _FRAME.unpack_from(slot)
    body = slot[_FRAME.size : _FRAME.size + length]
    return body if _BODY.size <= len(body) == length and zlib.crc32(body) == checksum else None


def _decode_rows(table: str, blocks: dict[str, bytes], count: int) -> Columns:
    if TABLES[table].has_intervals and not {"start", "end"} <= blocks.keys():
        raise ValueError(f"its newest rows of {table} have no times")
    rows: Columns = {}
    for column in TABLES[table].columns:
        if column.name in blocks:
            stored = codec.decompress(blocks[column.name], column.dtype, count)
            rows[column.name] = codec.decode(column, stored, rows.get("start"))
    return rows
