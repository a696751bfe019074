"""One small process, written in each of rocprofv3's formats as rocprofiler-sdk's source lays them out."""

import contextlib
import json
import sqlite3

T = 1_550_151_853_000_001  # a boot clock, on which a float of microseconds would lose the last digit
AGENTS = [
    (0, "CPU", 0, "EPYC", 0),
    (1, "CPU", 1, "EPYC", 0),
    (2, "GPU", 0, "MI300X", 0xC100),
    (3, "GPU", 1, "MI300X", 0x508),
]
MARKER, HIP, RCCL = "MARKER_CORE_RANGE_API", "HIP_RUNTIME_API_EXT", "RCCL_API"
# domain, operation, text, thread, correlation, start, end
CALLS = [
    (HIP, "hipLaunchKernel", "", 0, 2, 100, 150),
    (HIP, "hipMemcpyAsync", "", 0, 3, 160, 170),
    (HIP, "hipMemcpy", "", 0, 4, 180, 290),
    (HIP, "hipExtLaunchKernel", "", 0, 7, 320, 330),
    (HIP, "hipExtLaunchKernel", "", 0, 12, 440, 450),
    (HIP, "hipGraphLaunch", "", 1, 13, 442, 448),
    (HIP, "hipDeviceSynchronize", "", 0, 15, 480, 900),
    (MARKER, "roctxThreadRangeA", 'step "1", of 2', 0, 1, 90, 910),
    (MARKER, "roctxMarkA", "done", 0, 16, 920, 920),
    ("MARKER_CONTROL_API", "roctxProfilerPause", "", 0, 17, 930, 931),
    ("MARKER_CONTROL_API", "roctxProfilerResume", "", 0, 18, 960, 961),
    (RCCL, "ncclCommGetAsyncError", "", 0, 6, 305, 310),
    (RCCL, "ncclAllReduce", "", 0, 5, 300, 340),
    (RCCL, "ncclGroupStart", "", 0, 8, 400, 405),
    (RCCL, "ncclSend", "", 0, 9, 410, 415),
    (RCCL, "ncclRecv", "", 0, 10, 420, 425),
    (RCCL, "ncclGroupEnd", "", 0, 11, 430, 460),
    (RCCL, "ncclBroadcast", "", 0, 14, 465, 470),
    ("ROCJPEG_API", "rocJpegCreate", "", 0, 19, 970, 980),
]
SYMBOLS = {1: ("_Z5saxpyPfi.kd", "saxpy(float*, int)"), 2: ("ncclDevKernel_Generic.kd", "ncclDevKernel_Generic")}
# symbol, thread, correlation, start, end
KERNELS = [(1, 0, 2, 155, 255), (2, 0, 7, 350, 500), (2, 0, 12, 510, 600), (2, 1, 13, 610, 700), (2, 0, 14, 710, 800)]
# operation, source, target, bytes, correlation, start, end
COPIES = [
    ("MEMORY_COPY_HOST_TO_DEVICE", 0, 3, 4096, 3, 171, 179),
    ("MEMORY_COPY_DEVICE_TO_DEVICE", 3, 2, 512, 4, 260, 280),
]
# operation, agent, address, bytes, start, end
ALLOCATIONS = [
    ("ALLOCATE", 3, 0x7FFB26354000, 1024, 10, 20),
    ("ALLOCATE", 1, 0x7FFB168D6000, 64, 30, 40),
    ("FREE", None, 0x7FFB26354000, 0, 990, 995),
    ("FREE", None, 0x1000, 0, 996, 999),
]


