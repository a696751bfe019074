"""Routes each process's events to the file of its rank."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hpcprof.record import launchers, options, paths
from hpcprof.record.description import Description, parse_description
from hpcprof.record.launchers import Placement
from hpcprof.record.rank import Rank
from hpcprof.record.sensors.monitor import SensorMonitor
from hpcprof.record.source import Batch, Source
from hpcprof.record.stacks.watch import StackWatch
from hpcprof.store.codec import Columns

if TYPE_CHECKING:
    from hpcprof.clock.sampler import ClockSampler


@dataclass
class _Process:
    description: Description
    placement: Placement  # by its launcher
    rank: Rank
    exit_code: int | None = None


class Recorder:
    """Usually there is one rank, the task's own. Where the task is itself a launcher, its workers have theirs."""

    def __init__(self, collector: Source, task: Description, placement: Placement) -> None:
        self._collector = collector
        self._task, self._placement = task, placement
        self._texts: list[bytes] = []
        self._own: Rank | None = Rank(placement, task, self._texts)
        self._workers: dict[Placement, Rank] = {}  # those that a new process may still join
        self._processes: dict[int, _Process] = {}
        self._sampler: ClockSampler | None = None
        self._sensors = SensorMonitor()
        self._stacks = StackWatch()
        self._takes_stacks = not options.inside_application()  # where our child would be the application's too
        self._now_ns = task.start_ns
        self._pmi_server = 0
        self.ranks = [self._own]  # those that are open
        self._closed: list[Placement] = []

    @property
    def placements(self) -> list[Placement]:
        return [*self._closed, *(rank.placement for rank in self.ranks)]

    def harvest(self, everything: bool = False) -> None:
        self._collect(everything)
        self._start_sampler()

    def _collect(self, everything: bool) -> None:
        self._now_ns, texts, batches = self._collector.harvest(everything)
        self._texts += texts
        for batch in batches:
            if batch.process not in self._processes:
                self._processes[batch.process] = self._admit(batch)
            process = self._processes[batch.process]
            blocks = batch.take_rows()
            for notes in (rows for table, rows in blocks if table == "notes"):
                self._read_notes(process, batch, notes)
            process.rank.add(batch, blocks)
            if batch.end_ns is not None:
                del self._processes[batch.process]
                process.rank.exit_code = process.exit_code if batch.pid == process.rank.first_pid else None
                self._close_if_done(process)

    def flush(self) -> None:
        self.harvest(everything=True)
        self._store_clock_samples()
        self._store_device_samples()
        self._stacks.collect()
        for rank in self.ranks:
            rank.flush(self._now_ns, self._cpu_ns())
        if self._takes_stacks:
            watched = (rank for rank in self.ranks if rank.path and (rank.pids or rank is self._own))
            self._stacks.start_if_due(self._now_ns, ((rank.progress, rank.pids) for rank in watched))

    def close(self, end_ns: int, end_state: str, exit_code: int) -> None:
        if self._sampler:
            self.flush()  # the last exchange takes a moment, in which the launcher may lose patience
            self._sampler.stop()
            self._store_clock_samples()
        self._store_device_samples()
        self._sensors.stop()
        self._stacks.stop()
        self._collect(everything=True)
        if self._own and not self._own.has_events and len(self.placements) > 1:
            self._discard_own()  # torchrun starts an OpenMP runtime, and so has a ring
        for rank in self.ranks:
            if rank is self._own:
                rank.close(self._now_ns if rank.is_running else end_ns, end_state, exit_code, self._cpu_ns())
            else:
                self._close_worker(rank, launcher_succeeded=exit_code == 0)

    def stop_helpers(self) -> None:
        """For a recording that has failed, in a process that goes on."""
        if self._sampler:
            self._sampler.stop()
        self._sensors.stop()
        self._stacks.stop()

    def _admit(self, batch: Batch) -> _Process:
        description = parse_description(batch.description, self._now_ns)
        self._pmi_server = description.pmi_server or self._pmi_server  # a worker's child may have closed PMI_FD
        placement = launchers.place_process(
            description.environment, self._task.environment, self._placement, self._pmi_server
        )
        if placement == self._placement:
            rank = self._own = self._own or self._add_rank(placement, self._task)
        else:
            if self._own and not self._own.has_processes:  # the task is only a launcher
                self._discard_own()
            rank = self._workers[placement] = self._workers.get(placement) or self._add_rank(placement, description)
        if not rank.has_processes:  # a wrapper script may have set the binding
            rank.info.cpus = description.cpus
            rank.info.environment.update(description.environment)
        return _Process(description, placement, rank)

    def _discard_own(self) -> None:
        if self._own:
            self.ranks.remove(self._own)
            self._own.discard()
            self._own = None

    def _close_worker(self, rank: Rank, launcher_succeeded: bool) -> None:
        """Its status goes to its own launcher. We know it if the worker called exit, or the launcher succeeded."""
        code = None if rank.is_running else rank.exit_code
        if code is None and launcher_succeeded:
            code = 0
        if code is None:
            rank.warn(
                "From in front of the launcher, hpcprof cannot see which signal ended a worker: see the launcher's "
                "output, or put hpcprof after it."
            )
        end_ns = self._now_ns if rank.is_running else rank.end_ns
        rank.close(end_ns, "lost" if code is None else "exited", code, self._cpu_ns())

    def _close_if_done(self, process: _Process) -> None:
        """A script may run many MPI jobs, and their files need not wait for its end."""
        rank = process.rank
        if rank is not self._own and rank.info.mpi_size and not rank.is_running:
            self._workers.pop(process.placement, None)
            if process.exit_code is not None and not rank.placement.may_span_nodes:
                rank.close(rank.end_ns, "exited", process.exit_code, self._cpu_ns())
                self.ranks.remove(rank)
                self._closed.append(rank.placement)

    def _add_rank(self, placement: Placement, description: Description) -> Rank:
        self.ranks.append(Rank(placement, description, self._texts))
        return self.ranks[-1]

    def _read_notes(self, process: _Process, batch: Batch, notes: Columns) -> None:
        for numbers in zip(notes["key"], notes["value"], strict=True):
            key, value = (self._texts[number].decode(errors="backslashreplace") for number in numbers)
            words = value.split()
            if key == "mpi.world" and len(words) == 2 and all(word.isdecimal() for word in words):
                self._join_world(process, batch, int(words[0]), int(words[1]))
            elif key == "exit" and value.isdecimal():
                process.exit_code = int(value)
            elif key == "warning":
                process.rank.warn(value)
            elif key == "mpi.joined_late":
                process.rank.info.mpi_joined_late = True
            elif key.startswith("library."):
                process.rank.info.libraries[key.removeprefix("library.")] = value

    def _join_world(self, process: _Process, batch: Batch, rank: int, size: int) -> None:
        placement = launchers.overrule(process.placement, process.description.environment, rank, size)
        before = process.rank
        if placement != before.placement and before.info.mpi_size:  # another process has settled that file's rank
            before.forget(batch)
            process.rank = self._add_rank(placement, process.description)
            process.rank.info.libraries.update(before.info.libraries)
        elif placement != before.placement:
            before.move_to(placement)
        process.rank.info.mpi_size = size

    def _start_sampler(self) -> None:
        spread = [rank.placement for rank in self.ranks if rank.path and rank.placement.may_span_nodes]
        if spread and not self._sampler and options.CLOCK.value() == "samples":
            from hpcprof.clock.sampler import ClockSampler  # a job on one node need not load sockets and OpenSSL

            interface = options.CLOCK_INTERFACE.value() or None
            self._sampler = ClockSampler(paths.launch_directory(spread[0]), spread[0].run, interface)
            self._sampler.start()

    def _store_clock_samples(self) -> None:
        if self._sampler and (rank := next((rank for rank in reversed(self.ranks) if rank.path), None)):
            rank.add_clock_samples(self._sampler.take())
            for sentence in self._sampler.take_warnings():
                rank.warn(sentence)

    def _store_device_samples(self) -> None:
        samples = self._sensors.poll({bus_id: maker for rank in self.ranks for bus_id, maker in rank.gpus.items()})
        for rank in self.ranks:
            rank.add_device_samples(samples, self._sensors.failures)

    def _own_cpu_ns(self) -> int:
        return time.process_time_ns()

    def _cpu_ns(self) -> int:
        return (self._own_cpu_ns() + self._sensors.cpu_ns + self._stacks.cpu_ns) // max(1, len(self.placements))
