"""Why the system would not let us look into a process."""

import contextlib
import os
from pathlib import Path

from hpcprof.record.stacks.threads import status_of

_YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
_YAMA_LETS = {"1": "only a process's ancestors, or one that it names,", "2": "only administrators", "3": "nobody"}


def debugger_of(pid: int) -> str | None:
    """A process has one tracer at most, and that one came first."""
    if (tracer := status_of(Path(f"/proc/{pid}"))["TracerPid"]) == "0":
        return None
    with contextlib.suppress(OSError):
        return f"a debugger is attached ({status_of(Path('/proc', tracer))['Name']})"
    return "a debugger is attached"


def explain(pid: int, error: OSError, yama: Path = _YAMA) -> str:
    with contextlib.suppress(OSError):
        if debugger := debugger_of(pid):
            return debugger
        if Path(f"/proc/{pid}/mem").stat().st_uid != os.geteuid():
            return "the system refuses ptrace, because the program is setuid, another user's, or not dumpable"
        if (scope := yama.read_text().strip()) in _YAMA_LETS:
            return f"the system refuses ptrace: kernel.yama.ptrace_scope is {scope}, so {_YAMA_LETS[scope]} may use it"
    return f"the system refuses ptrace ({error.strerror}), as a container's or a security module's policy may"
