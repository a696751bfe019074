from typing import overload

from hpcprof.store.codec import Array, Columns

class Batch:
    """What one process has done since the last harvest. The counts are totals; text columns number the texts."""

    process: int  # unique within a collector; an exec starts a new one
    pid: int
    description: bytes  # "key=value" entries, each ended by a zero byte
    dropped: int
    stalled_ns: int
    unmatched_pops: int
    damaged: bool
    end_ns: int | None  # set in a process's last batch
    def take_rows(self) -> list[tuple[str, Columns]]:
        """Blocks of rows, each with its table's name."""

    def take_open_rows(self) -> list[tuple[str, Columns]]:
        """The events that are open now, or were when the process ended."""

class Collector:
    """Drains the rings that arrive on `listener`. `ticks` and `ns` were read together before any process recorded."""

    @overload
    def __init__(self, listener: int, ticks: int, ns: int, /) -> None: ...
    @overload
    def __init__(self, listener: int, max_backlog_bytes: int, /) -> None: ...
    def fileno(self) -> int:
        """Readable when a harvest is due."""

    def harvest(self, everything: bool) -> tuple[int, list[bytes], list[Batch]]:
        """The time, the texts that are new (numbered on from the last harvest's), and a batch for each process.

        Unless `everything`, a running process keeps its open events and those that do not yet fill a chunk.
        """

class RegionSweep:
    """Nests a rank's ranges. Each array is a matrix of int64, with rows as in src_cpp/nesting/sweep.hpp."""

    ALL_THREADS: int
    def __init__(self, pauses: Array, most_paths: int, most_depth: int) -> None: ...
    def advance(self, ranges: Array, until: int) -> Array: ...
    def by_node(self) -> Array: ...
    def by_label(self) -> Array: ...

def keep_freed_memory() -> None:
    """Tunes malloc for the whole process, so only for one that does nothing but record, import or merge."""

def name_as_tool(library: bytes) -> None:
    """Sets the variables through which vendors' runtimes find the probes. `os.environ` does not see them."""

def split_planes(
    values: Array, delta: bool, minus: Array | None, rows: int, fill: int, /
) -> tuple[memoryview, bytes, bool]:
    """The arguments and results of src_cpp/collector/planes.hpp. The view holds until this thread's next call."""

def renumbered(values: Array, numbers: Array, /) -> Array | None:
    """`numbers[values]`, for arrays of uint32. None if one is beyond `numbers`, or has the greatest value there."""

def json_boundary(text: bytes, start: int, enough: int, most_depth: int, /) -> tuple[int, bool]:
    """A place as in src_cpp/json/boundary.hpp, and whether the search ran out of text."""

def thousandths(texts: bytes, /) -> Array:
    """Of JSON values with zero bytes between them, as in src_cpp/json/decimal.hpp."""

def demangle(symbol: str) -> str:
    """Empty for what is not a C++ symbol."""
