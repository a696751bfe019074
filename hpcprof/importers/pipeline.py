"""An import, in order: read every file, settle the ranks, write their files, and only then let them appear in DIR."""

import contextlib
import errno
import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hpcprof.errors import HpcprofError, TraceError
from hpcprof.importers import meter
from hpcprof.importers.assembly import Order, write_rank
from hpcprof.importers.formats import formats, read_file
from hpcprof.importers.ranks import Placed, place
from hpcprof.importers.source import Found, find_files
from hpcprof.importers.trace import Contents
from hpcprof.record.salvage import cause_of
from hpcprof.reduce.exchange import Mail, no_scratch
from hpcprof.reduce.parallel.local import local_workers

# After a failed write, HDF5 tries again whenever the file is let go of. So a worker holds on to it until it ends.
_failures: list[Exception] = []


@dataclass
class Outcome:
    folder: Path
    ranks: list[Placed]
    files: list[Contents]
    unknown: list[Path]  # files inside a folder that are of no known format


def import_traces(
    paths: Sequence[Path], directory: Path, jobs: int | None = None, scratch: Path | None = None
) -> Outcome:
    found = find_files(paths)
    jobs = jobs or len(os.sched_getaffinity(0))
    with _spool_folder(scratch) as spools:
        with meter.metered(len(found)), local_workers(min(jobs, len(found)), scratch) as readers:
            results = list(readers.map("", partial(_read, Path(spools)), found))
        files = [contents for contents in results if contents]
        ranks = place([part for contents in files for part in contents.parts], [reader.NAME for reader in formats()])
        if not ranks:
            what = "no events that hpcprof can use" if files else f"no trace in a known format ({_known()})"
            raise HpcprofError(f"{', '.join(map(str, paths))}: {what}")
        with (
            _staged(directory) as (staging, folder),
            local_workers(min(jobs, len(ranks)), scratch, apart=True) as writers,
        ):
            list(writers.map("writing rank files", _write, _orders(ranks, files, staging, folder.name)))
    unknown = [item.path for item, contents in zip(found, results, strict=True) if not contents]
    return Outcome(folder, ranks, files, unknown)


def _spool_folder(scratch: Path | None) -> "tempfile.TemporaryDirectory[str]":
    try:
        return tempfile.TemporaryDirectory(prefix="hpcprof-import-", dir=scratch)
    except OSError as error:
        raise no_scratch(scratch or "the temporary folder", error) from error


def _known() -> str:
    return ", ".join(reader.NAME for reader in formats())


def _read(spools: Path, item: Found, mail: Mail) -> Contents | None:
    try:
        contents = read_file(item.path, spools)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise no_scratch(spools.parent, error) from error
        raise TraceError(item.path, "", error.strerror or str(error)) from error
    if item.named and not contents:
        raise TraceError(item.path, "", f"not a trace in a known format ({_known()})")
    meter.count(files=1)
    return contents


def _write(order: Order, mail: Mail) -> None:
    try:
        write_rank(order)
    except (OSError, RuntimeError) as error:
        _failures.append(error)
        raise HpcprofError(f"{order.path.parent.parent}: cannot write a rank file ({cause_of(error)[1]})") from None


def _orders(ranks: list[Placed], files: list[Contents], staging: Path, run: str) -> list[Order]:
    size = max(ranks[-1].rank + 1, *(part.size for placed in ranks for part in placed.parts))
    warnings = {file.path: [f"{file.path.name}: {clause}." for clause in file.warnings] for file in files}
    now = time.time_ns()
    return [
        Order(
            placed,
            staging / f"rank-{placed.rank}.part",
            run,
            size,
            now,
            [sentence for part in placed.parts for sentence in warnings[part.path]],
        )
        for placed in ranks
    ]


@contextlib.contextmanager
def _staged(directory: Path) -> Iterator[tuple[Path, Path]]:
    """A folder to write in, and the name that it gets on success. Until then no reader sees a rank file in it."""
    made = [path for path in (directory, *directory.parents) if not path.exists()]
    folder = next(path for n in itertools.count(1) if not (path := directory / f"import-{n}").exists())
    staging = directory / f".{folder.name}.{os.getpid()}"
    try:
        staging.mkdir(parents=True)
        yield staging, folder
        for path in list(staging.iterdir()):
            path.rename(path.with_suffix(".h5"))
        staging.rename(folder)
    except BaseException:
        shutil.rmtree(staging, ignore_errors=True)
        for path in made:
            with contextlib.suppress(OSError):
                path.rmdir()
        raise
