"""Finds the rank files under a folder and tells one launch's from another's."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcprof.errors import HpcprofError, RankFileError
from hpcprof.store.info import RankInfo, Status
from hpcprof.store.reader import RankReader
from hpcprof.store.stops import reason_for, stops_in

# A recorder flushes every second. The margin covers wall clocks that differ, and a file system's caching.
_MAYBE_ALIVE_NS = 60 * 10**9
_HEARTBEAT_WAIT_SECONDS = 2.5


@dataclass
class RankFile:
    path: Path
    info: RankInfo
    status: Status

    @property
    def made_wall_ns(self) -> int:
        """An import is as new as the moment at which it was made, however old its trace."""
        imported = self.info.imported.get("wall_ns")
        return imported if isinstance(imported, int) else self.info.start_wall_ns

    @property
    def last_wall_ns(self) -> int:
        return self.info.start_wall_ns + self.status.time_ns - self.info.start_ns


@dataclass
class Launch:
    key: str
    files: list[RankFile]  # sorted by rank. `end_state` is "running" only where the file was seen to grow.
    unreadable: list[RankFileError]  # files that may belong to this launch
    older: list[str]  # the keys of the other launches under the folder, newest first

    @property
    def size(self) -> int:
        return max(max(file.info.size, file.info.rank + 1) for file in self.files)


Inspection = RankFile | RankFileError
Inspector = Callable[[Sequence[Path]], Iterable[Inspection]]


def inspect(path: Path) -> Inspection:
    try:
        with RankReader(path) as reader:
            return RankFile(path, reader.info, reader.status)
    except RankFileError as error:
        return error


def newest_launch(directory: Path, inspect_all: Inspector = lambda paths: map(inspect, paths)) -> Launch:
    """`inspect_all` applies `inspect` to each path, in parallel if the caller has the means."""
    found = list(inspect_all(find_rank_files(directory)))
    readable = [item for item in found if isinstance(item, RankFile)]
    unreadable = [item for item in found if isinstance(item, RankFileError)]
    if not readable:
        others = f" (nor can the {len(unreadable) - 1} other rank files be read)" if len(unreadable) > 1 else ""
        raise HpcprofError(f"{unreadable[0]}{others}")
    files, *older = sorted(_group(readable), key=lambda group: -min(file.made_wall_ns for file in group))
    _refuse_duplicates(files)
    elsewhere = {file.path.parent for group in older for file in group} - {file.path.parent for file in files}
    return Launch(
        key=files[0].info.run,
        files=_settle_unfinished(sorted(files, key=lambda file: file.info.rank), inspect_all),
        unreadable=[error for error in unreadable if Path(error.path).parent not in elsewhere],
        older=[group[0].info.run for group in older],
    )


def find_rank_files(directory: Path) -> list[Path]:
    if not directory.is_dir():
        raise HpcprofError(f"{directory}: {'not a folder' if directory.exists() else 'no such folder'}")
    paths = sorted(path for path in directory.rglob("rank-*.h5") if path.stem.removeprefix("rank-").isdecimal())
    if not paths:
        stop = next((stop for note in directory.rglob("rank-*.stopped-*") for stop in stops_in(note.parent)), None)
        why = (
            f"they could not be written ({reason_for(stop.cause)})" if stop else "record some with `hpcprof -o DIR APP`"
        )
        raise HpcprofError(f"{directory}: holds no rank files (rank-<n>.h5); {why}")
    return paths


def _group(files: list[RankFile]) -> list[list[RankFile]]:
    by_key = defaultdict(list)
    for file in files:
        by_key[file.info.run].append(file)
    return [group for same_key in by_key.values() for group in _split_by_time(same_key)]


def _split_by_time(files: list[RankFile]) -> list[list[RankFile]]:
    """Launchers reuse keys (a port, a process id). A rank that starts again after all have ended begins a launch."""
    groups: list[list[RankFile]] = [[]]
    ranks: set[int] = set()
    busy_until = 0
    pause = 0  # where in the last group the latest gap in time is
    for file in sorted(files, key=lambda file: file.info.start_wall_ns):
        if file.info.start_wall_ns > busy_until:
            pause = len(groups[-1])
        if file.info.rank in ranks and pause:
            groups[-1:] = [groups[-1][:pause], groups[-1][pause:]]
            ranks = {member.info.rank for member in groups[-1]}
            pause = 0
        groups[-1].append(file)
        ranks.add(file.info.rank)
        busy_until = max(busy_until, file.last_wall_ns)
    return groups


def _refuse_duplicates(files: list[RankFile]) -> None:
    seen: dict[int, Path] = {}
    for file in files:
        first = seen.setdefault(file.info.rank, file.path)
        if first != file.path:
            raise HpcprofError(
                f"{first} and {file.path} are both rank {file.info.rank} of launch {file.info.run}: move one away"
            )


def _settle_unfinished(files: list[RankFile], inspect_all: Inspector) -> list[RankFile]:
    """A file that was never closed belongs to a rank that still runs, or to one whose recorder was killed."""
    unfinished = [file for file in files if file.info.end_state == "running"]
    silent = {file.path: file for file in unfinished if time.time_ns() - file.last_wall_ns < _MAYBE_ALIVE_NS}
    alive: dict[Path, RankFile] = {}
    deadline = time.monotonic() + _HEARTBEAT_WAIT_SECONDS
    last_look = False
    while silent and not last_look:
        time.sleep(0.25)
        last_look = time.monotonic() > deadline
        for now in list(inspect_all(list(silent))):
            if isinstance(now, RankFile) and now.status.time_ns != silent[now.path].status.time_ns:
                alive[now.path] = now
                del silent[now.path]
    for file in unfinished:
        file.info = dataclasses.replace(file.info, end_state="lost")
    return [alive.get(file.path, file) for file in files]
