"""The child process that takes the stacks of some processes. Each line that it prints replaces the one before."""

import os
import re
import resource
import signal
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from hpcprof.child import attach_to_parent
from hpcprof.errors import HpcprofError
from hpcprof.record.stacks import refusals
from hpcprof.record.stacks.threads import MACHINES, Thread, copy_thread
from hpcprof.record.stacks.unwinder import Unwinder, module_name
from hpcprof.store.stacks import Frame, Snapshot, Stack, pack

_MOST_THREADS = 1024
_MOST_FRAMES = 128
_MAPS_PYTHON = re.compile(rb"/(lib)?python\d[^/\n]*$", re.MULTILINE)


def main(arguments: list[str]) -> None:
    seconds, time_ns, quiet_ns, *pids = map(int, arguments)
    # Our own limit, for the recorder may be held up by its file system. It ignores every signal, and we inherit that.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    signal.alarm(seconds)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    channel = attach_to_parent()
    stacks: dict[tuple[int, int], Stack] = {}
    problems: dict[str, None] = {}
    for pid in pids:
        for step in _take(pid):
            if isinstance(step, str):
                problems[step] = None
            else:
                stacks |= {(pid, tid): stack for tid, stack in step.items()}
            alike = [stack._replace(threads=count) for stack, count in Counter(stacks.values()).items()]
            alike.sort(key=lambda stack: (not stack.main, not stack.python, stack.state == "S"))
            print(pack(Snapshot(time_ns, quiet_ns, tuple(alike), tuple(problems))), file=channel, flush=True)


def _take(pid: int) -> Iterator[dict[int, Stack] | str]:
    """Stacks by thread, ever more complete, and problems. So a step that crashes or is too slow loses only itself."""
    try:
        if debugger := refusals.debugger_of(pid):
            yield debugger
            return
        program = module_name(str(Path(f"/proc/{pid}/exe").readlink()))
        memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        unwinder = Unwinder(pid, memory)
        tids = sorted(map(int, os.listdir(f"/proc/{pid}/task")), key=lambda tid: (tid != pid, tid))  # noqa: PTH208
        if len(tids) > _MOST_THREADS:
            yield f"only {_MOST_THREADS:,} threads of a process are read"
        stacks = {}
        for thread in _copies(pid, tids[:_MOST_THREADS], memory):
            addresses, whole = unwinder.addresses(thread, _MOST_FRAMES)
            native = tuple(map(unwinder.frame, addresses))
            stacks[thread.tid] = Stack(program, thread.tid == pid, thread.state, native, whole=whole)
        yield stacks
        if _MAPS_PYTHON.search(Path(f"/proc/{pid}/maps").read_bytes()):
            yield {tid: _with_python(stacks[tid], frames) for tid, frames in _python(pid).items() if tid in stacks}
    except (FileNotFoundError, ProcessLookupError):
        return  # it has ended
    except PermissionError as error:
        yield refusals.explain(pid, error)
    except (HpcprofError, OSError) as error:
        yield str(error)


def _copies(pid: int, tids: list[int], memory: int) -> Iterator[Thread]:
    if not (machine := MACHINES.get(os.uname().machine)):
        raise HpcprofError(f"hpcprof does not know the registers of {os.uname().machine}")
    return filter(None, (copy_thread(machine, pid, tid, memory) for tid in tids))


def _python(pid: int) -> dict[int, list[Frame]]:
    from pystack.engine import get_process_threads

    failure = ""
    for _ in range(3):  # the interpreter runs on, so a read may meet a frame that is changing
        try:
            return {
                thread.tid: [
                    Frame(frame.code.scope, file=frame.code.filename, line=frame.code.location.lineno)
                    for frame in thread.frames
                ][::-1]
                for thread in get_process_threads(pid, stop_process=False)
            }
        except Exception as error:
            failure = " ".join(str(error).split())[:200]
    raise HpcprofError(f"pystack could not read the Python frames ({failure})")


def _with_python(stack: Stack, frames: list[Frame]) -> Stack:
    if not frames:
        return stack
    return stack._replace(python=tuple(frames[:_MOST_FRAMES]), whole=len(frames) <= _MOST_FRAMES)
