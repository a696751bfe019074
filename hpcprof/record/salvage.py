"""What is left of a recorder once it cannot write: it keeps the rings empty, and counts what is lost."""

import contextlib
import errno
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from hpcprof.record import paths, selection
from hpcprof.record.launchers import Placement
from hpcprof.store.stops import Stop

if TYPE_CHECKING:
    from hpcprof.record.tally import Tally

_NOTE_EVERY_SECONDS = 10  # thousands of ranks share the file system's server for names


def cause_of(error: Exception) -> tuple[str, str]:
    """The name of the system's error, and words for it. HDF5 buries the number in a long message."""
    text = " ".join(str(error).split())
    buried = re.search(r"errno = (\d+)", text)
    number = int(buried[1]) if buried else getattr(error, "errno", None)
    if number is None or number not in errno.errorcode:
        return "error", text or type(error).__name__
    return errno.errorcode[number], os.strerror(number)


class Salvage:
    """`files` has those that were open. `task` is the rank whose exit status the recorder learns."""

    def __init__(self, tally: "Tally", cause: str, task: Placement, files: Mapping[Placement, Path]) -> None:
        self._tally, self._cause, self._task, self._files = tally, cause, task, files
        self._notes: dict[Placement, Path] = {}
        self._due = 0.0

    def harvest(self) -> None:
        self._tally.harvest(everything=False)

    def flush(self) -> None:
        self._tally.harvest(everything=True)
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _NOTE_EVERY_SECONDS
            for placement, lost in self._losses().items():
                self._note(placement, Stop(placement.rank, self._cause, lost))

    def close(self, end_ns: int, end_state: str, exit_code: int) -> None:
        self._tally.harvest(everything=True)
        losses = self._losses()
        for placement, lost in losses.items():
            stop = Stop(placement.rank, self._cause, lost)
            # A worker's status goes to its own launcher. Only that launcher's success says what it was.
            if exit_code == 0 or set(self._tally.unsaved) <= {self._task}:
                stop = stop._replace(end_state=end_state, exit_code=exit_code)
            self._note(placement, stop)

    def _losses(self) -> dict[Placement, int]:
        unsaved = self._tally.unsaved
        if set(unsaved) <= {self._task} and len(self._files) <= 1:  # MPI may have given the task another rank
            return {next(iter(self._files), self._task): unsaved[self._task]}
        return {placement: unsaved[placement] for placement in (*self._files, *unsaved)}

    def _note(self, placement: Placement, stop: Stop) -> None:
        if not selection.is_selected(placement):
            return
        folder = self._files[placement].parent if placement in self._files else paths.launch_directory(placement)
        with contextlib.suppress(OSError):
            if placement in self._notes:
                self._notes[placement].replace(folder / stop.name)
            else:
                folder.mkdir(parents=True, exist_ok=True)
                (folder / stop.name).touch()
            self._notes[placement] = folder / stop.name
