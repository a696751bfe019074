"""Copies the registers and the top of the stack of another process's thread, without that process noticing.

Debuggers and stack tools attach with PTRACE_ATTACH, which sends SIGSTOP: kill the tool then, and the process stays
stopped. PTRACE_SEIZE sends nothing, and the kernel lets the thread go when its tracer ends.
"""

import contextlib
import ctypes
import errno
import os
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_POKE_USER, _DETACH, _GET_REGISTER_SET, _SEIZE, _INTERRUPT = 6, 17, 0x4204, 0x4206, 0x4207
_GENERAL_REGISTERS, _POINTER_MASKS = 1, 0x406
_ALL_CHILDREN = 0x40000000
_COPIED_BYTES = 128 * 1024
_RED_ZONE = 128
_TRIES = 3


class Machine(NamedTuple):
    places: tuple[int, ...]  # in the kernel's set of registers, by DWARF number
    pc_place: int
    sp: int  # its DWARF number
    # The calls that go on as they were after a stop: restart_syscall, futex, the sleeps, poll, select, wait and pause.
    # Others may fail with EINTR, as epoll_wait does, or return early, as a write to a pipe does.
    resumable: frozenset[int]


_X86 = Machine(
    (10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16),
    pc_place=16,
    sp=7,
    resumable=frozenset({219, 202, 35, 230, 7, 271, 23, 270, 61, 247, 34, 130}),
)
_ARM = Machine(tuple(range(32)), pc_place=32, sp=31, resumable=frozenset({128, 98, 101, 115, 73, 72, 260, 95, 133}))
MACHINES = {"x86_64": _X86, "aarch64": _ARM}
POINTER_MASK = -2  # libdw's number for the bits that sign a return address on Arm

_X86_RESULT, _X86_CALL = 10, 15
_X86_EPOLL_WAITS = (232, 281, 441)
_RESTART_UNLESS_HANDLED = -514

_ptrace = ctypes.CDLL(None, use_errno=True).ptrace
_ptrace.argtypes, _ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long


class Thread(NamedTuple):
    tid: int
    state: str
    pc: int
    registers: dict[int, int]  # by DWARF number
    low: int  # the address of `stack`
    stack: bytes


def status_of(task: Path) -> dict[str, str]:
    lines = (task / "status").read_text(errors="replace").split("\n")
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def copy_thread(machine: Machine, pid: int, tid: int, memory: int) -> Thread | None:
    """`memory` is a descriptor of the process's. None if the thread has ended, or would not keep still."""
    task = Path(f"/proc/{pid}/task/{tid}")
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, ChildProcessError):
        for _ in range(_TRIES):
            state = status_of(task)["State"][0]
            if state in "ZX":
                break
            call = (task / "syscall").read_text().split()
            if call == ["running"] or (state == "S" and int(call[0]) in machine.resumable):
                return _copy_stopped(machine, tid, state, memory)
            # The kernel tells two registers of a blocked thread. They are enough until a frame needs another.
            sp, pc = (int(word, 16) for word in call[-2:])
            thread = Thread(tid, state, pc, {machine.sp: sp}, *_copy_stack(memory, sp))
            if (task / "syscall").read_text().split() == call:
                return thread
    return None


def _copy_stopped(machine: Machine, tid: int, state: str, memory: int) -> Thread:
    with _stopped(tid):
        values = _register_set(tid, _GENERAL_REGISTERS)
        registers = {number: values[place] for number, place in enumerate(machine.places)}
        if machine is _X86:
            _resume_epoll(tid, values)
        else:
            with contextlib.suppress(OSError):
                registers[POINTER_MASK] = _register_set(tid, _POINTER_MASKS)[1]
        return Thread(tid, state, values[machine.pc_place], registers, *_copy_stack(memory, registers[machine.sp]))


@contextlib.contextmanager
def _stopped(tid: int) -> Iterator[None]:
    _request(_SEIZE, tid)
    _request(_INTERRUPT, tid)
    # With WNOWAIT, a signal that the thread was about to take is still delivered if we are killed.
    stop = os.waitid(os.P_PID, tid, os.WSTOPPED | os.WEXITED | os.WNOWAIT | _ALL_CHILDREN)
    if not stop or stop.si_code != os.CLD_TRAPPED:
        os.waitid(os.P_PID, tid, os.WEXITED | _ALL_CHILDREN)  # its parent hears of its end only after us
        raise ProcessLookupError
    try:
        yield
    finally:
        _request(_DETACH, tid, 0, stop.si_status if stop.si_status < signal.NSIG else 0)


def _resume_epoll(tid: int, values: list[int]) -> None:
    """A thread that was running may have blocked just before the stop. With this, only a handler ends its wait."""
    if values[_X86_CALL] in _X86_EPOLL_WAITS and ctypes.c_long(values[_X86_RESULT]).value == -errno.EINTR:
        _request(_POKE_USER, tid, 8 * _X86_RESULT, _RESTART_UNLESS_HANDLED)


def _register_set(tid: int, kind: int) -> list[int]:
    values = (ctypes.c_uint64 * 64)()
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(values), ctypes.sizeof(values))
    _request(_GET_REGISTER_SET, tid, kind, ctypes.addressof(vector))
    return list(values)


def _copy_stack(memory: int, sp: int) -> tuple[int, bytes]:
    for low in (sp - _RED_ZONE, sp):
        with contextlib.suppress(OSError, OverflowError):
            return low, os.pread(memory, _COPIED_BYTES, low)
    return sp, b""


def _request(request: int, tid: int, address: int = 0, data: int = 0) -> None:
    if _ptrace(request, tid, address, data) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
