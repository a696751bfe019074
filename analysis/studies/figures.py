"""What the studies share: their command line's ending, and the look of their figures."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcprof.errors import HpcprofError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Report = dict[str, Any]

MS = 1e6
# Okabe and Ito's, which stay apart for the colour-blind.
BLUE, SKY, GREEN, ORANGE, RED, PINK, GREY = "#0072B2", "#56B4E9", "#009E73", "#E69F00", "#D55E00", "#CC79A7", "#BBBBBB"


def run_study(
    parser: argparse.ArgumentParser, plot: str, study: Callable[[argparse.Namespace, "Figure"], None]
) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default=Path(plot), help="a PNG, SVG or PDF (default: %(default)s)"
    )
    args = parser.parse_args()
    try:
        from matplotlib.figure import Figure
    except ImportError:
        sys.exit(f"{parser.prog}: the plot needs matplotlib: pip install matplotlib")
    figure = Figure(figsize=(11, 4.5), dpi=120, layout="constrained")
    if args.output.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        parser.error(f"{args.output} does not end in .png, .svg or .pdf")
    try:
        study(args, figure)
        figure.savefig(args.output)
    except (HpcprofError, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")
    print(f"Wrote {args.output}")


def pass_on_warnings(directory: Path, report: Report) -> None:
    failed = sum(rank["end_state"] != "exited" or bool(rank["exit_code"]) for rank in report["ranks"])
    for warning in ([f"{failed} of its ranks did not end normally."] if failed else []) + report["warnings"]:
        print(f"{directory}: {printable(warning)}", file=sys.stderr)


def printable(text: str) -> str:
    """Names come from the profiled program."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
