"""`hpcprof import -o DIR PATH...`"""

import argparse
from collections import Counter
from pathlib import Path

from hpcprof.reduce.wording import rank_list

HELP = "turn other profilers' traces into rank files"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="a trace, gzipped or not, or a folder")
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, required=True, help="where the rank files go")


def run(args: argparse.Namespace) -> int:
    from hpcprof.importers.pipeline import import_traces

    outcome = import_traces(args.paths, args.output)
    for origin in sorted({placed.rank_from for placed in outcome.ranks}):
        print(f"Ranks from the {origin}: {rank_list([p.rank for p in outcome.ranks if p.rank_from == origin])}")
    for kind, count in sum((file.skipped for file in outcome.files), Counter[str]()).most_common():
        print(f"Skipped {count:,} {kind}")
    for file in outcome.files:
        for clause in file.warnings:
            print(f"Warning: {file.path}: {clause}")
    return 0
