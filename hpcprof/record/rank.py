"""One rank being recorded: its file, and the state of the processes that feed it."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcprof.clock import node
from hpcprof.record import options, paths, selection
from hpcprof.record.bounded_file import BoundedFile
from hpcprof.record.description import Description
from hpcprof.record.launchers import Placement
from hpcprof.record.node_gpus import node_gpus
from hpcprof.record.sensors.monitor import DeviceSample, maker_of
from hpcprof.record.source import Batch
from hpcprof.record.stacks.watch import Progress
from hpcprof.store.codec import Blocks, Columns, row_count
from hpcprof.store.info import OpenCall, RankInfo, Status
from hpcprof.store.schema import TABLES
from hpcprof.store.writer import RankWriter

if TYPE_CHECKING:
    from hpcprof.clock.sampler import Sample

_MAX_OPEN_CALLS = 64
_MAX_WARNINGS = 32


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
            node_gpus=node_gpus(),
            in_process=options.inside_application(),
            selected_ranks=options.RANKS.value(),
            clock_option=options.CLOCK.value(),
            level=options.level_in_force(),
            trace_option=options.TRACE.value(),
        )
        self.placement = placement
        self.has_processes = False
        self.has_events = False
        self.first_pid = 0
        self.exit_code: int | None = None  # of its first process, where that called exit and was the last to end
        self.end_ns = 0  # of the last process that has ended
        self.gpus: dict[str, str] = {}  # the maker of each bus id that its processes have reported
        self.progress = Progress(description.start_ns, options.time_in_ns(options.STACKS_AFTER.value()))
        self._may_have_progressed = False  # in events that were lost since the last flush
        self._lacks_samples = False
        self._texts = texts
        self._deadlines = selection.Deadlines(description.start_ns)
        self._channels = selection.NamedChannels(texts)
        self._spoken: set[int] = set()  # the running processes that have recorded an event, or ended a pause
        self._any_has_spoken = False
        self._live: dict[int, Batch] = {}  # each running process's latest
        self._ended = Status(time_ns=0)  # what the others left
        self._open()

    def _open(self) -> None:
        """A rank that --ranks leaves out has no file."""
        self.path: Path | None = None
        self._file: BoundedFile | None = None
        if selection.is_selected(self.placement):
            self.path, writer = paths.claim(self.placement, lambda path: RankWriter(path, self.info))
            self.info = writer.info
            self._file = BoundedFile(writer, self._texts, self.warn)

    @property
    def is_running(self) -> bool:
        return bool(self._live)

    @property
    def pids(self) -> list[int]:
        """Of its running processes, but for those of a pid namespace that the recorder cannot see into."""
        return [batch.pid for batch in self._live.values() if batch.pid > 0]

    @property
    def dropped(self) -> int:
        """By the processes that have ended."""
        return self._ended.dropped

    @property
    def descriptor(self) -> int | None:
        """That of the file, while it is open."""
        return self._file.writer.descriptor if self._file else None

    def add(self, batch: Batch, blocks: Blocks) -> None:
        self.has_processes = True
        self.has_events |= bool(batch.dropped) or any(TABLES[table].has_intervals for table, _ in blocks)
        if any(TABLES[table].has_intervals and table != "memory_allocation" for table, _ in blocks):
            self._any_has_spoken = True
            self._spoken.add(batch.process)
        self._channels.note(blocks)
        self.first_pid = self.first_pid or batch.pid
        if self._file:
            next_tables = [table for table, _ in blocks[1:]]
            for (table, rows), next_table in zip_longest(_with_pid(blocks, batch.pid), next_tables):
                self.progress.note_rows(table, rows)
                self._file.add(table, rows, more=next_table == table)
                if table == "devices":
                    self._note_gpus(rows)
        if batch.damaged:
            self.warn("Some events are missing: a process overwrote its ring, or could not share it.")
        if batch.process in self._live and batch.dropped > self._live[batch.process].dropped:
            self._may_have_progressed = True
        self._live[batch.process] = batch
        if batch.end_ns is not None:
            self.end_ns = max(self.end_ns, batch.end_ns)
            self._retire(batch)

    def forget(self, batch: Batch) -> None:
        """For a process that turns out to be another rank."""
        self._live.pop(batch.process, None)

    def add_clock_samples(self, samples: Iterable["Sample"]) -> None:
        for sample in samples:
            self._add_sample("clock_samples", sample._asdict(), "parent")

    def add_device_samples(self, samples: Iterable[DeviceSample], failures: Mapping[str, str]) -> None:
        """Keeps what is about this rank's own GPUs."""
        for sample in samples:
            if sample.bus_id in self.gpus:
                self._add_sample("device_samples", sample._asdict(), "bus_id")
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
        inside = [(batch, block) for batch in self._live.values() for block in self._account(batch, status)]
        unfinished = [block for batch, block in inside if self._concerns_rank(batch, block[0])]
        if self._file:
            lasting = self._pass_deadlines(self._file, now_ns)
            paused = {batch.pid for batch, (table, rows) in inside if table == "pauses" and row_count(rows)}
            if lasting or self._may_have_progressed or (paused and paused >= set(self.pids)):
                self.progress.note(now_ns)  # silence says nothing of a rank whose events we do not get
            self._may_have_progressed = False
            self.progress.note_open_calls(status.open_calls)
            status.progress_ns, status.stacks = self.progress.time_ns, self.progress.stacks
            self._file.flush(status, unfinished, lasting)

    def close(self, end_ns: int, end_state: str, exit_code: int | None, recorder_cpu_ns: int) -> None:
        for batch in list(self._live.values()):
            self.warn(f"Process {batch.pid} outlived the program that was started; its later events are not recorded.")
            self._retire(batch)
        if complaint := self._channels.complaint():
            self.warn(complaint)
        self.info.end_state, self.info.exit_code = end_state, exit_code
        self._ended.time_ns, self._ended.recorder_cpu_ns = max(end_ns, self.end_ns), recorder_cpu_ns
        self.progress.note_open_calls(self._ended.open_calls)
        self._ended.progress_ns, self._ended.stacks = self.progress.time_ns, self.progress.stacks
        if self._file:
            for block in self._pass_deadlines(self._file, self._ended.time_ns):
                self._file.add_own(*block)
            self._file.close(self._ended)

    def discard(self) -> None:
        self._remove_file(self.placement)

    def _remove_file(self, placement: Placement) -> None:
        if self._file and self.path:
            self._file.writer.close(self._ended)
            self.path.unlink()
            if placement.size == 1:
                paths.remove_if_empty(placement)

    def _pass_deadlines(self, file: BoundedFile, now_ns: int) -> Blocks:
        """Returns the pause that lasts, if there is one."""
        ended, lasting = self._deadlines.advance(now_ns, file.writer.intern)
        for rows in ended:
            file.add_own("pauses", rows)
        return [("pauses", rows) for rows in lasting]

    def _add_sample(self, table: str, row: dict[str, Any], text: str) -> None:
        if self._file:
            self._file.writer.append(table, {**row, text: self._file.writer.intern(row[text])})

    def _note_gpus(self, devices: Columns) -> None:
        for numbers in zip(devices["bus_id"], devices["api"], strict=True):
            bus_id, api = (self._texts[number].decode(errors="backslashreplace") for number in numbers)
            if bus_id and (maker := maker_of(bus_id, api)):
                self.gpus[bus_id] = maker

    def _retire(self, batch: Batch) -> None:
        del self._live[batch.process]
        for table, rows in self._account(batch, self._ended):
            if self._file and self._concerns_rank(batch, table):
                self._file.add_unfinished(table, rows)
        self._spoken.discard(batch.process)

    def _concerns_rank(self, batch: Batch, table: str) -> bool:
        """A worker that is paused all its life says nothing of the time in which other processes record."""
        return table != "pauses" or batch.process in self._spoken or not self._any_has_spoken

    def _account(self, batch: Batch, status: Status) -> Blocks:
        """Adds a process's losses and open calls to `status`, and returns those calls as rows for the file."""
        status.dropped += batch.dropped
        status.stalled_ns += batch.stalled_ns
        status.unmatched_pops += batch.unmatched_pops
        blocks = batch.take_open_rows()
        self._channels.note(blocks)
        for table, rows in (block for block in blocks if block[0] != "pauses"):
            for row in np.argsort(rows["start"])[-_MAX_OPEN_CALLS:]:
                name = self._texts[rows["name"][row]].decode(errors="backslashreplace")
                status.open_calls.append(OpenCall(table, name, int(rows["start"][row])))
        # Hundreds of threads at a barrier must not crowd out the call that they are waiting for.
        kept = sorted(status.open_calls, key=lambda call: (call.category != "openmp", call.start_ns))[-_MAX_OPEN_CALLS:]
        status.open_calls = sorted(kept, key=lambda call: call.start_ns)
        return _with_pid(blocks, batch.pid)


def _with_pid(blocks: Blocks, pid: int) -> Blocks:
    return [(table, {**rows, "pid": np.full(row_count(rows), pid, np.int32)}) for table, rows in blocks]
