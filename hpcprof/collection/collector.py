"""The public class, and the rule that a process has one collection at a time."""

import atexit
import math
import os
import re
import threading
import warnings
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType

import numpy as np

from hpcprof import regions
from hpcprof.collection import late, probes
from hpcprof.collection.recording import Recording, keep_for_ever, reported_environment
from hpcprof.errors import CollectorWarning, HpcprofError, RankFileError
from hpcprof.record import launchers, options
from hpcprof.record.salvage import cause_of
from hpcprof.store.reader import RankReader

_LONGEST_TIMEOUT_SECONDS = 86400


class _Process:
    """A forked child gets a new one."""

    def __init__(self, forked: bool = False) -> None:
        self.forked = forked
        self.lock = threading.RLock()
        self.probes: probes.Probes | None = None
        self.active: Collector | None = None
        self.recording: Recording | None = None
        self.held: dict[int, Recording] = {}  # by the thread that is forking
        self.collections: Counter[Path] = Counter()
        self.attached: set[str] = set()  # the runtimes that started during a collection


_process = _Process()


class Collector:
    """Records this process between start() and stop(), or as a context manager, into a rank file under `directory`.

    The options are those of `hpcprof run`, and like them default to their HPCPROF_* variables. `timeout` is how many
    seconds stop() waits for device work.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        *,
        level: int | None = None,
        trace: str | Iterable[str] | None = None,
        channels: str | Iterable[str] | None = None,
        start_paused: bool = False,
        max_size: str | None = None,
        summary: bool | None = None,
        clock: str | None = None,
        clock_interface: str | None = None,
        timer: str | None = None,
        ring_size: str | None = None,
        timeout: float = 30.0,
    ) -> None:
        if not os.fspath(directory):
            raise HpcprofError("directory: expected a folder, not an empty text")
        if not 0 <= timeout <= _LONGEST_TIMEOUT_SECONDS:
            raise HpcprofError(f"timeout: expected 0 to {_LONGEST_TIMEOUT_SECONDS} seconds, not {timeout!r}")
        self.directory = Path(directory).absolute()  # the program may change its working directory
        self._timeout = timeout
        self._chosen = _checked(
            {
                options.LEVEL: level,
                options.TRACE: _joined(trace),
                options.CHANNELS: _joined(channels),
                options.START_PAUSED: int(bool(start_paused)),
                options.MAX_SIZE: max_size,
                options.SUMMARY: None if summary is None else int(bool(summary)),
                options.CLOCK: clock,
                options.CLOCK_INTERFACE: clock_interface,
                options.TIMER: timer,
                options.RING_SIZE: ring_size,
            }
        )
        self._started_in: _Process | None = None
        self._by_kernel: dict[str, float] | None = None
        self._elapsed = math.nan
        self.path: Path | None = None
        """The rank file."""
        self.missed: dict[str, str] = {}
        """The sources that it started too late for, each with the reason."""

    @property
    def elapsed(self) -> float:
        """The seconds that this rank's kernels ran, summed. NaN where nothing could be recorded."""
        self._require_result()
        return self._elapsed

    @property
    def by_kernel(self) -> dict[str, float]:
        """`elapsed` by kernel name, longest first."""
        return dict(self._require_result())

    def __enter__(self) -> "Collector":
        self._start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._started_in:  # stop() may have been called inside
            self._stop()

    def start(self) -> "Collector":
        self._start()
        return self

    def stop(self) -> None:
        """Waits for the device work that was launched since start(), and closes the rank file."""
        if not self._started_in:
            raise HpcprofError("stop() needs a Collector that has been started, and not yet stopped")
        self._stop()

    def _start(self) -> None:
        process = _process
        with process.lock:
            if process.active:
                raise HpcprofError(
                    f"a Collector is already recording this process, into {process.active.directory}: stop() it first"
                )
            self._by_kernel, self._elapsed, self.path, self.missed = None, math.nan, None, {}
            if probes.are_preloaded():
                _warn(f"This process runs under hpcprof, which records it. Nothing is written to {self.directory}.")
            else:
                process.recording = self._begin(process)
            process.active, self._started_in = self, process
            atexit.register(self._stop)  # later than h5py's, so it runs before that
            try:
                if process.recording:
                    process.recording.start()
                    self.path, self.missed = process.recording.path, process.recording.late
                for sentence in self.missed.values():
                    _warn(sentence)
            except BaseException:  # Ctrl-C, or a warning that a filter has made an error: no `with` will call stop()
                self._stop()
                raise

    def _begin(self, process: _Process) -> Recording:
        started = {source: why for source, why in self._started_runtimes().items() if source not in process.attached}
        process.probes = process.probes or probes.Probes()
        process.probes.check(self._chosen)
        # A forked child has its parent's variables, but is not that rank.
        placement = launchers.place_task({} if process.forked else reported_environment())
        process.collections[self.directory.resolve()] += 1
        placement = placement._replace(run=f"{placement.run}-c{process.collections[self.directory.resolve()]}")
        options.choose({**self._chosen, options.OUTPUT: str(self.directory)})
        try:
            recording = Recording(process.probes, placement, started)
        except (OSError, RuntimeError) as error:  # h5py raises either
            keep_for_ever(error)
            raise HpcprofError(f"cannot record into {self.directory}: {cause_of(error)[1]}") from None
        try:
            process.probes.start(self._chosen)
        except HpcprofError:
            recording.discard()
            raise
        regions._attach()
        return recording

    def _started_runtimes(self) -> dict[str, str]:
        return late.started_runtimes(self._chosen.get(options.TRACE, ""))

    def _stop(self) -> None:
        process, self._started_in = self._started_in, None
        atexit.unregister(self._stop)
        self._by_kernel = {}
        if process is not _process:  # in a forked child: the collection is the parent's
            return
        with process.lock:
            recording = process.recording
            try:
                if process.probes and recording:
                    try:
                        process.probes.stop(self._timeout)
                    finally:
                        recording.finish()
                    process.attached |= self._started_runtimes().keys() - self.missed.keys()
            finally:
                process.active = process.recording = None
                options.choose(None)
        if not recording:
            return
        known, self.path, self.missed = self.missed, recording.path, recording.late
        sentences = [sentence for source, sentence in self.missed.items() if source not in known]
        if recording.failure:
            sentences.append(f"The recording in {self.path} ends early: {recording.failure}.")
        else:
            try:
                totals = _kernel_totals(self.path)
                self._by_kernel = {name: nanoseconds / 1e9 for name, nanoseconds in totals.most_common()}
                self._elapsed = totals.total() / 1e9
            except RankFileError as error:
                sentences.append(f"The recording cannot be read back: {error}.")
            if recording.dropped:
                sentences.append(f"Events were dropped ({recording.dropped:,}), so counts and times are too low.")
        for sentence in sentences:
            _warn(sentence)

    def _require_result(self) -> dict[str, float]:
        if self._by_kernel is None:
            raise HpcprofError("device times are known only after stop(), or after the `with` block")
        return self._by_kernel


