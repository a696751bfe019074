"""Perfetto's own protobuf format."""

import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as protos

from hpcprof.exporters import FORMATS
from hpcprof.exporters.flows import Flows
from hpcprof.exporters.selection import Selection
from hpcprof.exporters.source import Event, Source, Window
from hpcprof.exporters.tracks import Edge, Place, Titles, edges
from hpcprof.store.schema import MemoryAction

_FIRST_PID = 1_000_000  # real ones repeat from node to node, and 0 is the kernel's
_BATCH_PACKETS = 4096
_KINDS = ("thread", "ranges", "stream", "pauses", "memory")  # from top to bottom
_EVENT = protos.TrackEvent


def write(selection: Selection, path: Path) -> list[str]:
    uuids = itertools.count(2)
    with path.open("wb") as file:
        file.write(FORMATS["perfetto"].signature)
        for source in selection.sources():
            _Process(source, file, uuids).write()
    return ["Open it at https://ui.perfetto.dev."]


class _Process:
    """One rank, as a sequence of packets with its own table of names."""

    def __init__(self, source: Source, file: BinaryIO, uuids: Iterator[int]) -> None:
        self._source = source
        self._file = file
        self._uuids = uuids
        self._uuid = next(uuids)
        self._batch = protos.Trace()
        self._interned: dict[tuple[str, str], int] = {}
        self._titles = Titles(source)
        self._tracks: dict[tuple[Place, int], int] = {}
        self._flows = Flows(source)

    def write(self) -> None:
        source, packet = self._source, self._packet()
        packet.sequence_flags = packet.SEQ_INCREMENTAL_STATE_CLEARED
        track = packet.track_descriptor
        track.uuid, track.child_ordering = self._uuid, track.EXPLICIT
        track.process.pid = _FIRST_PID + source.rank
        track.process.process_name = f"rank {source.rank}" + (f" on {source.host}" if source.host else "")
        for edge in edges(source.events()):
            self._slice(edge)
        self._memory()
        self._file.write(self._batch.SerializeToString())

    def _packet(self) -> Any:
        if len(self._batch.packet) == _BATCH_PACKETS:
            self._file.write(self._batch.SerializeToString())
            self._batch = protos.Trace()
        return self._batch.packet.add(
            trusted_packet_sequence_id=self._source.rank + 2,  # 1 is the tracing service's
            sequence_flags=protos.TracePacket.SEQ_NEEDS_INCREMENTAL_STATE,
        )

    def _new_track(self, title: str, kind: str) -> Any:
        track = self._packet().track_descriptor
        track.uuid, track.parent_uuid, track.name = next(self._uuids), self._uuid, title
        track.sibling_order_rank = _KINDS.index(kind)
        return track

    def _intern(self, packet: Any, kind: str, text: str) -> int:
        if (number := self._interned.get((kind, text))) is None:
            number = self._interned[kind, text] = len(self._interned) + 1
            getattr(packet.interned_data, kind).add(iid=number, name=text)
        return number

    def _event(self, track: int, time: int, kind: Any, name: str = "", category: str = "") -> Any:
        packet = self._packet()
        packet.timestamp, event = time, packet.track_event
        event.type, event.track_uuid = kind, track
        if name:
            event.name_iid = self._intern(packet, "event_names", name)
            event.category_iids.append(self._intern(packet, "event_categories", category))
        return packet

    def _slice(self, edge: Edge) -> None:
        if (key := (edge.place, edge.lane)) not in self._tracks:  # Perfetto draws tracks of one name as one
            self._tracks[key] = self._new_track(self._titles.of(edge.place), edge.place.kind).uuid
        at = self._tracks[key], edge.time
        if not edge.begins:
            # Perfetto points an arrow at the slice that began later, and a receive often begins first.
            if arrivals := self._flows.received(edge.event):
                packet = self._event(*at, _EVENT.TYPE_INSTANT, "received", "arrival")
                packet.track_event.terminating_flow_ids.extend(arrivals)
            packet = self._event(*at, _EVENT.TYPE_SLICE_END)
            packet.track_event.terminating_flow_ids.extend(self._flows.launched(edge.event))
            return
        packet = self._event(*at, _EVENT.TYPE_SLICE_BEGIN, edge.event.name, edge.event.table)
        event = packet.track_event
        event.flow_ids.extend(self._flows.leaving(edge.event))
        for name, value in self._source.details(edge.event):
            if name != "site":
                note = event.debug_annotations.add(name_iid=self._intern(packet, "debug_annotation_names", name))
                setattr(note, _field_for(value), value)

    def _memory(self) -> None:
        """What is held depends on all that came before the window."""
        window, held = self._source.window, Counter[tuple[int, int, int]]()
        tracks: dict[tuple[int, int, int], int] = {}

        def sample(pool: tuple[int, int, int], time: int) -> None:
            if pool not in tracks:
                track = self._new_track(self._pool_title(*pool), "memory")
                track.counter.unit = track.counter.UNIT_SIZE_BYTES
                tracks[pool] = track.uuid
            self._event(tracks[pool], time, _EVENT.TYPE_COUNTER).track_event.counter_value = held[pool]

        def count(row: Event) -> tuple[int, int, int]:
            pool = row.pid, row.device, row.space
            held[pool] += row.bytes if row.action == MemoryAction.ALLOCATE else -row.bytes
            return pool

        rows, first = self._source.rows("memory_allocation", Window(None, window.end)), []
        for row in rows:
            if row.start >= (window.start or 0):
                first.append(row)
                break
            count(row)
        for pool in held:
            sample(pool, window.start or 0)
        for row in itertools.chain(first, rows):
            sample(count(row), row.start)

    def _pool_title(self, pid: int, device: int, space: int) -> str:
        title = "memory on no one device" if device < 0 else f"memory on device {device}"
        return self._titles.in_process(f"Kokkos memory in {self._source.texts[space]}" if space else title, pid)


def _field_for(value: Any) -> str:
    if isinstance(value, int):
        return "uint_value" if value >= 2**63 else "int_value"
    return "string_value" if isinstance(value, str) else "double_value"
