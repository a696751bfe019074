"""What a rank file says about its rank, apart from events."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

Described = TypeVar("Described", "RankInfo", "Status", "OpenCall")


@dataclass
class RankInfo:
    """Facts that change rarely or never. Times are on the node's clock unless they are called wall."""

    rank: int
    run: str  # the launch's key, the same on all its ranks
    host: str
    clock: str  # ranks with the same string share a clock
    start_ns: int
    start_wall_ns: int  # the wall clock at start_ns
    size: int = 0  # ranks in the launch; 0 where that is not known
    mpi_size: int = 0  # of MPI_COMM_WORLD; 0 without MPI. Where it is 1 and `size` is more, `peer` 0 is this rank.
    launcher: str = "none"
    command: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)  # launcher ids, GPU binding and tuning variables
    cpus: str = ""  # the application's CPU binding, as in "0-3,8"
    node_gpus: list[dict[str, str]] = field(default_factory=list)  # `bus_id`, `model`, `numa_node`, `cpus` near it
    libraries: dict[str, str] = field(default_factory=dict)  # versions, by source
    warnings: list[str] = field(default_factory=list)  # sentences for the report
    writer: str = ""  # the release that wrote the file
    end_state: str = "running"  # or "exited" or "signaled"; "lost" where the recorder could not learn which
    exit_code: int | None = None  # 128 plus the signal's number after a signal, as in a shell
    mpi_joined_late: bool = False  # its counts of collectives and messages began after MPI_Init
    in_process: bool = False  # an hpcprof.Collector wrote it, so the program may go on after its end
    selected_ranks: str = ""  # what --ranks was given, as in "0-3,7"
    clock_option: str = ""  # what --clock was given
    level: str = ""  # the --level in force; empty for an import
    trace_option: str = ""  # what --trace was given
    imported: dict[str, Any] = field(default_factory=dict)  # where it came from; empty for a recording


@dataclass
class OpenCall:
    category: str
    name: str
    start_ns: int


@dataclass
class Status:
    """What changes at every flush."""

    time_ns: int  # when the rank was last seen; its end, once it has ended
    dropped: int = 0  # events lost
    stalled_ns: int = 0  # time for which the application waited for room in a ring
    recorder_cpu_ns: int = 0
    open_calls: list[OpenCall] = field(default_factory=list)
    unmatched_pops: int = 0  # ends of a region where none was open
    folded_polls: bool = False  # whether any row may stand for several calls
    progress_ns: int = 0  # when an event other than an empty poll last began or ended, or recording was paused
    stacks: str = ""  # the newest, as stacks.py packs them


def from_json(kind: type[Described], values: Mapping[str, Any]) -> Described:
    """Builds `kind` from decoded JSON, and ignores the fields that a later release added."""
    known = {item.name for item in dataclasses.fields(kind)}
    return kind(**{name: value for name, value in values.items() if name in known})
