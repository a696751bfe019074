"""The note that a recorder leaves when it can no longer write a rank's file.

It is an empty file with all that it says in its name, because a full disk or a spent quota still takes a name.
"""

import errno
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_NAME = re.compile(
    r"rank-([0-9]{1,9})\.stopped-(\w+)\.lost-([0-9]{1,18})(?:\.(exited|signaled)-([0-9]{1,3}))?", re.ASCII
)


class Stop(NamedTuple):
    rank: int
    cause: str  # such as "ENOSPC"; "error" where it was not the system's
    lost: int  # events, beyond those that the rank file counts as dropped
    end_state: str | None = None  # None until the rank has ended, and then `lost` is not final
    exit_code: int | None = None

    @property
    def name(self) -> str:
        ending = f".{self.end_state}-{self.exit_code}" if self.end_state else ""
        return f"rank-{self.rank}.stopped-{self.cause}.lost-{self.lost}{ending}"


def reason_for(cause: str) -> str:
    number = getattr(errno, cause, None)
    return os.strerror(number) if isinstance(number, int) else "the recorder failed; see the job's output"


def stops_in(folder: Path) -> Iterator[Stop]:
    for path in sorted(folder.glob("rank-*.stopped-*")):
        if found := _NAME.fullmatch(path.name):
            rank, cause, lost, state, code = found.groups()
            yield Stop(int(rank), cause, int(lost), state, int(code) if state else None)
