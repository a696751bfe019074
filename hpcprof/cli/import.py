"""`hpcprof import -o DIR PATH...`"""

import argparse
import signal
from pathlib import Path

from hpcprof.cli.merge import positive
from hpcprof.cli.signals import exiting_on

HELP = "turn traces of PyTorch, rocprofv3, Nsight Systems and ROCm's CTF plugins into rank files"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="a trace, gzipped or not, or a folder")
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, required=True, help="where the rank files go")
    parser.add_argument("-j", "--jobs", metavar="N", type=positive, help="processes to use (default: one per core)")
    parser.add_argument("--scratch", metavar="PATH", type=Path, help="where to put temporary files (default: TMPDIR)")


def run(args: argparse.Namespace) -> int:
    from hpcprof.importers.account import account
    from hpcprof.importers.pipeline import import_traces

    with exiting_on(signal.SIGTERM):
        outcome = import_traces(args.paths, args.output, args.jobs, args.scratch)
    for line in account(outcome):
        print(line if line.isprintable() else line.encode("unicode_escape").decode())
    return 0
