"""What a recorder needs of whatever drains the rings. _collector.pyi says what each part means."""

from collections.abc import Sequence
from typing import Protocol

from hpcprof.store.codec import Blocks


class Batch(Protocol):
    process: int
    pid: int
    description: bytes
    dropped: int
    stalled_ns: int
    unmatched_pops: int
    damaged: bool
    end_ns: int | None

    def take_rows(self) -> Blocks: ...
    def take_open_rows(self) -> Blocks: ...


class Source(Protocol):
    def harvest(self, everything: bool) -> tuple[int, list[bytes], Sequence[Batch]]: ...
