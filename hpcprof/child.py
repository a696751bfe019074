"""Both ends of a Python child process that calls a vendor's library, which may crash, hang or print."""

import ctypes
import os
import signal
import sys
from pathlib import Path
from typing import TextIO

_PR_SET_PDEATHSIG = 1
# -I hides the job's PYTHON* settings, and with them the folders of `pip install --user` and `--target`.
_BOOTSTRAP = (
    "import site, sys; own = sys.argv[1]; own in sys.path or sys.path.insert(0, own) or site.addsitedir(own); "
    "from {} import main; sys.exit(main(sys.argv[2:]))"
)


def command(module: str, *arguments: str) -> list[str]:
    """Runs `main(arguments)` of a module of this package."""
    return [sys.executable, "-I", "-c", _BOOTSTRAP.format(module), str(Path(__file__).parents[1]), *arguments]


def end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def attach_to_parent() -> TextIO:
    """In the child: it will end with its parent, and only the stream returned leads to the parent's pipe."""
    end_with_parent()
    channel = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return channel


def describe_ending(status: int) -> str:
    """`status` is as `subprocess` gives it."""
    return f"crashed ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