def write_csv(folder, pid=77, prefix="app", guids=None):
    """With `guids`, a process id for each, all are in one set of files, as after `rocpd convert`."""

    def write(name, header, rows_of):
        lines = [(["Guid"] if guids else []) + header.split()]
        for guid, own in (guids or {"": pid}).items():
            lines += [([guid] if guids else []) + list(row) for row in rows_of(own)]
        text = "".join(",".join(f'"{c}"' if isinstance(c, str) else str(c) for c in line) + "\n" for line in lines)
        (folder / f"{prefix}_{name}.csv").write_text(text)

    folder.mkdir(exist_ok=True)
    tail = " Correlation_Id Start_Timestamp End_Timestamp"
    write(
        "agent_info",
        "Node_Id Logical_Node_Id Agent_Type Location_Id Domain Name Product_Name",
        lambda _: [(n, n, kind, location, 0, "gfx", name) for n, kind, _, name, location in AGENTS],
    )
    for api in ("hip", "marker", "rccl", "rocjpeg"):
        own = [call for call in CALLS if call[0].lower().startswith(api)]
        write(
            f"{api}_api_trace",
            "Domain Function Process_Id Thread_Id" + tail,
            lambda p, own=own: [(d, text or op, p, p + t, c, T + a, T + b) for d, op, text, t, c, a, b in own],
        )
    sizes = "".join(f" {what}_Size_{axis}" for what in ("Workgroup", "Grid") for axis in "XYZ")
    write(
        "kernel_trace",
        "Kind Agent_Id Queue_Id Thread_Id Kernel_Name" + tail + sizes,
        lambda p: [
            ("KERNEL_DISPATCH", "Agent 3", 5, p + t, SYMBOLS[n][1], c, T + a, T + b, 64, 2, 1, 1000, 8, 1)
            for n, t, c, a, b in KERNELS
        ],
    )
    write(
        "memory_copy_trace",
        "Kind Direction Source_Agent_Id Destination_Agent_Id" + tail,
        lambda _: [("MEMORY_COPY", op, f"Agent {s}", f"Agent {t}", c, T + a, T + b) for op, s, t, _, c, a, b in COPIES],
    )
    write(
        "memory_allocation_trace",
        "Kind Operation Agent_Id Allocation_Size Address" + tail,
        lambda _: [
            ("MEMORY_ALLOCATION", f"MEMORY_ALLOCATION_{op}", f"Agent {n}" if n else "", size, hex(at), 0, T + a, T + b)
            for op, n, at, size, a, b in ALLOCATIONS
        ],
    )
    return folder


def json_process(pid=77, host="node1"):
    domains = {}

    def record(domain, operation, thread, correlation, start, end, **more):
        operations = domains.setdefault(domain, ["NONE"])
        operations += [] if operation in operations else [operation]
        return {
            "kind": list(domains).index(domain),
            "operation": operations.index(operation),
            "thread_id": pid + thread,
            "correlation_id": {"internal": correlation, "external": 0},
            "start_timestamp": T + start,
            "end_timestamp": T + end,
            **more,
        }

    def agent(number):
        return {"handle": 0 if number is None else 900 + number}

    dispatch = {
        "agent_id": agent(3),
        "queue_id": {"handle": 5},
        "workgroup_size": {"x": 64, "y": 2, "z": 1},
        "grid_size": {"x": 1000, "y": 8, "z": 1},
    }
    records = {
        "kernel_dispatch": [
            record("KERNEL_DISPATCH", "COMPLETE", *rest, dispatch_info={**dispatch, "kernel_id": n})
            for n, *rest in KERNELS
        ],
        **{
            f"{api}_api": [record(d, op, *rest) for d, op, _, *rest in CALLS if d.lower().startswith(api)]
            for api in ("hip", "hsa", "marker", "rccl", "rocjpeg")
        },
        "memory_copy": [
            record("MEMORY_COPY", op, 0, *rest, src_agent_id=agent(s), dst_agent_id=agent(t), bytes=size)
            for op, s, t, size, *rest in COPIES
        ],
        "memory_allocation": [
            record("MEMORY_ALLOCATION", op, 0, 0, a, b, agent_id=agent(n), address=hex(at), allocation_size=size)
            for op, n, at, size, a, b in ALLOCATIONS
        ],
    }
    return {
        "metadata": {"node": {"hostname": host, "machine_id": "ab12"}, "pid": pid, "command": ["./app", "-n"]},
        "agents": [
            {
                "id": agent(n),
                "type": 1 + (kind == "GPU"),
                "logical_node_type_id": i,
                "product_name": name,
                "location_id": at,
            }
            for n, kind, i, name, at in reversed(AGENTS)
        ],
        "strings": {
            "buffer_records": [{"kind": domain, "operations": operations} for domain, operations in domains.items()],
            "marker_api": [{"key": call[4], "value": call[2]} for call in CALLS if call[2]],
        },
        "kernel_symbols": [{"kernel_id": n, "kernel_name": names[0]} for n, names in SYMBOLS.items()],
        "callback_records": {"counter_collection": []},
        "buffer_records": records,
    }


