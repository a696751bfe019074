"""`hpcprof diff A B`"""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

from hpcprof.errors import HpcprofError

HELP = "say what changed from run A to run B, by kernel, call and region"
_STATUS = {"passed": 0, "failed": 3, "undecided": 4}  # 1 and 2 are bad input


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", type=Path, help="the folder of the baseline, merged or not")
    parser.add_argument("b", metavar="B", type=Path, help="the folder of the run to compare with it")
    parser.add_argument("--flat", action="store_true", help="list every name, and not only the largest changes")
    parser.add_argument("--json", action="store_true", help="print the whole comparison as JSON")
    parser.add_argument(
        "--fail-above",
        metavar="N%",
        type=_percentage,
        help="exit with 3 if B's elapsed time exceeds A's by more than this, and with 4 if the runs cannot show it",
    )
    parser.add_argument(
        "--on",
        metavar="NAME",
        action="append",
        help="test this region, kernel, copy or call instead, by its time on the slowest rank; may be repeated",
    )
    parser.add_argument(
        "--allow-partial",
        action="store_true",
        help="test what was recorded, even if a run was paused, lacks ranks or events, or was recorded differently",
    )


def run(args: argparse.Namespace) -> int:
    if args.fail_above is None and (args.on or args.allow_partial):
        raise HpcprofError(f"{'--on' if args.on else '--allow-partial'} needs --fail-above, as in --fail-above 5%")
    from hpcprof.diff.check import check
    from hpcprof.diff.comparison import compare
    from hpcprof.diff.text import diff_sections
    from hpcprof.report.render import print_sections

    diff = compare(_report(args.a), _report(args.b))
    diff["a"]["directory"], diff["b"]["directory"] = str(args.a), str(args.b)
    diff["check"] = None if args.fail_above is None else check(diff, args.fail_above, args.on or [], args.allow_partial)
    if args.json:
        print(json.dumps(diff, indent=1))
    else:
        print_sections(diff_sections(diff, args.flat))
    return _STATUS[diff["check"]["outcome"]] if diff["check"] else 0


def _report(directory: Path) -> dict[str, Any]:
    from hpcprof.reduce.outputs import current_report
    from hpcprof.reduce.pipeline import reduce_locally

    report = current_report(directory)
    if report is None:
        report = reduce_locally(directory)
        print(f"hpcprof: {directory} has no up-to-date merge, so its rank files were read", file=sys.stderr)
    return report


def _percentage(text: str) -> str:
    """A bare 0.05 could mean either of two things. It stays text so that the limit is exact."""
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})?%", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage such as 5% or 0.5%")
    return text[:-1]
