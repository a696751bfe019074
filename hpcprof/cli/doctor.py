"""`hpcprof doctor`"""

import argparse
import tempfile
from pathlib import Path

from hpcprof.record.options import OUTPUT

HELP = "say what can be recorded on this node, and what to do about the rest"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    folder = "the folder that you will record into (default: HPCPROF_OUTPUT, or the current one)"
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, default=OUTPUT.value() or ".", help=folder)
    limit = "how long each library may take to answer (default: 60)"
    parser.add_argument("--timeout", metavar="SECONDS", type=_seconds, default=60, help=limit)


def run(args: argparse.Namespace) -> int:
    from hpcprof.doctor.finding import State
    from hpcprof.doctor.node import Node
    from hpcprof.doctor.render import print_findings
    from hpcprof.doctor.sources import examine_all

    try:
        tempfile.gettempdir()
    except FileNotFoundError:  # a read-only container
        tempfile.tempdir = str(args.output.absolute())
    findings = examine_all(Node(args.output, args.timeout))
    print_findings(findings)
    return int(any(finding.state is State.PROBLEM for found in findings.values() for finding in found))


def _seconds(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number of seconds above 0, not {text!r}")
    return int(text)
