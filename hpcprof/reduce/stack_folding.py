"""Cuts a thread's stack down to what its programmer would recognise."""

import re
from collections.abc import Sequence
from itertools import groupby

from hpcprof.store.stacks import Frame, Stack

_MPI_LIBRARY = re.compile(r"libmpi(ch)?(fort|cxx|_\w+)?[.-]")
_MPI_FUNCTION = re.compile(r"P?(MPI_[A-Z][a-z]\w*)")
_INTERPRETER = re.compile(r"(lib)?python\d")
_SYSTEM = re.compile(r"(libc|libm|libpthread|librt|libstdc\+\+|libgfortran|ld-linux[\w-]*|ld)[.-]|\[vdso")
_PROBES = "libhpcprof"


def fold(stack: Stack) -> tuple[Frame, ...]:
    """From the innermost frame outwards: native frames, then the Python frames that led to them."""
    native = [frame for frame in stack.native if not frame.module.startswith(_PROBES)]
    if stack.python:
        native = _below_python(native)
    elif stack.whole:
        native = _without_start(native)
    python = (frame for frame in stack.python if not _starts_thread(frame))
    frames = (*_fold_libraries(_fold_mpi(native), stack.program), *python)
    return frames or stack.native[:1]


def _below_python(frames: Sequence[Frame]) -> list[Frame]:
    """What the innermost Python function called, without the interpreter's own frames."""
    evaluating = (index for index, frame in enumerate(frames) if frame.function.startswith("_PyEval_EvalFrame"))
    interpreting = (index for index, frame in enumerate(frames) if _INTERPRETER.match(frame.module))
    end = next(evaluating, next(interpreting, len(frames)))
    called = [frame for frame in frames[:end] if not _INTERPRETER.match(frame.module)]
    return [*called[:1], *(frame for frame in called[1:] if not frame.function.startswith("__pyx_"))]  # Cython's glue


def _starts_thread(frame: Frame) -> bool:
    return frame.file.endswith("/threading.py") and frame.function in ("run", "_bootstrap", "_bootstrap_inner")


def _without_start(frames: Sequence[Frame]) -> list[Frame]:
    kept = list(frames)
    while kept and (kept[-1].function == "_start" or _SYSTEM.match(kept[-1].module)):
        kept.pop()
    return kept


def _fold_mpi(frames: list[Frame]) -> list[Frame]:
    """An MPI call spins through many functions, so all that is inside it becomes one frame."""
    inside = [index for index, frame in enumerate(frames) if _MPI_LIBRARY.match(frame.module)]
    if not inside:
        return frames
    outermost = frames[inside[-1]]
    calls = (_MPI_FUNCTION.fullmatch(frames[index].function) for index in reversed(inside))
    name = next((call[1] for call in calls if call), outermost.function or "MPI")
    return [Frame(name, outermost.module), *frames[inside[-1] + 1 :]]


def _fold_libraries(frames: list[Frame], program: str) -> list[Frame]:
    """Of a run of frames in the system's libraries, or in one that has no symbols, keeps the way in."""

    def run(numbered: tuple[int, Frame]) -> object:
        index, frame = numbered
        if _SYSTEM.match(frame.module):
            return _SYSTEM
        return frame.module if not frame.function and frame.module != program else index

    return [list(members)[-1][1] for _, members in groupby(enumerate(frames), run)]
