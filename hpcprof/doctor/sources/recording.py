"""hpcprof itself: a small recording, from a probe through a ring to a rank file in the output folder."""

import ctypes
import platform
import time
from collections.abc import Iterator

from hpcprof import __version__
from hpcprof.doctor.finding import Finding, State
from hpcprof.doctor.node import Node
from hpcprof.errors import HpcprofError
from hpcprof.record.options import RING_SIZE, TIMER

_MARKS = 100_000  # more than a ring of the default size holds
_TIMER_SLACK_NS = 100_000
_NVTX_CORE, _NVTX_MARK_A = 1, 2


def examine(node: Node) -> Iterator[Finding]:
    yield Finding(State.OK, f"{__version__} on {platform.node()}, Python {platform.python_version()}")
    wanted = node.output.absolute()
    folder = next(path for path in (wanted, *wanted.parents) if path.exists())
    try:
        with node.record(make_marks, inside=folder) as ((first_ns, last_ns, timer), reader):
            starts = reader.read("marker_api", ["start"])["start"]
    except OSError as error:
        advice = "Choose a folder that every node can write to, with -o DIR."
        yield Finding(State.PROBLEM, f"Cannot write to {folder}: {error.strerror}.", advice)
        return
    except HpcprofError as error:
        advice = "Check the HPCPROF_* variables and the free space, then install hpcprof again."
        yield Finding(State.PROBLEM, f"A trial recording failed: {error}", advice)
        return
    yield Finding(State.OK, f"Wrote a rank file in {folder}.")
    counted = f"{len(starts):,} of {_MARKS:,} events came through a ring of {RING_SIZE.value()}."
    if len(starts) != _MARKS:
        advice = f"The probes need memfd_create and Unix sockets. On a busy node, raise {RING_SIZE.flag}."
        yield Finding(State.PROBLEM, counted, advice)
        return
    yield Finding(State.OK, counted)
    error_ns = max(first_ns - int(starts.min()), int(starts.max()) - last_ns)
    if error_ns > _TIMER_SLACK_NS:
        yield Finding(State.PROBLEM, f"The {timer} timer is off by {error_ns:,} ns.", f"Use {TIMER.flag} system.")
    else:
        yield Finding(State.OK, f"The {timer} timer agrees with the node's clock.")


def make_marks() -> tuple[int, int, str]:
    """Calls the preloaded probe as NVTX does, because that source needs no library."""
    word = ctypes.c_void_p
    function = word()
    table = (word * (_NVTX_MARK_A + 1))()
    table[_NVTX_MARK_A] = ctypes.addressof(function)

    def get_functions(module: int, table_out: int, count_out: int) -> bool:
        word.from_address(table_out).value = ctypes.addressof(table)
        ctypes.c_uint.from_address(count_out).value = len(table)
        return module == _NVTX_CORE

    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, word, word)(get_functions)
    export_table = (word * 2)(2 * ctypes.sizeof(word), ctypes.cast(callback, word))
    get_export_table = ctypes.CFUNCTYPE(word, ctypes.c_uint32)(lambda _: ctypes.addressof(export_table))
    ctypes.CDLL(None).InitializeInjectionNvtx2(get_export_table)
    mark = ctypes.cast(function, ctypes.CFUNCTYPE(None, ctypes.c_char_p))
    first_ns = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
    for _ in range(_MARKS):
        mark(b"doctor")
    return first_ns, time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW), TIMER.value()
