"""`hpcprof merge DIR`"""

import argparse
import os
import signal
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from hpcprof.cli.signals import exiting_on
from hpcprof.errors import HpcprofError
from hpcprof.record.launchers import Placement, place_task

if TYPE_CHECKING:
    from hpcprof.reduce.exchange import Workers

HELP = "combine the rank files in DIR into merged.h5, report.json and report.html, and print the report"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", type=Path, help="the folder that holds the rank files")
    add_jobs(parser, "; under a launcher, for each task: one, or srun's --cpus-per-task")
    parser.add_argument(
        "--partitions",
        metavar="N",
        type=positive,
        help="pieces to divide the matching into; more need less memory (default: one per million MPI events)",
    )
    parser.add_argument("--scratch", metavar="PATH", type=Path, help="where to put temporary files (default: TMPDIR)")


def add_jobs(parser: argparse.ArgumentParser, more: str = "") -> None:
    parser.add_argument(
        "-j", "--jobs", metavar="N", type=positive, help=f"processes to use (default: one per core, at most 8{more})"
    )


def run(args: argparse.Namespace) -> int:
    from hpcprof._collector import keep_freed_memory
    from hpcprof.reduce.parallel.crew import OUT_OF_MEMORY
    from hpcprof.reduce.parallel.launched import assist, launched_workers

    keep_freed_memory()  # or the arrays of each step are paged in anew
    placement = place_task(os.environ)
    team = (placement, args.directory, args.jobs or _cores_of_task(placement), args.scratch)
    with exiting_on(signal.SIGTERM):
        if placement.rank != 0:
            return assist(*team)
        # The shell of `srun --pty` has a task's variables, and the other tasks are not running this command.
        alone = placement.size == 1 or os.isatty(0)
        try:
            _merge(args, nullcontext() if alone else launched_workers(*team))
        except MemoryError:
            raise HpcprofError(OUT_OF_MEMORY) from None
    return 0


def _cores_of_task(placement: Placement) -> int:
    cores = os.environ.get("SLURM_CPUS_PER_TASK", "") if placement.launcher == "slurm" else ""
    return max(1, min(int(cores), len(os.sched_getaffinity(0)))) if cores.isdecimal() else 1


def _merge(args: argparse.Namespace, team: "AbstractContextManager[Workers | None]") -> None:
    from hpcprof.reduce.outputs import fingerprint, write_outputs
    from hpcprof.reduce.pipeline import reduce_directory, reduce_locally
    from hpcprof.report.page import as_html
    from hpcprof.report.render import print_report

    with team as workers:
        sources = fingerprint(args.directory)
        if workers:
            report = reduce_directory(args.directory, workers, args.partitions, args.scratch)
        else:
            report = reduce_locally(args.directory, args.jobs, args.partitions, args.scratch)
        # Before MPI ends: where that goes wrong, a launcher kills every task.
        try:
            write_outputs(args.directory, report, as_html(report), sources)
        finally:
            print_report(report)
            sys.stdout.flush()


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)
