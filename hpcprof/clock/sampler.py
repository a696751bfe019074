"""Samples this node's clock against its parent's, in the background of a recorder."""

import contextlib
import os
import random
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from hpcprof.clock import WARNING_PREFIX
from hpcprof.clock.addresses import local_addresses
from hpcprof.clock.election import win_election
from hpcprof.clock.follower import PATIENCE, Follower
from hpcprof.clock.node import clock_id
from hpcprof.clock.responder import Responder
from hpcprof.clock.slots import Holder, Slots
from hpcprof.clock.uplink import Sample

__all__ = ["WARNING_PREFIX", "ClockSampler", "Sample"]


# The pause between bursts is a share of the time so far: a short job gets many, and a long one stays small.
_PAUSE_SHARE = 0.2
_LEAST_PAUSE_S = 0.05
_LONGEST_PAUSE_S = 8.0
_RETRY_S = 0.15
_WARN_AFTER = 8  # tries
_STOP_S = 0.6


class ClockSampler:
    """Every recorder of a job makes one, and one per clock is at work. Failures become warnings, never exceptions."""

    def __init__(self, directory: Path, run_key: str, interface: str | None = None) -> None:
        self._directory = directory
        self._run_key = run_key
        self._interface = interface
        self._clock = clock_id()
        self._samples: deque[Sample] = deque()
        self._warnings: deque[str] = deque()
        self._warned: set[str] = set()
        self._stopping = threading.Event()
        self._stop_writer: int | None = None  # closing it wakes the threads that wait in poll
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        if self._thread is None and not self._stopping.is_set():
            self._guarded(self._launch)

    def take(self) -> list[Sample]:
        """The samples since the last call."""
        return [self._samples.popleft() for _ in range(len(self._samples))]

    def take_warnings(self) -> list[str]:
        """The warnings since the last call. None is given twice."""
        return [self._warnings.popleft() for _ in range(len(self._warnings))]

    def stop(self) -> None:
        """Makes a last burst, which `take` then returns."""
        self._stopping.set()
        if self._stop_writer is not None:
            os.close(self._stop_writer)
            self._stop_writer = None
        if self._thread is not None:
            self._thread.join(_STOP_S)

    def _launch(self) -> None:
        stop_reader, self._stop_writer = os.pipe()
        self._thread = self._spawn(lambda: self._run(stop_reader))

    def _spawn(self, work: Callable[[], None]) -> threading.Thread:
        # As a daemon, a thread that is stuck in the shared file system cannot keep the recorder alive.
        thread = threading.Thread(target=self._guarded, args=(work,), name="hpcprof-clock", daemon=True)
        thread.start()
        return thread

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self._warn(f"failed: {error}")

    def _warn(self, what: str) -> None:
        sentence = f"{WARNING_PREFIX}{what}."  # without this host, so that the report can group like ranks
        if sentence not in self._warned:
            self._warned.add(sentence)
            self._warnings.append(sentence)

    def _run(self, stop_reader: int) -> None:
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(os.close, stop_reader)
            seat = win_election(self._run_key, self._clock, stop_reader)
            if seat is None:
                return
            cleanup.enter_context(seat)
            addresses = local_addresses(self._interface)
            if self._interface is not None and not addresses:
                self._warn(f"is off: the interface {self._interface} is missing, is down or has no address")
                # Keeping the seat spares the node's other recorders the same discovery.
                self._stopping.wait()
                return
            responder = Responder(addresses)
            cleanup.callback(responder.close)
            cleanup.callback(self._spawn(lambda: responder.serve(stop_reader)).join)
            # Guarded here, so that a failure is reported at once, and children are answered in spite of it.
            self._guarded(lambda: self._follow(responder, None if self._interface is None else addresses))

    def _follow(self, responder: Responder, local: list[str] | None) -> None:
        slots = Slots(self._directory, self._run_key, Holder(self._clock, responder.endpoints, responder.secret))
        if not slots.above:
            return
        began, may_warn = time.monotonic(), True
        with contextlib.closing(Follower(slots, local, self._stopping)) as follower:
            while True:
                last = self._stopping.is_set()
                samples = follower.burst()
                self._samples.extend(samples)
                may_warn = may_warn and not samples
                # A stand-in for the root has no parent, and needs none if others have come to it.
                needed = not (slots.stands_in_for_root and responder.has_answered)
                if needed and may_warn and (last or follower.misses == _WARN_AFTER):
                    self._warn(_silence(slots.holder(slots.above[0])))
                    may_warn = False
                if last:
                    return
                pause = min(max((time.monotonic() - began) * _PAUSE_SHARE, _LEAST_PAUSE_S), _LONGEST_PAUSE_S)
                if follower.misses:
                    pause = _RETRY_S if follower.misses <= PATIENCE else max(pause, _RETRY_S)
                elif follower.stalled:
                    pause = min(pause, _RETRY_S)
                # Children that started together should not keep asking together.
                self._stopping.wait(pause * random.uniform(0.8, 1))


def _host(clock: str) -> str:
    return clock.partition("/")[0]


def _silence(parent: Holder | None) -> str:
    if parent is None:
        return "found no parent: its file in the run's .clock folder is incomplete"
    addresses = ", ".join(address for address, _ in parent.endpoints)
    return f"got no answer over UDP from {_host(parent.clock)} at {addresses}: it had ended, or a firewall is between"
