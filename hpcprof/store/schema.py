"""Every table of a rank file, and with it the layout of the records that probes write.

The build generates the C++ structures from this file, so it imports nothing but the standard library.
Adding a table, a column or an enum member at the end keeps the format version; any other change needs a new one.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

FORMAT_NAME = "hpcprof rank file"
FORMAT_VERSION = 1


class Role(IntEnum):
    """What an operation needs from other ranks. The reducer matches by this, never by a call's name."""

    NONE = 0
    SEND = 1
    RECEIVE = 2
    ALL_TO_ALL = 3  # no member can finish before the last has arrived
    FROM_ROOT = 4  # the others cannot finish before the root has arrived
    TO_ROOT = 5  # the root cannot finish before the last has arrived
    PREFIX = 6  # a member cannot finish before those ranked below it in the communicator have arrived
    LOOSE = 7  # every member calls it, but any may finish before another arrives
    PROBE = 8  # cannot finish before the message with this `seq` is sent, and leaves it for a receive


class RequestState(IntEnum):
    STARTED = 0  # a persistent request, by MPI_Start or MPI_Startall
    COMPLETED = 1
    CANCELLED = 2
    FREED = 3  # while it was still active


class MarkerKind(IntEnum):
    RANGE = 0
    MARK = 1
    KERNEL = 2  # a range in which a portability layer runs or launches one kernel
    COPY = 3  # the same for a copy
    FENCE = 4  # the same for a wait for the device


class MarkerSource(IntEnum):
    UNKNOWN = 0
    NVTX = 1
    ROCTX = 2
    CALIPER = 3
    KOKKOS = 4
    HPCPROF = 5


class Scope(IntEnum):
    """Whose work a range encloses."""

    THREAD = 0
    PROCESS = 1  # that of all threads
    TASK = 2  # that of one task, such as a coroutine, which shares its thread with others
    DETACHED = 3  # it was started, not pushed, and may end in any order and on any thread


class PayloadType(IntEnum):
    """How to read the 64 bits of a marker's `payload`."""

    NONE = 0
    SIGNED = 1
    UNSIGNED = 2
    REAL = 3  # an IEEE double


class Named(IntEnum):
    THREAD = 0
    DEVICE = 1
    STREAM = 2


class Direction(IntEnum):
    UNKNOWN = 0
    HOST_TO_DEVICE = 1
    DEVICE_TO_HOST = 2
    DEVICE_TO_DEVICE = 3
    HOST_TO_HOST = 4
    PEER_TO_PEER = 5
    FILL = 6


class HostMemory(IntEnum):
    """What the host's side of a copy is. UNKNOWN also where it has none."""

    UNKNOWN = 0
    PAGEABLE = 1
    PINNED = 2


class MemoryAction(IntEnum):
    ALLOCATE = 0
    FREE = 1


class OpenmpKind(IntEnum):
    UNKNOWN = 0
    REGION = 1  # parallel or teams, on the thread that opened it
    WORK = 2  # one thread's share of a loop, or the like
    WAIT = 3  # at a barrier or for tasks, while the thread ran none
    TARGET = 4
    TARGET_DATA = 5
    TARGET_SUBMIT = 6


class Special(IntEnum):
    """What `peer`, `root`, `tag` and `seq` hold in place of a number, whatever the MPI library's own values are."""

    NONE = -1
    ANY = -2  # MPI_ANY_SOURCE or MPI_ANY_TAG
    NULL_PROCESS = -3  # MPI_PROC_NULL
    OUTSIDE = -4  # a process that is not in this MPI_COMM_WORLD


@dataclass(frozen=True)
class Column:
    name: str
    dtype: str  # as numpy spells it: "i8" is a signed integer of 8 bytes
    default: int = 0
    text: bool = False  # an index into the file's names
    time: bool = False  # nanoseconds on the node's clock
    labels: type[IntEnum] | None = None
    encoding: str = "plain"  # or "delta", or "since_start": see codec.py


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[Column, ...]
    chunk_rows: int = 1024
    from_probes: bool = True

    @property
    def has_intervals(self) -> bool:
        return self.columns[0].name == "start"

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    def has(self, name: str) -> bool:
        return name in self._by_name

    def column(self, name: str) -> Column:
        if name in self._by_name:
            return self._by_name[name]
        raise KeyError(f"{self.name} has no column {name!r}; it has {', '.join(c.name for c in self.columns)}")


def _text(name: str) -> Column:
    return Column(name, "u4", text=True)


def _enum(name: str, labels: type[IntEnum]) -> Column:
    return Column(name, "u1", labels=labels)