def _joined(names: str | Iterable[str] | None) -> str | None:
    return names if names is None or isinstance(names, str) else ",".join(names)


def _checked(given: dict[options.Option, object]) -> dict[options.Option, str]:
    chosen = {}
    for option, value in given.items():
        text = os.environ.get(option.variable) or None if value is None else str(value)
        if text is None:
            continue
        if not re.fullmatch(option.pattern, text):
            origin = option.variable if value is None else option.name
            raise HpcprofError(f"{origin}: expected {option.expected}, not {text!r}")
        chosen[option] = text
    return chosen


def _kernel_totals(path: Path) -> Counter[str]:
    totals: Counter[str] = Counter()
    with RankReader(path) as reader:
        sums = np.zeros(len(reader.names), np.int64)
        seen = np.zeros(len(reader.names), bool)
        for rows in reader.chunks("kernel_dispatch", ["name", "start", "end"]):
            np.add.at(sums, rows["name"], rows["end"] - rows["start"])
            seen[rows["name"]] = True
        for number in np.flatnonzero(seen):
            totals[str(reader.names[number])] += int(sums[number])
        left_out = reader.read("summary_totals")
        for category, name, time in zip(left_out["category"], left_out["name"], left_out["time_ns"], strict=True):
            if reader.names[category] == "kernel_dispatch":
                totals[str(reader.names[name])] += int(time)
    return totals


def _warn(sentence: str) -> None:
    warnings.warn(sentence, CollectorWarning, stacklevel=4)


def _before_fork() -> None:
    if (recording := _process.recording) and recording.hold():
        _process.held[threading.get_ident()] = recording


def _after_fork_in_parent() -> None:
    if recording := _process.held.pop(threading.get_ident(), None):
        recording.release()


def _after_fork_in_child() -> None:
    global _process
    parent, _process = _process, _Process(forked=True)
    if parent.recording:
        parent.recording.disown()
    if parent.probes:
        parent.probes.restore_environment()
        os.close(parent.probes.listener)


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
