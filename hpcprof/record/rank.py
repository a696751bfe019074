"""One rank being recorded: its file, and the state of the processes that feed it."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcprof.clock import node
from hpcprof.clock.sampler import Sample
from hpcprof.record import kernel_names, options, paths, selection
from hpcprof.record.description import Description
from hpcprof.record.launchers import Placement
from hpcprof.record.sensors.monitor import DeviceSample, maker_of
from hpcprof.record.source import Batch, Blocks
from hpcprof.store.codec import Array, Columns
from hpcprof.store.info import OpenCall, RankInfo, Status
from hpcprof.store.schema import TABLES
from hpcprof.store.writer import RankWriter, Rows

_MAX_OPEN_CALLS = 64
_MAX_WARNINGS = 32


class _Numbers:
    """The number in a file of each of the collector's texts, found at its first use."""

    _UNSEEN = 0xFFFFFFFF

    def __init__(self, texts: list[bytes], intern: Callable[[bytes], int]) -> None:
        self._texts, self._intern = texts, intern
        self._numbers = np.empty(0, np.uint32)

    def of(self, column: Array) -> Array:
        if missing := len(self._texts) - len(self._numbers):
            self._numbers = np.concatenate([self._numbers, np.full(missing, self._UNSEEN, np.uint32)])
        numbers = self._numbers.take(column)
        if numbers.max() < self._UNSEEN:
            return numbers
        for text in np.unique(column[numbers == self._UNSEEN]).tolist():
            self._numbers[text] = self._intern(self._texts[text])
        return self._numbers.take(column)


class _NoFile:
    """In place of the writer, for a rank that --ranks leaves out."""

    descriptor = None

    def intern(self, text: str | bytes) -> int:
        return 0

    def append(self, table: str, rows: Rows) -> None: ...
    def flush(self, status: Status, unfinished: Mapping[str, Rows]) -> None: ...
    def close(self, status: Status) -> None: ...


def _kernel_name(symbol: bytes) -> str | bytes:
    return kernel_names.readable(symbol.decode()) if symbol.isascii() else symbol


