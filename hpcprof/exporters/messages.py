"""The ends of the messages in an MPI call."""

from collections.abc import Iterator

from hpcprof.exporters.source import Event
from hpcprof.store.schema import RequestState, Role


def sent(call: Event) -> Iterator[Event]:
    """The rows of the messages that it began to send."""
    started = (row for row in call.requests if row.state == RequestState.STARTED)
    return (row for row in (call, *started) if row.role == Role.SEND and is_identified(row))


def received(call: Event) -> Iterator[Event]:
    """The rows of the messages that had arrived by its end."""
    rows = [row for row in call.requests if row.state == RequestState.COMPLETED] + [call] * (not call.request)
    return (row for row in rows if row.role == Role.RECEIVE and is_identified(row) and not row.unfinished)


def is_identified(row: Event) -> bool:
    return bool(row.comm and row.seq >= 0 and row.peer >= 0)