def _events(name: str, *columns: Column) -> Table:
    common = (
        Column("start", "i8", time=True, encoding="delta"),
        Column("end", "i8", time=True, encoding="since_start"),
        _text("name"),
        _PID,
        Column("tid", "i4"),
        Column("unfinished", "u1"),  # 1: still open when last seen, and `end` is that time
    )
    return Table(name, common + columns, chunk_rows=16384)


_PID = Column("pid", "i4")
_BYTES = Column("bytes", "i8")
_SITE = Column("site", "u8")  # the call's return address; `modules` places it
_CORRELATION = Column("correlation", "i8", encoding="delta")  # with `pid`, ties device work to its call; 0: none
_DEVICE = Column("device", "i4", default=-1)  # with `pid`, a row of `devices`
_STREAM = Column("stream", "u8")
_COMM = Column("comm", "u8")  # the same on every member; 0: none, or not known
# A run of calls that found nothing is one row: `polls` counts them, and `between_ns` is its time outside of them.
_POLLS = (Column("polls", "u4"), Column("between_ns", "u4"))
# `waits`: the call blocks until device work is done.
_API_CALL = (_CORRELATION, _SITE, Column("waits", "u1"), *_POLLS)
_OPERATION = (
    _enum("role", Role),
    _BYTES,
    _COMM,
    # Counts from 0: collectives per communicator; messages per communicator, sender, receiver and tag.
    Column("seq", "i8", default=Special.NONE, encoding="delta"),
    Column("peer", "i4", default=Special.NONE),  # for MPI a rank of MPI_COMM_WORLD, as is `root`
    Column("root", "i4", default=Special.NONE),
)
_MPI_OPERATION = (
    *_OPERATION,
    Column("tag", "i4", default=Special.NONE),
    Column("request", "i8", encoding="delta"),  # numbered by the probe from 1; 0: a blocking operation
)

_CATEGORIES = (
    _events("hip_api", *_API_CALL),
    _events("hsa_api", *_API_CALL),
    # `domain` is the marker's channel. `tid` is the thread that opened it, and `task` is 0 outside the scope of a task.
    _events(
        "marker_api",
        _enum("kind", MarkerKind),
        _text("domain"),
        Column("depth", "i4"),
        _enum("source", MarkerSource),
        _enum("scope", Scope),
        Column("task", "u8"),
        _text("category"),
        Column("color", "u4"),  # ARGB; 0: none
        _enum("payload_type", PayloadType),
        Column("payload", "i8"),
    ),
    # Here `peer` and `root` are ranks of the communicator, and `bytes` is the call's count times its type's size.
    # All the calls from an outermost group's start to its end share one `correlation`.
    _events(
        "rccl_api",
        *_OPERATION,
        _CORRELATION,
        _SITE,
        _DEVICE,
        _text("datatype"),
        Column("comm_rank", "i4", default=Special.NONE),
        Column("comm_size", "i4"),
    ),
    # A region shares its `correlation` with what happens in it. `depth` counts the parallel regions around an event.
    _events(
        "openmp",
        _CORRELATION,
        _SITE,
        _enum("kind", OpenmpKind),
        Column("depth", "i4"),
        Column("threads", "u4"),  # of a region
        Column("wait_ppm", "u4"),  # millionths of those threads' time in it that they spent waiting
        Column("device", "i4", default=-1),  # OpenMP's own number
        _BYTES,
    ),
    _events(
        "kernel_dispatch",
        _DEVICE,
        _STREAM,
        _CORRELATION,
        *(Column(f"grid_{axis}", "u8") for axis in "xyz"),  # in work-items, not in blocks
        *(Column(f"block_{axis}", "u4") for axis in "xyz"),  # 0: left to the runtime
        Column("collective", "i8"),  # the `correlation` of the rccl_api call or group that launched it; 0: none
        Column("graph", "u4"),  # the graph whose launch ran it; 0: none
        _text("symbol"),  # the kernel's own name, where `name` is the label that the program gave it
    ),
    _events(
        "memory_copy",
        _DEVICE,
        _STREAM,
        _CORRELATION,
        _BYTES,
        _enum("direction", Direction),
        _enum("host_memory", HostMemory),
    ),
    # A free repeats the address and the size of its allocation.
    _events(
        "memory_allocation",
        _DEVICE,
        _CORRELATION,
        _BYTES,
        _enum("action", MemoryAction),
        Column("address", "u8"),
        # Empty in a device runtime's rows. A row that has one is a portability layer's account, by label, of memory
        # that is either the host's or in a runtime's row too: never add the two kinds.
        _text("space"),
    ),
    _events("rocdecode_api", *_API_CALL),
    _events("mpi_api", *_MPI_OPERATION, _SITE, *_POLLS),
    _events("cuda_api", *_API_CALL),
    _events("opencl_api", *_API_CALL),
)

