"""Profile every rank of an MPI and GPU program, and read the result."""

from __future__ import annotations

# Every rank imports this package from one file system, so it loads nothing else, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike

    from hpcprof.api.run import Run
    from hpcprof.collection.collector import Collector as Collector
    from hpcprof.errors import CollectorWarning as CollectorWarning
    from hpcprof.regions import Region as Region
    from hpcprof.regions import disable_channel as disable_channel
    from hpcprof.regions import enable_channel as enable_channel
    from hpcprof.regions import mark as mark
    from hpcprof.regions import pause as pause
    from hpcprof.regions import region as region
    from hpcprof.regions import resume as resume

__version__ = "0.1.0"

# The module of each name that is loaded at its first use.
_LAZY = dict.fromkeys(("Region", "disable_channel", "enable_channel", "mark", "pause", "region", "resume"), "regions")
_LAZY |= {"Collector": "collection.collector", "CollectorWarning": "errors"}

if not TYPE_CHECKING:  # a type checker would take it to mean that any name exists

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'hpcprof' has no attribute {name!r}")
        value = globals()[name] = getattr(__import__(f"hpcprof.{_LAZY[name]}", fromlist=[name]), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})


def get_include() -> str:
    """The folder of hpcprof.h and hpcprof.f90."""
    from pathlib import Path

    return str(Path(__file__).with_name("include"))


def open(directory: str | PathLike[str]) -> Run:
    """The newest launch under `directory`, merged or not."""
    from hpcprof.api.run import Run

    return Run(directory)