class Rank:
    """`texts` is the collector's list, which grows."""

    def __init__(self, placement: Placement, description: Description, texts: list[bytes]) -> None:
        node_ns, wall_ns = node.wall_pair()
        self.info = RankInfo(
            rank=placement.rank,
            run=placement.run,
            host=os.uname().nodename,
            clock=node.clock_id(),
            start_ns=description.start_ns,
            start_wall_ns=wall_ns - (node_ns - description.start_ns),
            size=placement.size,
            launcher=placement.launcher,
            command=description.command,
            environment=dict(description.environment),
            cpus=description.cpus,
            selected_ranks=options.RANKS.value(),
        )
        self.placement = placement
        self.has_processes = False
        self.end_ns = 0  # of the last process that has ended
        self.gpus: dict[str, str] = {}  # the maker of each bus id that its processes have reported
        self._lacks_samples = False
        self._texts = texts
        self._deadlines = selection.Deadlines(description.start_ns)
        self._live: dict[int, Batch] = {}  # each running process's latest
        self._ended = Status(time_ns=0)  # what the others left
        self._open()

    def _open(self) -> None:
        self.path: Path | None = None
        self._writer: RankWriter | _NoFile = _NoFile()
        if selection.is_selected(self.placement):
            self.path, self._writer = paths.claim(self.placement, lambda path: RankWriter(path, self.info))
            self.info = self._writer.info
        self._plain = _Numbers(self._texts, self._writer.intern)
        self._kernels = _Numbers(self._texts, lambda symbol: self._writer.intern(_kernel_name(symbol)))

    @property
    def is_running(self) -> bool:
        return bool(self._live)

    @property
    def dropped(self) -> int:
        """By the processes that have ended."""
        return self._ended.dropped

    @property
    def descriptor(self) -> int | None:
        """That of the file, while it is open."""
        return self._writer.descriptor

    def add(self, batch: Batch, blocks: Blocks) -> None:
        self.has_processes = True
        for table, rows in blocks if self.path else ():
            self._writer.append(table, self._translate(table, rows, batch.pid))
            if table == "devices":
                self._note_gpus(rows)
        if batch.damaged:
            self.warn(f"Some events are missing: process {batch.pid} overwrote its ring, or could not share it.")
        self._live[batch.process] = batch
        if batch.end_ns is not None:
            self.end_ns = max(self.end_ns, batch.end_ns)
            self._retire(batch)

    def forget(self, batch: Batch) -> None:
        """For a process that turns out to be another rank."""
        self._live.pop(batch.process, None)

    def add_clock_samples(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            self._writer.append("clock_samples", {**sample._asdict(), "parent": self._writer.intern(sample.parent)})

    def add_device_samples(self, samples: Iterable[DeviceSample], failures: Mapping[str, str]) -> None:
        """Keeps what is about this rank's own GPUs."""
        for sample in samples:
            if sample.bus_id in self.gpus:
                row = {**sample._asdict(), "bus_id": self._writer.intern(sample.bus_id)}
                self._writer.append("device_samples", row)
        for bus_id in self.gpus:
            if bus_id in failures and not self._lacks_samples:
                self._lacks_samples = True
                self.warn(f"Some readings of GPU sensors are missing: {failures[bus_id]}.")

    def warn(self, sentence: str) -> None:
        if sentence not in self.info.warnings and len(self.info.warnings) < _MAX_WARNINGS:
            self.info.warnings.append(sentence)

    def move_to(self, placement: Placement) -> None:
        before, self.placement = self.placement, placement
        self.info.rank, self.info.run, self.info.size = placement.rank, placement.run, placement.size
        self.info.launcher = placement.launcher
        if not self.path or not selection.is_selected(placement):
            self._remove_file(before)
            self._open()
            self.warn("What came before MPI_Init is missing: --ranks left out the rank that its launcher gave it.")
        elif (before.run, before.rank) != (placement.run, placement.rank):
            self.path = paths.move(self.path, placement)
            if before.size == 1:
                paths.remove_if_empty(before)

    def flush(self, now_ns: int, recorder_cpu_ns: int) -> None:
        status = replace(self._ended, time_ns=now_ns, recorder_cpu_ns=recorder_cpu_ns)
        status.open_calls = [*status.open_calls]
        parts: dict[str, list[Columns]] = {}
        if lasting := self._pass_deadlines(now_ns):
            parts["pauses"] = lasting
        for batch in self._live.values():
            for table, rows in self._account(batch, status):
                parts.setdefault(table, []).append(rows)
        unfinished = {
            table: {name: np.concatenate([rows[name] for rows in pieces]) for name in pieces[0]}
            for table, pieces in parts.items()
        }
        self._writer.flush(status, unfinished)

    def close(self, end_ns: int, end_state: str, exit_code: int | None, recorder_cpu_ns: int) -> None:
        for batch in list(self._live.values()):
            self.warn(f"Process {batch.pid} outlived the program that was started; its later events are not recorded.")
            self._retire(batch)
        self.info.end_state, self.info.exit_code = end_state, exit_code
        self._ended.time_ns, self._ended.recorder_cpu_ns = max(end_ns, self.end_ns), recorder_cpu_ns
        for rows in self._pass_deadlines(self._ended.time_ns):
            self._writer.append("pauses", rows)
        self._writer.close(self._ended)

    def discard(self) -> None:
        self._remove_file(self.placement)

    def _remove_file(self, placement: Placement) -> None:
        self._writer.close(self._ended)
        if self.path:
            self.path.unlink()
            if placement.size == 1:
                paths.remove_if_empty(placement)

    def _pass_deadlines(self, now_ns: int) -> list[Columns]:
        """Returns the pause that lasts, if there is one."""
        ended, lasting = self._deadlines.advance(now_ns, self._writer.intern)
        for rows in ended:
            self._writer.append("pauses", rows)
        return lasting

    def _note_gpus(self, devices: Columns) -> None:
        for numbers in zip(devices["bus_id"], devices["api"], strict=True):
            bus_id, api = (self._texts[number].decode(errors="backslashreplace") for number in numbers)
            if bus_id and (maker := maker_of(bus_id, api)):
                self.gpus[bus_id] = maker

    def _retire(self, batch: Batch) -> None:
        del self._live[batch.process]
        for table, rows in self._account(batch, self._ended):
            self._writer.append(table, rows)

    def _account(self, batch: Batch, status: Status) -> Blocks:
        """Adds a process's losses and open calls to `status`, and returns those calls as rows for the file."""
        status.dropped += batch.dropped
        status.stalled_ns += batch.stalled_ns
        status.unmatched_pops += batch.unmatched_pops
        blocks = batch.take_open_rows()
        for table, rows in (block for block in blocks if block[0] != "pauses"):
            for row in np.argsort(rows["start"])[-_MAX_OPEN_CALLS:]:
                name = self._texts[rows["name"][row]].decode(errors="backslashreplace")
                status.open_calls.append(OpenCall(table, name, int(rows["start"][row])))
        # Hundreds of threads at a barrier must not crowd out the call that they are waiting for.
        kept = sorted(status.open_calls, key=lambda call: (call.category != "openmp", call.start_ns))[-_MAX_OPEN_CALLS:]
        status.open_calls = sorted(kept, key=lambda call: call.start_ns)
        return [(table, self._translate(table, rows, batch.pid)) for table, rows in blocks]

    def _translate(self, table: str, rows: Columns, pid: int) -> Columns:
        numbers = self._kernels if table == "kernel_dispatch" else self._plain
        texts = {column.name: numbers.of(rows[column.name]) for column in TABLES[table].columns if column.text}
        return {**rows, **texts, "pid": np.full(len(next(iter(rows.values()))), pid, np.int32)}
