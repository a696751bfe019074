"""Picks one sampler among the recorders that share a clock."""

import errno
import hashlib
import os
import select
import socket

# When a job ends, all its recorders stop at about the same time, and none of them need take over.
_TAKEOVER_DELAY_MS = 100
_RETRY_MS = 1000


def win_election(run_key: str, clock: str, stop_descriptor: int) -> socket.socket | None:
    """Waits for this process's turn, which lasts until the socket is closed. None once `stop_descriptor` can be read.

    The name is abstract, so the kernel frees it however its holder ends.
    """
    digest = hashlib.sha256(os.fsencode(f"{run_key}\0{clock}")).hexdigest()[:32]
    name = f"\0hpcprof-clock-{os.getuid()}-{digest}"
    while True:
        seat = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        try:
            seat.bind(name)
            seat.listen(socket.SOMAXCONN)
        except OSError as error:
            seat.close()
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            return seat
        if not _wait_for_vacancy(name, stop_descriptor):
            return None


def _wait_for_vacancy(name: str, stop_descriptor: int) -> bool:
    """False if told to stop first."""
    stop = select.poll()
    stop.register(stop_descriptor, select.POLLIN)
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as queued:
        queued.setblocking(False)
        failure = queued.connect_ex(name)
        if not failure:
            # The winner never accepts. A connection sleeps in its queue until the kernel resets it.
            either = select.poll()
            either.register(stop_descriptor, select.POLLIN)
            either.register(queued, select.POLLIN)
            either.poll()
    return not stop.poll(_RETRY_MS if failure == errno.EAGAIN else _TAKEOVER_DELAY_MS)