_SUPPORTING = (
    # What happened to one request inside one call. `start` and `end` are that call's, `name` is the call that made
    # the request, and `posted` is when the operation began. The receiving half of MPI_Sendrecv is here too.
    _events(
        "mpi_requests",
        *_MPI_OPERATION,
        _enum("state", RequestState),
        Column("posted", "i8", time=True, encoding="since_start"),
    ),
    # Time in which a process was not being recorded, and why. With `pid` 0 that holds for the whole rank.
    _events("pauses"),
    # What the program calls a thread (`id` is its `tid`), a device, or a stream (`id` is the program's handle, not a
    # `stream`). A later row replaces an earlier one.
    Table("given_names", (_PID, _enum("named", Named), Column("id", "u8"), _text("name"))),
    # `rank` is this process's place in the communicator. `remote_size` is 0 but for an intercommunicator.
    Table(
        "communicators",
        (_PID, _COMM, _text("name"), Column("rank", "i4"), Column("size", "i4"), Column("remote_size", "i4")),
    ),
    # Ranks of MPI_COMM_WORLD in the communicator's order, as runs: first, first + stride, ...
    Table(
        "communicator_members",
        (_PID, _COMM, Column("remote", "u1"), Column("first", "i4"), Column("stride", "i4"), Column("count", "i4")),
    ),
    # `bus_id` is a PCI address in lower case, as in "0000:c1:00.0", or empty.
    Table("devices", (_PID, _DEVICE, _text("name"), _text("api"), _text("bus_id"))),
    # An address from `low` up to `high` is at `address - base` in the ELF file at `path`.
    Table(
        "modules",
        (_PID, Column("base", "u8"), Column("low", "u8"), Column("high", "u8"), _text("path"), _text("build_id")),
    ),
    # What a process says about itself. The recorder turns these into facts.
    Table("notes", (_PID, _text("key"), _text("value"))),
    # One round trip to the clock named `parent`. `sent` and `received` are on this node's clock.
    Table(
        "clock_samples",
        (
            _text("parent"),
            *(Column(name, "i8", encoding="delta") for name in ("sent", "parent_received", "parent_sent", "received")),
        ),
        from_probes=False,
    ),
    # A GPU's sensors, once a second. -1: it has no such sensor.
    Table(
        "device_samples",
        (
            Column("time", "i8", time=True, encoding="delta"),
            _text("bus_id"),
            *(Column(name, "i4", default=-1) for name in ("clock_mhz", "power_mw", "temperature_c")),
        ),
        from_probes=False,
    ),
    # These three stand for the events that --summary or --max-size left out. First their sums by name.
    Table(
        "summary_totals",
        (
            _text("category"),
            _enum("direction", Direction),
            _text("name"),
            *(Column(name, "i8") for name in ("count", "time_ns", "longest_ns", "bytes")),
        ),
        from_probes=False,
    ),
    # The parts add up to `length_ns`, which is a second until the file has many rows.
    Table(
        "summary_seconds",
        (
            Column("time", "i8", time=True, encoding="delta"),
            *(Column(f"{name}_ns", "i8") for name in ("length", "compute", "communication", "idle", "paused")),
        ),
        from_probes=False,
    ),
    # One of a category's longest events, or with no name a gap between two.
    Table(
        "summary_stalls",
        (Column("time", "i8", time=True), Column("length_ns", "i8"), _text("category"), _text("name")),
        from_probes=False,
    ),
    # A field of RankInfo and its value in JSON. A later row replaces an earlier one.
    Table("facts", (_text("key"), _text("value")), from_probes=False),
    Table(
        "chunk_index",
        (
            _text("table"),
            *(Column(name, "i8") for name in ("chunk", "least_start", "greatest_end")),
            Column("written", "u8"),  # bit n: the table's n-th column holds more than its default in this chunk
        ),
        from_probes=False,
    ),
    # Name n is the next `length[n]` bytes of `name_bytes`. Name 0 is the empty one.
    Table("names", (Column("length", "u4"),), chunk_rows=4096, from_probes=False),
    Table("name_bytes", (Column("byte", "u1"),), chunk_rows=65536, from_probes=False),
)

CATEGORIES = tuple(table.name for table in _CATEGORIES)
TABLES = {table.name: table for table in _CATEGORIES + _SUPPORTING}
ENUMS = (
    Role,
    RequestState,
    MarkerKind,
    MarkerSource,
    Scope,
    PayloadType,
    Named,
    Direction,
    MemoryAction,
    OpenmpKind,
    HostMemory,
)
