"""Where rank files go: DIR/<launch>/rank-<n>.h5, and never over another file."""

import contextlib
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from hpcprof.record import options
from hpcprof.record.launchers import Placement
from hpcprof.store.placing import placed

Result = TypeVar("Result")


def output_directory(placement: Placement) -> Path:
    return Path(options.OUTPUT.value() or f"hpcprof-{placement.run}")


def launch_directory(placement: Placement) -> Path:
    return output_directory(placement) / placement.run


def claim(placement: Placement, create: Callable[[Path], Result]) -> tuple[Path, Result]:
    """Calls `create` on one path after another until it does not raise FileExistsError."""
    for attempt in itertools.count(1):
        folder = launch_directory(placement) / (str(attempt) if attempt > 1 else "")
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"rank-{placement.rank}.h5"
        with contextlib.suppress(FileExistsError):
            return path, create(path)
    raise AssertionError


def move(source: Path, placement: Placement) -> Path:
    def rename(target: Path) -> None:
        with placed(target) as draft:
            source.replace(draft)

    return claim(placement, rename)[0]


def remove_if_empty(placement: Placement) -> None:
    """Only for a launch of one rank: in a larger one, another rank may be about to create its file."""
    with contextlib.suppress(OSError):
        launch_directory(placement).rmdir()
        if not options.OUTPUT.value():
            output_directory(placement).rmdir()
