"""`hpcprof run`. The native supervisor does the work and reads the options; this describes them and starts it."""

import argparse
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from hpcprof.errors import HpcprofError
from hpcprof.record.options import OPTIONS

HELP = "record a program, and exit as it did (the word `run` may be left out)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "hpcprof [run] [options] [--] APP [ARGS...]"
    for option in OPTIONS:
        default = f" (default: {option.default})" if option.default else ""
        flags = [flag for flag in (option.short_flag, option.flag) if flag]
        if option.metavar:
            parser.add_argument(*flags, metavar=option.metavar, help=f"{option.help}{default}; also {option.variable}")
        else:
            parser.add_argument(*flags, action="store_true", help=f"{option.help}; also {option.variable}=1")


def become_supervisor(arguments: list[str]) -> NoReturn:
    """Undoes what Python's start has changed, so that the application inherits what `python -m hpcprof` was given."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    environment = dict(entry.partition(b"=")[::2] for entry in entries if entry.find(b"=") > 0)
    environment[b"HPCPROF_PYTHON"] = os.fsencode(sys.executable)
    # Not relative to this file: in a checkout, the sources hide the installed package.
    for folder in sys.path:
        if (supervisor := Path(folder, "hpcprof/native/hpcprof")).is_file():
            os.execve(supervisor, ["hpcprof", *arguments], environment)
    raise HpcprofError("recording needs the compiled parts: run `pip install .` first")
