"""The processes that run tasks, one task each at a time."""

import contextlib
import pickle
import traceback
from functools import partial
from typing import Any

import numpy as np

from hpcprof.errors import HpcprofError
from hpcprof.reduce.exchange import Topic
from hpcprof.reduce.parallel.bags import BagMail, Bags
from hpcprof.reduce.parallel.wire import Child, Kind, Wire
from hpcprof.store.codec import Array

KILLED = "a worker process was killed; if memory ran out, use fewer --jobs"
OUT_OF_MEMORY = "memory ran out; use fewer --jobs, or more --partitions"


def start_crew(count: int, bags: Bags, has_peers: bool = False) -> list[Child]:
    """Worker n writes to bag n. With `has_peers`, it asks its parent for the mail that is on other tasks."""
    return [Child(partial(_serve, bags, number, has_peers)) for number in range(count)]


def work_order(task: bytes | None, item: Any) -> bytes:
    """`task` is pickled, or None for the one that the worker ran last."""
    return pickle.dumps((task, item))


def outcome(data: Array) -> Any:
    """The result in a worker's answer. Raises what its task raised."""
    result, trace = pickle.loads(data.data)
    if trace:
        raise result from RuntimeError(f"in a worker process:\n{trace}")
    return result


def _serve(bags: Bags, number: int, has_peers: bool, wire: Wire) -> None:
    mail = BagMail(bags, number, partial(_fetch, bags, wire) if has_peers else None)
    task: Any = None
    with contextlib.suppress(EOFError):
        while True:
            order = wire.receive()
            try:
                new_task, item = pickle.loads(order.data.data)
                task = pickle.loads(new_task) if new_task else task
                answer = pickle.dumps((task(item, mail), ""))
                mail.flush()
            except Exception as error:
                answer = pickle.dumps((_portable(error), traceback.format_exc()))
            wire.send(Kind.RESULT, number, answer)


def _portable(error: Exception) -> Exception:
    if isinstance(error, MemoryError):
        return HpcprofError(OUT_OF_MEMORY)
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(repr(error))
    return error


def _fetch(bags: Bags, wire: Wire, topic: Topic, partitions: range, rank: int | None) -> Array:
    wire.send(Kind.FETCH, data=pickle.dumps((topic, partitions, rank)))
    pieces = []
    try:
        pieces.append(bags.read(topic, partitions, rank))
    finally:  # the parent is stuck until they are taken
        while (piece := wire.receive()).kind == Kind.PIECE:
            pieces.append(piece.data)
    return np.concatenate(pieces)
