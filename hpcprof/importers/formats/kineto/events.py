"""What Kineto writes, as far as it is used, and events of one kind as columns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec import Raw, Struct, field

from hpcprof._collector import thousandths
from hpcprof.importers.json_stream.document import decoder_for
from hpcprof.importers.source import Source
from hpcprof.store.codec import Array

T = TypeVar("T")

Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]
Signed = Annotated[int, msgspec.Meta(gt=-(1 << 62), lt=1 << 62)]
Rank = Annotated[int, msgspec.Meta(ge=-1, lt=1 << 24)]
_Extent = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]
_Shape = tuple[_Extent, _Extent, _Extent]


class Event(Struct, gc=False):
    """A `Raw` keeps its whole slice of the file alive, so no event is kept for long."""

    ph: str = ""
    cat: str | None = ""
    name: str = ""
    pid: int | float | str | None = 0
    tid: int | float | str | None = 0
    ts: Raw = Raw(b"null")
    dur: Raw = Raw(b"0")
    args: Raw = Raw(b"{}")


class CallArgs(Struct, gc=False):
    correlation: Signed = 0
    size: Count = 0  # of a copy or a fill, on ROCm


class DeviceArgs(Struct, gc=False):
    correlation: Signed = 0
    device: Signed | None = None
    stream: int | None = None
    grid: _Shape = (0, 0, 0)
    block: _Shape = (0, 0, 0)
    bytes: Count | None = None
    graph: _Extent = field(name="graph id", default=0)


class MemoryArgs(Struct, gc=False):
    device_type: Signed = field(name="Device Type", default=0)  # 0: the host
    device: Signed = field(name="Device Id", default=-1)
    address: int = field(name="Addr", default=0)
    bytes: Signed = field(name="Bytes", default=0)  # below 0 for a free
    total: Signed | None = field(name="Total Allocated", default=None)


class OperationArgs(Struct):
    """Of a collective's kernel, its `record_param_comms`, or its `nccl:` range. Each version has more of them."""

    name: str = field(name="(not in the trace)", default="")  # the event's
    external: int = field(name="External id", default=0)
    operation: str = field(name="Collective name", default="")
    dtype: str = ""
    elements_in: Count = field(name="In msg nelems", default=0)
    elements_out: Count = field(name="Out msg nelems", default=0)
    group: str | int | None = field(name="Process Group Name", default=None)
    size: Rank = field(name="Group size", default=0)
    members: str | list[int] | None = field(name="Process Group Ranks", default=None)
    first_member: int = field(name="Global rank start", default=-1)
    stride: int = field(name="Global rank stride", default=-1)
    rank: Rank = field(name="Rank", default=-1)  # in the group: the root or the peer if there is one, else its own
    seq: Signed = field(name="Seq", default=-1)
    inputs: tuple[Any, ...] = field(name="Concrete Inputs", default=())
    input_types: tuple[Any, ...] = field(name="Input type", default=())
    input_shapes: tuple[Any, ...] = field(name="Input Dims", default=())


class Group(Struct):
    pg_name: str | int = ""
    ranks: list[int] | str | None = None


class Distributed(Struct):
    rank: Rank = -1
    world_size: Rank = 0
    pg_config: list[Group] | dict[str, Any] | None = None
    nccl_version: str = ""


class Device(Struct):
    id: int = -1
    name: str = ""


def nanoseconds(times: Iterable[Raw]) -> Array:
    """Far below zero for what is not a time."""
    return thousandths(b"\0".join(times))


def decode_args(source: Source, events: list[Event], kind: type[T]) -> list[T]:
    try:
        found: list[T] = decoder_for(list[kind]).decode(b"[%b]" % b",".join([e.args for e in events]))  # type: ignore[valid-type]
    except (msgspec.DecodeError, UnicodeDecodeError):
        found = [_decode_one(source, event, kind) for event in events]
    return found


def _decode_one(source: Source, event: Event, kind: type[T]) -> T:
    """What was repaired to null, or left empty, counts as not given."""
    try:
        args = msgspec.json.decode(bytes(event.args).decode(errors="replace"), type=dict[str, Any] | None) or {}
        return msgspec.convert(
            {key: value for key, value in args.items() if value not in (None, "")}, kind, strict=False
        )
    except msgspec.DecodeError as error:
        place = f"the args of {event.name[:60]!r} at ts {bytes(event.ts)[:30].decode(errors='replace')}"
        raise source.error(place, str(error).replace("`", "").replace("- at $.", "for ")) from None


@dataclass
class Timed:
    events: list[Event]
    start: Array
    end: Array

    def where(self, chosen: Array) -> "Timed":
        return Timed(list(compress(self.events, chosen.tolist())), self.start[chosen], self.end[chosen])


class Lookup(dict[Any, int]):
    """Applies a function to many values, once for each that differs."""

    def __init__(self, function: Callable[[Any], int]) -> None:
        self._function = function

    def __missing__(self, key: Any) -> int:
        self[key] = value = self._function(key)
        return value

    def of(self, keys: list[Any]) -> Array:
        return np.fromiter(map(self.__getitem__, keys), np.int64, len(keys))