def write_json(path, *processes, **options):
    path.write_text(json.dumps({"rocprofiler-sdk-tool": list(processes or [json_process()])}, **options))
    return path


def write_rocpd(path, pid=77, host="node1", environment=None, version=3, suffix=None):
    """Adds one process. A table that is not there yet is made with the columns of its first row."""
    suffix = suffix or f"_{host}_{pid}"
    strings = {}

    def insert(table, **values):
        columns = [f'"{name}"' for name in values if name != "id"]
        database.execute(
            f"CREATE TABLE IF NOT EXISTS rocpd_{table}{suffix} (id INTEGER PRIMARY KEY, {', '.join(columns)})"
        )
        names, marks = ", ".join(f'"{name}"' for name in values), ", ".join("?" * len(values))
        return database.execute(
            f"INSERT INTO rocpd_{table}{suffix} ({names}) VALUES ({marks})", [*values.values()]
        ).lastrowid

    def string(text):
        if text not in strings:
            strings[text] = insert("string", string=text)
        return strings[text]

    def event(table, category, thread, correlation, times, message="", on_track=None, **values):
        category = string(category) if version == 3 else insert("info_category", name=category)
        extdata = json.dumps({"message": message} if message else {})
        values["event_id"] = insert(
            "event", category_id=category, stack_id=correlation, correlation_id=0, extdata=extdata
        )
        where = {"nid": 1, "pid": pid, "tid": pid + thread}
        if version == 3:
            values |= {name: T + time for name, time in times.items()} | (on_track or {})
            values |= {"track_id": insert("track", **where)} if table == "sample" else where
        else:
            values |= {f"{name}_id": insert("timestamp", value=T + time) for name, time in times.items()}
            values["track_id"] = insert("track", **where, **{"agent_id": None, "queue_id": None} | (on_track or {}))
        insert(table, **values)

    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA page_size = 512")
        database.execute("BEGIN")
        own = {"nid": 1, "pid": pid}
        insert("info_node", id=1, hash=1, machine_id="ab12", hostname=host)
        insert("info_process", id=pid, **own, command="./app -n", environment=json.dumps(environment or {}))
        for tid in (pid, pid + 1):
            insert("info_thread", id=tid, **own, tid=tid)
        for n, kind, index, name, location in AGENTS:
            extdata = json.dumps({"domain": 0, "location_id": location})
            insert("info_agent", id=n, **own, type=kind, type_index=index, product_name=name, extdata=extdata)
        for n, (symbol, shown) in SYMBOLS.items():
            insert("info_kernel_symbol", id=n, **own, code_object_id=1, kernel_name=symbol, display_name=shown)
        for domain, operation, text, thread, correlation, start, end in CALLS:
            name = {"name_id": string(operation)} if start != end or version > 3 else {}
            table, times = ("region", {"start": start, "end": end}) if start != end else ("sample", {"timestamp": end})
            event(table, domain, thread, correlation, times, text, **name)
        sizes = {f"{what}_size_{axis}": None for what in ("workgroup", "grid") for axis in "xyz"}
        sizes = dict(zip(sizes, (64, 2, 1, 1000, 8, 1), strict=True))
        queue = {"agent_id": 3, "queue_id": 5} | ({"stream_id": 0} if version == 3 else {})
        for n, thread, correlation, start, end in KERNELS:
            values = {"kernel_id": n, "dispatch_id": correlation, **sizes}
            event(
                "kernel_dispatch",
                "KERNEL_DISPATCH",
                thread,
                correlation,
                {"start": start, "end": end},
                "",
                queue,
                **values,
            )
        for operation, source, target, size, correlation, start, end in COPIES:
            values = {"name_id": string(operation), "src_agent_id": source, "dst_agent_id": target, "size": size}
            event("memory_copy", "MEMORY_COPY", 0, correlation, {"start": start, "end": end}, **values)
        for operation, n, address, size, start, end in ALLOCATIONS:
            values = {"type": operation[:5], "level": "REAL", "address": address, "size": size}
            values |= {} if version == 3 else {"name_id": string(operation)}
            event(
                "memory_allocate",
                "MEMORY_ALLOCATION",
                0,
                0,
                {"start": start, "end": end},
                "",
                {"agent_id": n},
                **values,
            )
    return path
