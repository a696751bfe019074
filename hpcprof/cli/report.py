"""`hpcprof report DIR`"""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from hpcprof.errors import HpcprofError

HELP = "print the report of DIR again"
_MOST_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", type=Path, help="the folder that holds the rank files")
    parser.add_argument("--flat", action="store_true", help="list every kernel, call and region by name")
    parser.add_argument(
        "--channel",
        metavar="NAME",
        action="append",
        help="make the regions of this channel alone, such as an NVTX domain or 'default'; may be repeated",
    )


def run(args: argparse.Namespace) -> int:
    from hpcprof.reduce.outputs import current_report
    from hpcprof.reduce.pipeline import reduce_locally
    from hpcprof.report.render import print_report

    report = current_report(args.directory)
    if args.channel:
        report = _of_channels(args.directory, args.channel, report)
    elif report is None:
        report = reduce_locally(args.directory)
        print("hpcprof: no up-to-date merge, so this is from the rank files; `hpcprof merge` saves it", file=sys.stderr)
    print_report(report, args.flat)
    return 0


def _of_channels(directory: Path, names: list[str], saved: dict[str, Any] | None) -> dict[str, Any]:
    """Leaving a channel out changes what nests in what, so this takes the rank files."""
    from hpcprof.reduce.pipeline import reduce_locally
    from hpcprof.reduce.region_labels import DEFAULT_CHANNEL, MOST_CHANNELS

    # As the reader spells the bytes of a name that are not UTF-8.
    channels = frozenset(os.fsencode(name).decode(errors="backslashreplace") or DEFAULT_CHANNEL for name in names)
    if saved and len(_channels(saved)) < MOST_CHANNELS:
        _check_channels(channels, _channels(saved))
    report = reduce_locally(directory, channels=channels)
    _check_channels(channels, _channels(report))
    return report


def _channels(report: dict[str, Any]) -> list[str]:
    return list(report["regions"]["channels"]) if report.get("regions") else []


def _check_channels(wanted: frozenset[str], known: list[str]) -> None:
    if unknown := sorted(wanted.difference(known)):
        listed = ", ".join(repr(name[:60]) for name in known[:_MOST_LISTED])
        more = f" and {len(known) - _MOST_LISTED:,} more" if len(known) > _MOST_LISTED else ""
        existing = f"its channels are {listed}{more}" if known else "it recorded no regions"
        raise HpcprofError(f"this run has no channel {unknown[0]!r}: {existing}")
