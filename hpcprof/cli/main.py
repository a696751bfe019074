"""Picks the command, and turns bad input into one line and an exit status."""

import argparse
import atexit
import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Iterator

from hpcprof import __version__
from hpcprof.cli import run
from hpcprof.errors import HpcprofError
from hpcprof.record.options import COMMANDS

_HELP_FLAGS = ("-h", "--help")
_ARRAY_COMMANDS = ("diff", "export", "import", "merge", "report")


def main(arguments: list[str]) -> int:
    asks_for_help = len(arguments) == 2 and arguments[0] == "run" and arguments[1] in _HELP_FLAGS
    try:
        if arguments and arguments[0] not in (*COMMANDS, *_HELP_FLAGS, "--version") and not asks_for_help:
            run.become_supervisor(arguments)
        parsed = _parser(arguments[0] if arguments else "").parse_args(arguments)
        with _tuned_for_arrays() if parsed.command in _ARRAY_COMMANDS else contextlib.nullcontext():
            status: int = importlib.import_module(f"hpcprof.cli.{parsed.command}").run(parsed)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # `hpcprof report DIR | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (HpcprofError, OSError) as error:
        print(f"hpcprof: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


@contextlib.contextmanager
def _tuned_for_arrays() -> Iterator[None]:
    """Python would look for cycles over and over as modules load and unload, and BLAS start a thread on every core."""
    thresholds, threads = gc.get_threshold(), os.environ.get("OPENBLAS_NUM_THREADS")
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        if threads is None:
            del os.environ["OPENBLAS_NUM_THREADS"]


def _parser(wanted: str) -> argparse.ArgumentParser:
    """Loads the other commands only where they may have to be listed."""
    parser = argparse.ArgumentParser(
        prog="hpcprof",
        description="Record with `srun hpcprof -o DIR ./app`, then see where the time went with `hpcprof merge DIR`.",
        epilog="`hpcprof COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"hpcprof {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in (wanted,) if wanted in COMMANDS else ("run", *COMMANDS):
        module = importlib.import_module(f"hpcprof.cli.{name}")
        module.add_arguments(commands.add_parser(name, help=module.HELP, description=module.HELP))
    return parser
