"""The MPI functions that are recorded. The build makes a wrapper for each, under its MPI_ and its PMPI_ name.

A line gives a function's arguments in order. The probe reads those whose word is in ARGUMENTS, and passes on the rest.
`handler` is the C++ function that records the call, `role` a Role of the schema, and `payload` the rule for its bytes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

ARGUMENTS = (
    *("buffer", "count", "counts", "type", "types"),  # the data that is sent, or the only data
    *("receive_buffer", "receive_count", "receive_counts", "receive_type", "receive_types", "partitions"),
    *("peer", "tag", "source", "receive_tag", "root", "string_tag", "level"),
    *("comm", "window", "file", "new_comm", "new_window", "new_file"),
    *("request", "length", "requests", "flag", "index", "done", "indices", "status", "statuses"),
)


@dataclass(frozen=True)
class Function:
    name: str
    arguments: tuple[str, ...]
    handler: str
    role: str = "none"
    payload: str = "none"
    mode: str = "blocking"


def _one(name: str, arguments: str, handler: str, role: str = "none", payload: str = "none") -> Function:
    return Function(f"MPI_{name}", tuple(arguments.split()), handler, role, payload)


def _with_request(function: Function, name: str, mode: str = "nonblocking", info: bool = False) -> Function:
    kept = tuple(word for word in function.arguments if word != "status")
    return replace(function, name=f"MPI_{name}", arguments=(*kept, *["_"] * info, "request"), mode=mode)


def _and_large(*functions: Function) -> Iterator[Function]:
    """MPI 4 has each function that takes a count once more, with counts of 64 bits."""
    for function in functions:
        yield function
        yield replace(function, name=f"{function.name}_c")


def _point_to_point() -> Iterator[Function]:
    for name in ("Send", "Bsend", "Ssend", "Rsend", "Recv"):
        if name == "Recv":
            call = _one(name, "_ count type source receive_tag comm status", "receive", "receive", "count")
        else:
            call = _one(name, "_ count type peer tag comm", "send", "send", "count")
        yield from _and_large(
            call, _with_request(call, f"I{name.lower()}"), _with_request(call, f"{name}_init", "persistent")
        )
    for name, arguments in [
        ("Sendrecv", "_ count type peer tag _ receive_count receive_type source receive_tag comm status"),
        ("Sendrecv_replace", "_ count type peer tag source receive_tag comm status"),
    ]:
        call = _one(name, arguments, "send_and_receive", "send", "count")
        yield from _and_large(call, _with_request(call, f"I{name.lower()}"))
    yield _one("Probe", "source receive_tag comm status", "probe", "probe")
    yield _one("Iprobe", "source receive_tag comm flag status", "probe")
    # A matched probe takes the message off the queue and does the waiting, so it is the receive that gets matched.
    yield _one("Mprobe", "source receive_tag comm _ status", "probe", "receive")
    yield _one("Improbe", "source receive_tag comm flag _ status", "probe", "receive")
    call = _one("Mrecv", "_ count type _ status", "transfer", payload="count")
    yield from _and_large(call, _with_request(call, "Imrecv"))
    for name in ("Psend_init", "Precv_init"):
        call = _one(name, "_ partitions count type peer tag comm", "transfer", payload="partitioned")
        yield _with_request(call, name, "persistent", info=True)
    yield _one("Pready", "_ _", "plain")
    yield _one("Pready_range", "_ _ _", "plain")
    yield _one("Pready_list", "_ _ _", "plain")
    yield _one("Parrived", "_ _ _", "plain")


def _requests() -> Iterator[Function]:
    yield _one("Wait", "requests status", "complete")
    yield _one("Test", "requests flag status", "complete")
    yield _one("Waitall", "length requests statuses", "complete")
    yield _one("Testall", "length requests flag statuses", "complete")
    yield _one("Waitany", "length requests index status", "complete")
    yield _one("Testany", "length requests index flag status", "complete")
    yield _one("Waitsome", "length requests done indices statuses", "complete")
    yield _one("Testsome", "length requests done indices statuses", "complete")
    yield _one("Request_get_status", "_ _ _", "plain")
    yield _one("Start", "requests", "start")
    yield _one("Startall", "length requests", "start")
    yield _one("Cancel", "requests", "cancel")
    yield _one("Request_free", "requests", "free_request")


def _collectives() -> Iterator[Function]:
    send, send_each = "buffer count type", "buffer counts _ type"
    receive, receive_each = "receive_buffer receive_count receive_type", "receive_buffer receive_counts _ receive_type"
    typed_each = "buffer counts _ types receive_buffer receive_counts _ receive_types"
    # Where counts differ by rank some may be 0, and then a rank need not wait for all: those are "loose".
    for name, arguments, role, payload in [
        ("Barrier", "", "all_to_all", "none"),
        ("Bcast", "_ count type root", "from_root", "count"),
        ("Reduce", "_ _ count type _ root", "to_root", "count"),
        ("Allreduce", "_ _ count type _", "all_to_all", "count"),
        ("Scan", "_ _ count type _", "prefix", "count"),
        ("Exscan", "_ _ count type _", "prefix", "count"),
        ("Gather", f"{send} {receive} root", "to_root", "gathered"),
        ("Gatherv", f"{send} {receive_each} root", "loose", "gathered"),
        ("Allgather", f"{send} {receive}", "all_to_all", "gathered"),
        ("Allgatherv", f"{send} {receive_each}", "loose", "gathered"),
        ("Scatter", f"{send} {receive} root", "from_root", "scattered"),
        ("Scatterv", f"{send_each} {receive} root", "from_root", "scattered"),
        ("Alltoall", f"{send} {receive}", "all_to_all", "to_each"),
        ("Alltoallv", f"{send_each} {receive_each}", "loose", "to_each"),
        ("Alltoallw", typed_each, "loose", "to_each"),
        ("Reduce_scatter", "_ _ counts type _", "loose", "reduced"),
        ("Reduce_scatter_block", "_ _ count type _", "all_to_all", "reduced"),
        ("Neighbor_allgather", f"{send} {receive}", "loose", "gathered"),
        ("Neighbor_allgatherv", f"{send} {receive_each}", "loose", "gathered"),
        ("Neighbor_alltoall", f"{send} {receive}", "loose", "to_neighbors"),
        ("Neighbor_alltoallv", f"{send_each} {receive_each}", "loose", "to_neighbors"),
        ("Neighbor_alltoallw", typed_each, "loose", "to_neighbors"),
    ]:
        call = _one(name, f"{arguments} comm", "collective", role, payload)
        forms = (call, _with_request(call, f"I{name.lower()}"), _with_request(call, f"{name}_init", "persistent", True))
        yield from forms if name == "Barrier" else _and_large(*forms)


def _communicators() -> Iterator[Function]:
    for name, arguments in [
        ("Comm_dup", "comm new_comm"),
        ("Comm_dup_with_info", "comm _ new_comm"),
    ]:
        call = _one(name, arguments, "duplicate", "loose")
        yield from (call, _with_request(call, name.replace("dup", "idup")))
    for name, arguments in [
        ("Comm_create", "comm _ new_comm"),
        ("Comm_split", "comm _ _ new_comm"),
        ("Comm_split_type", "comm _ _ _ new_comm"),
        ("Cart_create", "comm _ _ _ _ new_comm"),
        ("Cart_sub", "comm _ new_comm"),
        ("Graph_create", "comm _ _ _ _ new_comm"),
        ("Dist_graph_create", "comm _ _ _ _ _ _ _ new_comm"),
        ("Dist_graph_create_adjacent", "comm _ _ _ _ _ _ _ _ new_comm"),
        ("Intercomm_merge", "comm _ new_comm"),
        ("Comm_accept", "_ _ _ comm new_comm"),
        ("Comm_connect", "_ _ _ comm new_comm"),
        ("Comm_spawn", "_ _ _ _ _ comm new_comm _"),
        ("Comm_spawn_multiple", "_ _ _ _ _ _ comm new_comm _"),
    ]:
        yield _one(name, arguments, "create_from_parent", "loose")
    yield _one("Comm_create_group", "comm _ tag new_comm", "create_from_members")
    yield _one("Comm_create_from_group", "_ string_tag _ _ new_comm", "create_from_members")
    yield _one("Intercomm_create", "_ _ _ _ _ new_comm", "create_from_members")
    yield _one("Intercomm_create_from_groups", "_ _ _ _ string_tag _ _ new_comm", "create_from_members")
    yield _one("Comm_free", "new_comm", "destroy")
    yield _one("Comm_disconnect", "new_comm", "destroy")


def _one_sided() -> Iterator[Function]:
    yield from _and_large(
        _one("Win_create", "_ _ _ _ comm new_window", "duplicate", "loose"),
        _one("Win_allocate", "_ _ _ comm _ new_window", "duplicate", "loose"),
        _one("Win_allocate_shared", "_ _ _ comm _ new_window", "duplicate", "loose"),
    )
    yield _one("Win_create_dynamic", "_ comm new_window", "duplicate", "loose")
    yield _one("Win_free", "new_window", "destroy", "loose")
    for name, arguments in [
        ("Put", "_ count type peer _ _ _ window"),
        ("Get", "_ count type peer _ _ _ window"),
        ("Accumulate", "_ count type peer _ _ _ _ window"),
        ("Get_accumulate", "_ _ _ _ _ _ peer _ count type _ window"),  # the target's: the origin's may be ignored
    ]:
        call = _one(name, arguments, "transfer", payload="count")
        yield from _and_large(call, _with_request(call, f"R{name.lower()}"))
    yield _one("Fetch_and_op", "_ _ type peer _ _ window", "transfer", payload="count")
    yield _one("Compare_and_swap", "_ _ _ type peer _ window", "transfer", payload="count")
    yield _one("Win_fence", "_ window", "collective", "loose")
    yield _one("Win_lock", "_ peer _ window", "transfer")
    yield _one("Win_lock_all", "_ window", "transfer")
    yield _one("Win_test", "window _", "transfer")
    yield from (_one(f"Win_{name}", "_ _ window", "transfer") for name in ("post", "start"))
    yield from (_one(f"Win_{name}", "peer window", "transfer") for name in ("unlock", "flush", "flush_local"))
    for name in ("complete", "wait", "unlock_all", "flush_all", "flush_local_all", "sync"):
        yield _one(f"Win_{name}", "window", "transfer")


def _files() -> Iterator[Function]:
    yield _one("File_open", "comm _ _ _ new_file", "duplicate", "loose")
    yield _one("File_close", "new_file", "destroy", "loose")
    yield _one("File_delete", "_ _", "plain")
    yield _one("File_seek", "file _ _", "transfer")
    for name, arguments in [
        ("sync", ""),
        ("set_size", "_"),
        ("preallocate", "_"),
        ("seek_shared", "_ _"),
        ("set_view", "_ _ _ _ _"),
    ]:
        yield _one(f"File_{name}", f"file {arguments}", "collective", "loose")
    for verb in ("read", "write"):
        for suffix in ("", "_at", "_shared", "_all", "_at_all", "_ordered"):
            data = f"file {'_' * ('_at' in suffix)} _ count type"
            together = suffix.endswith(("all", "ordered"))
            kind = ("collective", "loose") if together else ("transfer", "none")
            call = _one(f"File_{verb}{suffix}", f"{data} status", *kind, "count")
            yield from _and_large(call)
            if suffix != "_ordered":
                yield from _and_large(_with_request(call, f"File_i{verb}{suffix}"))
            if together:
                yield from _and_large(_one(f"File_{verb}{suffix}_begin", data, *kind, "count"))
                yield _one(f"File_{verb}{suffix}_end", "file _ _", "transfer")


FUNCTIONS = (
    _one("Init", "_ _", "initialize"),
    _one("Init_thread", "_ _ _ _", "initialize"),
    _one("Finalize", "", "finalize", "loose"),
    _one("Abort", "comm _", "abort"),
    _one("Pcontrol", "level _ _ _ _ _", "control"),  # another tool may expect more after the level
    _one("Session_init", "_ _ _", "plain"),
    _one("Session_finalize", "_", "plain"),
    *_point_to_point(),
    *_requests(),
    *_collectives(),
    *_communicators(),
    *_one_sided(),
    *_files(),
)

# mpif.h and `use mpi`, then the two forms of `use mpi_f08`. They are hooked only to learn the call site.
FORTRAN_ENTRIES = tuple(
    f"{function.name.lower()}{suffix}"
    for function in FUNCTIONS
    if not function.name.endswith("_c")
    for suffix in ("_", "_f08_", "_f08ts_")
)
