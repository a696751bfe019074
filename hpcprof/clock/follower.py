"""Keeps a node in touch with some parent, through takeovers and the parent's end."""

import math
import threading

from hpcprof.clock.slots import Slots
from hpcprof.clock.uplink import Sample, Uplink, connect

PATIENCE = 3  # tries at a silent parent, which may be busy or changing hands, before looking for another


class Follower:
    def __init__(self, slots: Slots, local: list[str] | None, stopping: threading.Event) -> None:
        self.misses = 0  # bursts in a row that nobody answered
        self.stalled = False  # the last burst was far slower than those before it
        self._usual_delay = math.inf
        self._slots = slots
        self._local = local
        self._stopping = stopping
        self._slot = slots.above[0]
        self._uplink: Uplink | None = None

    def burst(self) -> list[Sample]:
        samples = self._uplink.burst() if self._uplink else []
        if not samples:
            self.close()
            samples = self._connect(self._slot) if self.misses < PATIENCE else self._search()
        self.misses = 0 if samples else self.misses + 1
        if samples:
            delay = max(min(sample.delay for sample in samples), 1)
            self.stalled = delay > 4 * self._usual_delay
            # It creeps up, so that a path that stays slow soon counts as usual.
            self._usual_delay = min(delay, 2 * self._usual_delay)
        return samples

    def close(self) -> None:
        if self._uplink:
            self._uplink.leave()
            self._uplink = None

    def _search(self) -> list[Sample]:
        for slot in self._slots.candidates():
            if (samples := self._connect(slot)) or self._stopping.is_set():
                return samples
        return []

    def _connect(self, slot: str) -> list[Sample]:
        parent = self._slots.holder(slot)
        found = connect(parent, self._slots.identity, self._local) if parent else None
        if found is None:
            return []
        self._slot, (self._uplink, samples) = slot, found
        return samples
