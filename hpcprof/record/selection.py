"""The part of a run that the recorder itself leaves out: ranks not in --ranks, and time by --delay and --duration.

Also the complaints about a --ranks or --channels that selects nothing.
"""

import os
from collections.abc import Callable

import numpy as np

from hpcprof.rank_lists import parse_ranks
from hpcprof.record import options
from hpcprof.record.launchers import Placement
from hpcprof.store.codec import Blocks, Columns

_WINDOW_VARIABLE = "HPCPROF_WINDOW"  # the supervisor's: two times on the node's clock
_NEVER = 2**63 - 1


def is_selected(placement: Placement) -> bool:
    """A process that seems to be alone is always recorded: MPI_Init may yet give it another rank."""
    return placement.size == 1 or not options.RANKS.value() or any(placement.rank in span for span in _spans())


def complaint(placement: Placement) -> str | None:
    """For a --ranks that names no rank of this launch."""
    if not options.RANKS.value() or not placement.size or any(span[0] < placement.size for span in _spans()):
        return None
    outcome = "it was recorded all the same" if placement.size == 1 else "nothing was recorded"
    return f"--ranks {options.RANKS.value()} names no rank of this launch, which has {placement.size}; {outcome}"


def _spans() -> list[range]:
    return parse_ranks(options.RANKS.value())


class NamedChannels:
    """Those that --channels asks for, until each has had a marker. `texts` is the collector's list, which grows."""

    def __init__(self, texts: list[bytes]) -> None:
        self._texts = texts
        entries = options.CHANNELS.value().split(",")
        self._unseen = {entry.removeprefix("+") for entry in entries if entry and not entry.startswith("-")}

    def note(self, blocks: Blocks) -> None:
        for table, rows in blocks if self._unseen else ():
            if table == "marker_api":
                self._unseen -= {os.fsdecode(self._texts[text]) or "default" for text in np.unique(rows["domain"])}

    def complaint(self) -> str | None:
        names = " or ".join(map(repr, sorted(self._unseen)))
        return f"Nothing was recorded in a channel named {names}, which --channels asks for." if names else None


class Deadlines:
    """The rows of `pauses` for one rank."""

    def __init__(self, start_ns: int) -> None:
        first, last = map(int, os.environ.get(_WINDOW_VARIABLE, f"0 {_NEVER}").split())
        pauses = [("--delay", start_ns, first), ("--duration", max(start_ns, last), _NEVER)]
        self._ahead = [(name, start, end) for name, start, end in pauses if start < end]

    def advance(self, now_ns: int, intern: Callable[[str], int]) -> tuple[list[Columns], list[Columns]]:
        """The pauses that have ended since the last call, and the one that lasts."""
        ended: list[Columns] = []
        lasting: list[Columns] = []
        for name, start, end in self._ahead:
            if start <= now_ns:
                row = {"start": start, "end": min(end, now_ns), "name": intern(name), "unfinished": end > now_ns}
                columns = {key: np.array([value]) for key, value in {**row, "pid": 0, "tid": 0}.items()}
                (lasting if end > now_ns else ended).append(columns)
        del self._ahead[: len(ended)]
        return ended, lasting
