"""`hpcprof report DIR`"""

import argparse
import sys
from pathlib import Path

HELP = "print the report of DIR again"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", type=Path, help="the folder that holds the rank files")
    parser.add_argument("--flat", action="store_true", help="list every kernel, call and marker by name")


def run(args: argparse.Namespace) -> int:
    from hpcprof.reduce.outputs import current_report
    from hpcprof.reduce.pipeline import reduce_locally
    from hpcprof.report.render import print_report

    report = current_report(args.directory)
    if report is None:
        report = reduce_locally(args.directory)
        print("hpcprof: no up-to-date merge, so this is from the rank files; `hpcprof merge` saves it", file=sys.stderr)
    print_report(report, args.flat)
    return 0
