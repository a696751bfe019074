"""One collection's rank file, and the thread that writes it."""

import ctypes
import os
import select
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path

from hpcprof.collection.feed import Feed
from hpcprof.collection.probes import Probes, signals_blocked
from hpcprof.memory_file import open_memory_file
from hpcprof.record import variables, voice
from hpcprof.record.description import parse_description
from hpcprof.record.launchers import Placement
from hpcprof.record.recorder import Recorder
from hpcprof.record.salvage import Salvage, cause_of
from hpcprof.record.tally import Tally

_CLOSE_PATIENCE_SECONDS = 60.0
_FORK_PATIENCE_SECONDS = 5.0
_FIRST_FLUSH_PATIENCE_SECONDS = 5.0


def reported_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in variables.REPORTED if name in os.environ}


def keep_for_ever(failure: Exception) -> None:
    """With the file that its traceback holds. To let go of one that HDF5 cannot write crashes the process."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(failure))


def _describe_process() -> bytes:
    entries = [
        *reported_environment().items(),
        *(("cpu", cpu) for cpu in os.sched_getaffinity(0)),
        *(("argument", word) for word in sys.orig_argv),
    ]
    return os.fsencode("".join(f"{key}={value}\0" for key, value in entries))


class _ThreadRecorder(Recorder):
    def _own_cpu_ns(self) -> int:
        return time.thread_time_ns()  # the process's time is mostly the program's


class Recording:
    """Creates the file, or raises what h5py does."""

    def __init__(self, probes: Probes, placement: Placement, late: Mapping[str, str]) -> None:
        description = _describe_process()
        self._ready = probes.collector.fileno()
        self._feed = Feed(probes.collector, probes.history, description)
        self._feed.late |= late
        self._placement = placement
        self._tally = Tally(self._feed, lambda _: placement)
        self._recorder = _ThreadRecorder(self._tally, parse_description(description, self._feed.start_ns), placement)
        self._rank = self._recorder.ranks[0]
        if not probes.history.is_whole:
            self._rank.warn("Some communicators made before start() are not described: there were too many to keep.")
        if self._rank.descriptor is not None:
            os.set_inheritable(self._rank.descriptor, False)
        self._stop_notice = os.eventfd(0)
        self._writing = threading.Lock()
        self._begun = threading.Event()
        self._thread = threading.Thread(target=self._run, name="hpcprof-recorder", daemon=True)
        self.failure = ""

    @property
    def path(self) -> Path:
        assert self._rank.path  # only --ranks leaves a rank without one
        return self._rank.path

    @property
    def dropped(self) -> int:
        return self._rank.dropped

    @property
    def late(self) -> dict[str, str]:
        return dict(self._feed.late)

    def start(self) -> None:
        """Once the probes record. What they said as they started is in the file when this returns."""
        with signals_blocked():
            self._thread.start()
        self._begun.wait(_FIRST_FLUSH_PATIENCE_SECONDS)

    def discard(self) -> None:
        self._rank.discard()
        os.close(self._stop_notice)

    def finish(self) -> None:
        os.eventfd_write(self._stop_notice, 1)
        if self._thread.ident is None:  # start() was interrupted, or could not get a thread
            self._run()
        else:
            self._thread.join(_CLOSE_PATIENCE_SECONDS)
        if self._thread.is_alive():
            self.failure = "the rank file was not closed within a minute"
        else:
            os.close(self._stop_notice)

    def hold(self) -> bool:
        """Before a fork, so that the child does not find HDF5 in the middle of a call."""
        return self._writing.acquire(timeout=_FORK_PATIENCE_SECONDS)

    def release(self) -> None:
        self._writing.release()

    def disown(self) -> None:
        """In a forked child, whose HDF5 will close its copy of the file, and write as it does."""
        if self._rank.descriptor is not None:
            scratch = open_memory_file("hpcprof-disowned")
            os.dup2(scratch, self._rank.descriptor, inheritable=False)
            os.close(scratch)

    def _run(self) -> None:
        try:
            self._serve()
        except Exception as error:
            keep_for_ever(error)
            cause, self.failure = cause_of(error)
            voice.say(f"recording to {self.path} stopped, and the program goes on: {self.failure}")
            self._begun.set()
            self._abandon(cause)

    def _serve(self) -> None:
        poller = select.poll()  # not select, which fails in a program that has a thousand files open
        poller.register(self._ready, select.POLLIN)
        poller.register(self._stop_notice, select.POLLIN)
        flushed_second = 0
        while True:
            with self._writing:
                if flushed_second != int(time.time()):
                    flushed_second = int(time.time())
                    self._recorder.harvest(everything=True)
                    self._store_late()
                    self._recorder.flush()
                    self._tally.unsaved.clear()
                else:
                    self._recorder.harvest()
            self._begun.set()
            timeout = min(1.0, max(0.0, flushed_second + 1 - time.time()))
            if self._stop_notice in dict(poller.poll(timeout * 1000)):
                break
        with self._writing:
            self._feed.end()
            self._recorder.harvest(everything=True)
            self._store_late()
            self._recorder.close(self._rank.end_ns, "exited", 0)

    def _store_late(self) -> None:
        for sentence in self._feed.late.values():
            self._rank.warn(sentence)

    def _abandon(self, cause: str) -> None:
        """Keeps the file as it was last flushed and the rings empty, and leaves a note of what was lost."""
        self.disown()
        self._recorder.stop_helpers()
        salvage = Salvage(self._tally, cause, self._placement, {self._rank.placement: self.path})
        poller = select.poll()
        poller.register(self._stop_notice, select.POLLIN)
        while not poller.poll(100):
            salvage.flush()
        self._feed.end()
        salvage.close(self._rank.end_ns, "exited", 0)
