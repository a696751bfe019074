"""`hpcprof export DIR --format FORMAT -o PATH`"""

import argparse
import importlib
import re
import signal
import sys
import textwrap
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from hpcprof.cli.signals import exiting_on
from hpcprof.errors import HpcprofError
from hpcprof.exporters import FORMATS, OLD_CTF, Format
from hpcprof.rank_lists import parse_ranks

if TYPE_CHECKING:
    from hpcprof.exporters.selection import Selection

HELP = "write the events of DIR for Perfetto, Trace Compass, Vampir and ViTE, or a spreadsheet"
_UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", type=Path, help="the folder that holds the rank files")
    parser.add_argument("-f", "--format", choices=FORMATS, required=True)
    parser.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        type=Path,
        required=True,
        help="a file for perfetto, and otherwise a folder; with csv, a name that ends in .csv gets the events alone",
    )
    parser.add_argument("--ranks", metavar="LIST", help="these ranks only, as in 0-3,7")
    parser.add_argument("--start", metavar="TIME", type=_time, help="from this time in the report, as in 1.5s or 20ms")
    parser.add_argument("--end", metavar="TIME", type=_time, help="until this time")
    parser.add_argument(
        "--ctf-kind",
        choices=("barectf", "rocprof"),
        help="barectf, the default, suits today's Trace Compass, and rocprof those from before 2024",
    )


def run(args: argparse.Namespace) -> int:
    from hpcprof.exporters import destination
    from hpcprof.exporters.selection import Selection
    from hpcprof.exporters.source import Window
    from hpcprof.reduce.wording import counted, rank_list, size

    if args.ctf_kind and args.format != "ctf":
        raise HpcprofError("--ctf-kind goes with --format ctf")
    kind = OLD_CTF if args.ctf_kind == "rocprof" else FORMATS[args.format]
    ranks = None if args.ranks is None else parse_ranks(args.ranks)
    output = destination.resolved(args.output)
    destination.check(output, kind)
    # A signal that is ignored, as under nohup, stays so.
    fatal = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    with exiting_on(*fatal):
        selection = Selection(args.directory, ranks, Window(args.start, args.end))
        if count := selection.events_if_over(kind.most_events):
            _say(f"hpcprof: {_too_large(selection, kind, count)}", sys.stderr)
        with destination.replacing(output, kind) as partial:
            notes = importlib.import_module(f"hpcprof.exporters.{kind.module}").write(selection, partial)
    for warning in selection.warnings:
        _say(f"hpcprof: {warning}", sys.stderr)
    events = counted(selection.exported.total() - selection.exported["pauses"], "event")
    whose = rank_list(file.info.rank for file in selection.files)
    _say(" ".join([f"Wrote {events} of {whose} to {args.output} ({size(destination.size_of(output))}).", *notes]))
    return 0


def _too_large(selection: "Selection", kind: Format, count: int) -> str:
    """The options assume that events are spread evenly, with a fifth to spare."""
    share = 0.8 * kind.most_events / count
    start, end = selection.window.start or 0, min(selection.window.end or selection.end_ns, selection.end_ns)
    middle, half = (start + end) / 2, share * (end - start) / 2
    decimals = max(0, 11 - len(str(int(half))))
    options = [f"--start {(middle - half) / 1e9:.{decimals}f}s --end {(middle + half) / 1e9:.{decimals}f}s"]
    if kept := [file.info.rank for file in selection.files[: int(share * len(selection.files))]]:
        if len(kept) > 1 and kept[-1] - kept[0] == len(kept) - 1:
            options.append(f"--ranks {kept[0]}-{kept[-1]}")
        else:
            options.append(f"--ranks {','.join(map(str, kept[:8]))}")
    return (
        f"These are {count:,} events, and {kind.reader} may not open more than {kind.most_events:,}. All are being "
        f"written. For less, stop this and use options such as {' or '.join(options)}"
    )


def _say(text: str, stream: TextIO | None = None) -> None:
    from hpcprof.reduce.wording import printable

    print(textwrap.fill(printable(text), 80, break_on_hyphens=False, break_long_words=False), file=stream, flush=True)


def _time(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]*)?|\.[0-9]+) ?(ns|us|ms|s|m|h|)", text.replace("\N{MICRO SIGN}", "u"))
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 1.5s, 20ms, 300us or 2m")
    return min(round(Decimal(found[1]) * _UNITS[found[2]]), 2**61)
