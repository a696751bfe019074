"""A rank's newest stacks, as `Status.stacks` holds them. Frames are listed from the innermost outwards."""

import base64
import json
import zlib
from typing import Any, NamedTuple

MOST_BYTES = 16 * 1024  # as stored: every flush writes them again
_MOST_TEXT_BYTES = 1 << 20
_LATEST_NS = 1 << 62


class Frame(NamedTuple):
    function: str  # empty where no symbol covers the address
    module: str = ""  # the base name of the program or library; empty in a Python frame
    file: str = ""
    line: int = 0
    offset: int = 0  # from the module's first address; only where there is no function


class Stack(NamedTuple):
    """That of one thread, or of several that are alike."""

    program: str  # the module that its process runs
    main: bool  # whether it is its process's first thread
    state: str  # as in ps: R, S, D, T
    native: tuple[Frame, ...]
    python: tuple[Frame, ...] = ()
    whole: bool = True  # False: outer frames are missing
    threads: int = 1


class Snapshot(NamedTuple):
    time_ns: int
    quiet_ns: int  # how long the rank had made no progress by then
    stacks: tuple[Stack, ...] = ()
    problems: tuple[str, ...] = ()  # why some or all are missing


def pack(snapshot: Snapshot) -> str:
    """Leaves out the last stacks where all would take more than MOST_BYTES."""
    while True:
        text = json.dumps(snapshot).encode()
        packed = base64.b64encode(zlib.compress(text)).decode()
        if not snapshot.stacks or (len(packed) <= MOST_BYTES and len(text) <= _MOST_TEXT_BYTES):
            return packed
        problems = tuple(dict.fromkeys([*snapshot.problems, "there was no room for all threads"]))
        snapshot = snapshot._replace(stacks=snapshot.stacks[: len(snapshot.stacks) * 3 // 4], problems=problems)


def unpack(packed: str) -> Snapshot:
    """Raises ValueError for anything that `pack` did not make."""
    try:
        text = zlib.decompressobj().decompress(base64.b64decode(packed), _MOST_TEXT_BYTES)
        time_ns, quiet_ns, stacks, problems = _fields(json.loads(text), int, int, list, list)
        if max(abs(time_ns), abs(quiet_ns)) > _LATEST_NS:
            raise ValueError("a time is out of range")
        return Snapshot(time_ns, quiet_ns, tuple(map(_stack, stacks)), tuple(map(str, problems)))
    except (zlib.error, TypeError, RecursionError) as error:
        raise ValueError(str(error)) from error


def _stack(values: Any) -> Stack:
    program, main, state, native, python, whole, threads = _fields(values, str, bool, str, list, list, bool, int)
    return Stack(program, main, state, _frames(native), _frames(python), whole, threads)


def _frames(values: list[Any]) -> tuple[Frame, ...]:
    return tuple(Frame(*_fields(frame, str, str, str, int, int)) for frame in values)


def _fields(values: Any, *kinds: type) -> list[Any]:
    """Ignores those that a later release added."""
    if not isinstance(values, list) or tuple(map(type, values[: len(kinds)])) != kinds:
        raise ValueError("a field is missing or of the wrong type")
    return values[: len(kinds)]
