"""Counts events on their way from the collector, so that those which never reach a file are known."""

from collections import Counter
from collections.abc import Callable, Sequence

from hpcprof.record.description import Description, parse_description
from hpcprof.record.launchers import Placement
from hpcprof.record.source import Batch, Source
from hpcprof.store.codec import Blocks, row_count
from hpcprof.store.schema import CATEGORIES

_NO_RING = b"no_ring="  # in the description of a process that could not make one, with the reason


class _Counted:
    """A batch whose rows have been seen."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.rows = batch.take_rows()
        self.process, self.pid, self.description = batch.process, batch.pid, batch.description
        self.dropped, self.stalled_ns, self.unmatched_pops = batch.dropped, batch.stalled_ns, batch.unmatched_pops
        self.damaged, self.end_ns = batch.damaged, batch.end_ns

    def take_rows(self) -> Blocks:
        rows, self.rows = self.rows, []
        return rows

    def take_open_rows(self) -> Blocks:
        return self._batch.take_open_rows()


class Tally:
    """A Source. It also keeps what the probes want said on standard error."""

    def __init__(self, source: Source, place: Callable[[Description], Placement]) -> None:
        self._source, self._place = source, place
        self._texts: list[bytes] = []
        self._live: dict[int, tuple[Placement, int]] = {}  # by process: its launcher's rank, and what it has dropped
        self.unsaved: Counter[Placement] = Counter()  # events since it was last cleared, dropped ones included
        self.dropped = 0
        self.aloud: list[str] = []
        self.no_ring = ""  # why a process has none

    def harvest(self, everything: bool) -> tuple[int, list[bytes], Sequence[Batch]]:
        time_ns, texts, batches = self._source.harvest(everything)
        self._texts += texts
        return time_ns, texts, [self._count(_Counted(batch)) for batch in batches]

    def _count(self, batch: _Counted) -> _Counted:
        placement, dropped = self._live.pop(batch.process) if batch.process in self._live else (self._admit(batch), 0)
        if batch.end_ns is None:
            self._live[batch.process] = placement, batch.dropped
        newly_dropped = max(0, batch.dropped - dropped)
        self.dropped += newly_dropped
        self.unsaved[placement] += newly_dropped
        for table, rows in batch.rows:
            if table in CATEGORIES:
                self.unsaved[placement] += row_count(rows)
            elif table == "notes":
                notes = zip(rows["key"], rows["value"], strict=True)
                self.aloud += (_decoded(self._texts[value]) for key, value in notes if self._texts[key] == b"aloud")
        return batch

    def _admit(self, batch: Batch) -> Placement:
        for entry in batch.description.split(b"\0"):
            if entry.startswith(_NO_RING):
                self.no_ring = _decoded(entry.removeprefix(_NO_RING))
        return self._place(parse_description(batch.description, 0))


def _decoded(text: bytes) -> str:
    return text.decode(errors="backslashreplace")
