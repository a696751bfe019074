"""What an import tells the user: which file became which rank and why, and what was left out."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from hpcprof.importers.pipeline import Outcome
from hpcprof.importers.ranks import Placed
from hpcprof.reduce.wording import counted, rank_list, shortened

_MOST_LINES = 8
_ORIGINS = {"trace": "as the trace says", "path": "as the path says", "order": "by the order of files and processes"}


def account(outcome: Outcome) -> Iterator[str]:
    parts = [part for placed in outcome.ranks for part in placed.parts]
    events, files = sum(part.events.total() for part in parts), {part.path for part in parts}
    formats = ", ".join(dict.fromkeys(part.format for part in parts))
    yield f"Imported {counted(events, 'event')} from {counted(len(files), 'file')} ({formats})."
    for origin, words in _ORIGINS.items():
        if ranks := [placed for placed in outcome.ranks if placed.rank_from == origin]:
            numbers = rank_list(placed.rank for placed in ranks).capitalize()
            yield from _listed(f"{numbers}, {words}:", [_source_of(placed) for placed in ranks])
    skipped = sum((file.skipped for file in outcome.files), Counter[str]())
    yield from _listed("Skipped:", [f"{kind}: {count:,}" for kind, count in skipped.most_common()], most=32)
    again = dict.fromkeys(str(part.path) for placed in outcome.ranks for part in placed.passed_over)
    yield from _listed("Left out, since another format has the same process:", list(again))
    yield from _listed("Left out, since they are in no known format:", [str(path) for path in outcome.unknown])
    yield from _listed("Warnings:", list(_warnings(outcome)))
    yield f"For the report, run: hpcprof merge {shlex.quote(str(outcome.folder.parent))}"


def _source_of(placed: Placed) -> str:
    first, *others = sorted(placed.parts, key=lambda part: -part.events.total())
    more = f" and {counted(len(others), 'more file')}" if others else ""
    return f"{placed.rank}: {first.path}{more}" + (f", process {first.pid}" if first.pid else "")


def _warnings(outcome: Outcome) -> Iterator[str]:
    paths: dict[str, list[Path]] = defaultdict(list)
    for file in outcome.files:
        for clause in file.warnings:
            paths[clause].append(file.path)
    for clause, (first, *others) in paths.items():
        yield f"{first}{f' and {len(others):,} more' if others else ''}: {clause}"


def _listed(title: str, lines: Sequence[str], most: int = _MOST_LINES) -> Iterator[str]:
    if lines:
        yield title
        yield from (f"  {shortened(line, 400)}" for line in lines[:most])
    if len(lines) > most:
        yield f"  and {len(lines) - most:,} more"
