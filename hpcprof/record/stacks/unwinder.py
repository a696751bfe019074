"""Turns a thread's copy into frames with elfutils' libdw, after the thread has gone on."""

import contextlib
import ctypes
import os
import stat
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, byref, c_bool, c_char_p, c_int, c_uint, c_uint64, c_void_p
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from hpcprof._collector import demangle
from hpcprof.errors import HpcprofError
from hpcprof.record.stacks.threads import Thread
from hpcprof.store.stacks import Frame

_LONGEST_NAME = 200
_WORD = 8

_FindElf = CFUNCTYPE(c_int, c_void_p, c_void_p, c_char_p, c_uint64, c_void_p, c_void_p)
_OnFrame = CFUNCTYPE(c_int, c_void_p, c_void_p)
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "begin": (c_void_p, c_void_p),
    "errmsg": (c_char_p, c_int),
    "linux_proc_report": (c_int, c_void_p, c_int),
    "linux_proc_find_elf": (c_int, c_void_p, c_void_p, c_char_p, c_uint64, c_void_p, c_void_p),
    "report_end": (c_int, c_void_p, c_void_p, c_void_p),
    "attach_state": (c_bool, c_void_p, c_void_p, c_int, c_void_p, c_void_p),
    "thread_state_registers": (c_bool, c_void_p, c_int, c_uint, c_void_p),
    "thread_state_register_pc": (None, c_void_p, c_uint64),
    "getthread_frames": (c_int, c_void_p, c_int, _OnFrame, c_void_p),
    "frame_pc": (c_bool, c_void_p, c_void_p, c_void_p),
    "addrmodule": (c_void_p, c_void_p, c_uint64),
    "module_info": (c_char_p, *[c_void_p] * 8),
    "module_addrname": (c_char_p, c_void_p, c_uint64),
    "module_getsrc": (c_void_p, c_void_p, c_uint64),
    "lineinfo": (c_char_p, *[c_void_p] * 6),
}


@cache
def _libdw() -> ctypes.CDLL:
    try:
        from pystack import _pystack
    except ImportError as error:
        raise HpcprofError(f"pystack does not load ({error})") from error
    library = ctypes.CDLL(_pystack.__file__)  # which leads to the libdw that it was built with
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, f"dwfl_{name}")
        function.restype, function.argtypes = result, arguments
    return library


class Unwinder:
    """For one process. `memory` is a descriptor of its memory."""

    def __init__(self, pid: int, memory: int) -> None:
        self._dw = _libdw()
        self._pid, self._memory = pid, memory
        self._thread: Thread
        self._callbacks: list[Any] = []
        self.frame = cache(self._frame)
        # No separate debug file is sought, so no debuginfod server is ever asked.
        finders = self._table((_FindElf, self._find_elf), (CFUNCTYPE(c_int), lambda: -1))
        access = self._table(
            (CFUNCTYPE(c_int), lambda: 0),  # the next thread: we name each
            (CFUNCTYPE(c_bool), lambda: True),  # whether that thread exists
            (CFUNCTYPE(c_bool, c_void_p, c_uint64, POINTER(c_uint64)), self._read_word),
            (CFUNCTYPE(c_bool, c_void_p), self._set_registers),
        )
        self._session = self._dw.dwfl_begin(finders)
        if (number := self._dw.dwfl_linux_proc_report(self._session, pid)) > 0:
            raise OSError(number, os.strerror(number))
        self._dw.dwfl_report_end(self._session, None, None)
        if not self._dw.dwfl_attach_state(self._session, None, pid, access, None):
            raise HpcprofError(f"libdw cannot read the program ({self._dw.dwfl_errmsg(-1).decode()})")

    def addresses(self, thread: Thread, most: int) -> tuple[list[int], bool]:
        """One inside each frame's current instruction, and whether they reach the outermost frame."""
        found: list[int] = []

        def on_frame(frame: int, _: int) -> bool:
            pc, is_current = c_uint64(), c_bool()
            if not self._dw.dwfl_frame_pc(frame, byref(pc), byref(is_current)) or not pc.value:
                return True
            found.append(pc.value - (not is_current.value))  # what follows a call may be another line's
            return len(found) == most

        self._thread = thread
        outcome = self._dw.dwfl_getthread_frames(self._session, thread.tid, _OnFrame(on_frame), None)
        return found or [thread.pc], outcome == 0

    def _frame(self, address: int) -> Frame:
        module = self._dw.dwfl_addrmodule(self._session, address)
        if not module:
            return Frame("")
        low, line = c_uint64(), c_int()
        path = _text(self._dw.dwfl_module_info(module, None, byref(low), *[None] * 5))
        symbol = _text(self._dw.dwfl_module_addrname(module, address)).partition("@")[0]
        source = self._dw.dwfl_module_getsrc(module, address)
        file = _text(self._dw.dwfl_lineinfo(source, None, byref(line), None, None, None)) if source else ""
        name = (demangle(symbol) or symbol)[:_LONGEST_NAME]
        return Frame(name, module_name(path), file, line.value, 0 if name else address - low.value)

    def _find_elf(self, module: int, data: int, path: bytes, base: int, name_out: int, elf_out: int) -> int:
        """In a container the same path is another file, or none."""
        inside = b"/proc/%d/root%s" % (self._pid, path)
        with contextlib.suppress(OSError):
            if path.startswith(b"/") and stat.S_ISREG(os.stat(inside).st_mode):  # noqa: PTH116
                return os.open(inside, os.O_RDONLY)
        return int(self._dw.dwfl_linux_proc_find_elf(module, data, path, base, name_out, elf_out))

    def _read_word(self, _: int, address: int, result: Any) -> bool:
        offset = address - self._thread.low
        word = self._thread.stack[offset : offset + _WORD] if offset >= 0 else b""
        if len(word) < _WORD:  # frames this far out change rarely
            with contextlib.suppress(OSError, OverflowError):
                word = os.pread(self._memory, _WORD, address)
        result[0] = int.from_bytes(word, "little")
        return len(word) == _WORD

    def _set_registers(self, handle: int) -> bool:
        for number, value in self._thread.registers.items():
            self._dw.dwfl_thread_state_registers(handle, number, 1, byref(c_uint64(value)))
        self._dw.dwfl_thread_state_register_pc(handle, self._thread.pc)
        return True

    def _table(self, *entries: tuple[Any, Callable[..., Any]]) -> Any:
        """A structure of function pointers, whose later members are null. libdw keeps its address."""
        pointers = [prototype(function) for prototype, function in entries]
        table = (c_void_p * 8)(*(ctypes.cast(pointer, c_void_p) for pointer in pointers))
        self._callbacks += [*pointers, table]
        return table


def module_name(path: str) -> str:
    return "[vdso]" if path.startswith("[vdso") else PurePosixPath(path.removesuffix(" (deleted)")).name


def _text(value: bytes | None) -> str:
    return (value or b"").decode(errors="backslashreplace")
