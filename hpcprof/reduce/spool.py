"""Arrays that one rank's scan puts aside: in memory while they are small, then in a temporary file."""

import contextlib
import math
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpcprof.reduce.exchange import no_scratch
from hpcprof.store.codec import Array

_MEMORY_BYTES = 16 << 20


class Ticket(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Spool:
    def __init__(self, scratch: Path | None) -> None:
        self._scratch = scratch
        self._file = tempfile.SpooledTemporaryFile(_MEMORY_BYTES, dir=str(scratch) if scratch else None)  # noqa: SIM115
        self._size = 0
        self._last: tuple[Ticket, Array] | None = None

    def put(self, values: Array) -> Ticket:
        ticket = Ticket(self._size, values.shape, values.dtype)
        try:
            self._file.seek(self._size)
            self._size += self._file.write(values.tobytes())
            self._file.flush()
        except OSError as error:
            raise no_scratch(self._scratch or tempfile.gettempdir(), error) from error
        return ticket

    def get(self, ticket: Ticket) -> Array:
        """Read-only. The last one is kept, since several scans ask for the same in turn."""
        if not self._last or self._last[0] is not ticket:
            self._file.seek(ticket.offset)
            data = self._file.read(ticket.dtype.itemsize * math.prod(ticket.shape))
            self._last = ticket, np.frombuffer(data, ticket.dtype).reshape(ticket.shape)
        return self._last[1]

    def close(self) -> None:
        with contextlib.suppress(OSError):  # on a full disk, which `put` has reported
            self._file.close()
