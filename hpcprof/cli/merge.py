"""`hpcprof merge DIR`"""

import argparse
import os
import signal
from pathlib import Path

from hpcprof.cli.signals import exiting_on
from hpcprof.record.launchers import place_task

HELP = "combine the rank files in DIR into merged.h5, report.json and report.html, and print the report"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", type=Path, help="the folder that holds the rank files")
    add_jobs(parser)
    parser.add_argument(
        "--partitions",
        metavar="N",
        type=positive,
        help="pieces to divide the matching into; more need less memory (default: one per million MPI events)",
    )
    parser.add_argument("--scratch", metavar="PATH", type=Path, help="where to put temporary files (default: TMPDIR)")


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-j", "--jobs", metavar="N", type=positive, help="processes to use (default: one per core, at most 8)"
    )


def run(args: argparse.Namespace) -> int:
    if place_task(os.environ).rank != 0:
        return 0
    with exiting_on(signal.SIGTERM):
        _merge(args)
    return 0


def _merge(args: argparse.Namespace) -> None:
    from hpcprof.reduce.outputs import fingerprint, write_outputs
    from hpcprof.reduce.pipeline import reduce_locally
    from hpcprof.report.page import as_html
    from hpcprof.report.render import print_report

    sources = fingerprint(args.directory)
    report = reduce_locally(args.directory, args.jobs, args.partitions, args.scratch)
    try:
        write_outputs(args.directory, report, as_html(report), sources)
    finally:
        print_report(report)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)
