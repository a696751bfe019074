"""The archive and its locations: a thread or a stream each, of which one rank's are open at a time."""

from pathlib import Path
from typing import Any

import _otf2

from hpcprof.exporters.otf2.definitions import Definitions, Location
from hpcprof.exporters.otf2.library import Library
from hpcprof.exporters.otf2.mpi import MpiRecords
from hpcprof.exporters.selection import Selection
from hpcprof.exporters.source import Source
from hpcprof.exporters.tracks import Edge, Place, Titles, edges, place_of

_MOST_LANES = 64  # each is two files, and a chunk of memory


def write_archive(selection: Selection, path: Path) -> None:
    library = Library(path)
    archive, definitions = library.archive, Definitions()
    _otf2.Archive_OpenEvtFiles(archive)
    _otf2.Archive_OpenDefFiles(archive)
    processes = {file.info.rank: number for number, file in enumerate(selection.files)}
    for source in selection.sources():
        definitions.processes.append((source.rank, source.host))
        _Process(library, definitions, source, processes).write()
    _otf2.Archive_CloseEvtFiles(archive)
    _otf2.Archive_CloseDefFiles(archive)
    definitions.write(_otf2.Archive_GetGlobalDefWriter(archive), selection.wall_zero_ns)
    library.close()


class _Process:
    def __init__(self, library: Library, definitions: Definitions, source: Source, processes: dict[int, int]) -> None:
        self._library = library
        self._archive = library.archive
        self._definitions = definitions
        self._source = source
        self._number = processes[source.rank]
        self._mpi = MpiRecords(definitions, source, processes)
        self._titles = Titles(source)
        self._writers: dict[tuple[Place, int], tuple[int, Any]] = {}

    def write(self) -> None:
        source, definitions = self._source, self._definitions
        # Messages are addressed to a rank's main location.
        if call := next(source.rows("mpi_api", source.window), None):
            self._writer(place_of(call), 0)
        left_out = 0
        for edge in edges(source.events()):
            if edge.lane >= _MOST_LANES:
                left_out += edge.begins
                source.counts[edge.event.table] -= edge.begins
                continue
            self._edge(edge)
            self._library.check()
            definitions.first_ns = edge.time if definitions.first_ns is None else min(definitions.first_ns, edge.time)
            definitions.last_ns = max(definitions.last_ns, edge.time)
        if left_out:
            source.omissions.append(
                f"some events were left out, since more than {_MOST_LANES} overlapped on one thread or stream; "
                "the other formats hold them all"
            )
        if not self._writers:
            self._writer(Place("thread", 0, 0), 0)
        for location, writer in self._writers.values():
            definitions.locations[location].events = _otf2.EvtWriter_GetNumberOfEvents(writer)
            _otf2.Archive_CloseEvtWriter(self._archive, writer)
            self._library.check()
            _otf2.Archive_CloseDefWriter(self._archive, _otf2.Archive_GetDefWriter(self._archive, location))

    def _writer(self, place: Place, lane: int) -> Any:
        if (place, lane) not in self._writers:
            location = len(self._writers) << 32 | self._number
            title = self._titles.of(place) + (f" ({lane + 1})" if lane else "")
            self._definitions.locations[location] = Location(title, self._number, place.kind == "stream")
            self._writers[place, lane] = location, _otf2.Archive_GetEvtWriter(self._archive, location)
        return self._writers[place, lane][1]

    def _edge(self, edge: Edge) -> None:
        event, writer = edge.event, self._writer(edge.place, edge.lane)
        region = self._definitions.region(event.table, event.name)
        if edge.begins:
            _otf2.EvtWriter_Enter(writer, None, edge.time, region)
        if event.table == "mpi_api":
            (self._mpi.begin if edge.begins else self._mpi.end)(writer, event)
        if not edge.begins:
            _otf2.EvtWriter_Leave(writer, None, edge.time, region)
