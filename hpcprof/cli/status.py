"""`hpcprof status DIR`"""

import argparse
import json
from pathlib import Path

from hpcprof.cli.merge import add_jobs

HELP = "show where each rank of a running job is, and whether it hangs"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", type=Path, help="the folder that holds the rank files")
    parser.add_argument("--json", action="store_true", help="print JSON, with the keys of report.json")
    add_jobs(parser)


def run(args: argparse.Namespace) -> int:
    from hpcprof.reduce.status import read_status
    from hpcprof.report.render import print_status

    status = read_status(args.directory, args.jobs)
    if args.json:
        print(json.dumps(status))
    else:
        print_status(status)
    return 0
