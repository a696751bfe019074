"""Profile every rank of an MPI and GPU program, and read the result."""

from __future__ import annotations

# Every rank imports this package from one file system, so it loads nothing else, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike

    from hpcprof.api.run import Run

__version__ = "0.1.0"


def open(directory: str | PathLike[str]) -> Run:
    """The newest launch under `directory`, merged or not."""
    from hpcprof.api.run import Run

    return Run(directory)
