"""Small traces as PyTorch's profiler writes them. Times are in microseconds."""

import json

START = 4_000_000_000_000
PID = 4242
KERNEL = "ncclDevKernel_Generic(ncclDevComm*, channelMasks, ncclWork*)"


def host(cat, name, ts, dur, args=None, pid=PID, tid=PID):
    return {
        "ph": "X",
        "cat": cat,
        "name": name,
        "pid": pid,
        "tid": tid,
        "ts": START + ts,
        "dur": dur,
        "args": args or {},
    }


def device(cat, name, ts, dur, correlation, args=None, stream=7):
    return host(
        cat, name, ts, dur, {"device": 1, "stream": stream, "correlation": correlation, **(args or {})}, 1, stream
    )


def collective(ts, end, correlation, operation="allreduce", elements=100, style="keys", stream=9, **more):
    """Launched at `ts`, and on the device from 10 µs later until `end`. `more` adds to or replaces its args."""
    launch = host("cuda_runtime", "cudaLaunchKernel", ts + 2, 3, {"correlation": correlation})
    if style == "name":
        return [
            launch,
            device(
                "kernel",
                f"ncclKernel_{operation}_RING_LL_Sum_float(ncclWorkElem)",
                ts + 10,
                end - ts - 10,
                correlation,
                stream=stream,
            ),
        ]
    args = {
        "Collective name": operation,
        "In msg nelems": elements,
        "Out msg nelems": elements,
        "dtype": "Float",
        "Group size": 2,
        "Process Group Name": "0",
        "Process Group Ranks": "[0, 1]",
        **{key.replace("_", " "): value for key, value in more.items()},
    }
    kernel = device("kernel", KERNEL, ts + 10, end - ts - 10, correlation, args if style == "keys" else {}, stream)
    return [host("cpu_op", "record_param_comms", ts, 8, args), kernel, launch]


def one_of_each(pid=PID):
    events = [
        host("user_annotation", "ProfilerStep#3", 0, 1000),
        host("user_annotation", "forward", 10, 200),
        host("cpu_op", "aten::mm", 20, 50, {"Input Dims": [[2, 3], [3, 4]]}),
        device("kernel", "_Z4gemmPf", 40, 100, 11, {"grid": [4, 2, 1], "block": [128, 1, 1]}),
        host("cuda_runtime", "cudaLaunchKernel", 30, 5, {"correlation": 11}),
        device("gpu_memcpy", "Memcpy DtoH (Device -> Pageable)", 150, 4, 12, {"bytes": 4096}),
        host("cuda_runtime", "cudaMemcpy", 80, 75, {"correlation": 12}),
        device("gpu_memset", "Memset (Device)", 170, 1, 13, {"bytes": 64}),
        host("cuda_driver", "cuMemsetD8Async", 160, 2, {"correlation": 13}),
        host(
            "cpu_instant_event",
            "[memory]",
            21,
            0,
            {"Device Type": 1, "Device Id": 1, "Addr": 2**47, "Bytes": 512, "Total Allocated": 512},
        ),
        host("cpu_instant_event", "[memory]", 190, 0, {"Device Type": 1, "Device Id": 1, "Addr": 2**47, "Bytes": -512}),
        host("python_function", "train.py(3): main", 0, 900),
        {"ph": "s", "id": 11, "pid": PID, "tid": PID, "ts": START + 30, "cat": "ac2g", "name": "ac2g"},
        {"name": "thread_name", "ph": "M", "pid": PID, "tid": PID, "args": {"name": f"thread {PID} (pt_main)"}},
        *collective(300, 400, 14, Seq=5, Rank=(pid - PID) % 2),
    ]
    return [event | {"pid": pid} if event["pid"] == PID else event for event in events]


def document(events, rank=0, size=2, **more):
    """An event to a line, and the base time after the events."""
    header = {
        "schemaVersion": 1,
        "deviceProperties": [{"id": 0, "name": "other"}, {"id": 1, "name": "NVIDIA H100"}],
        "distributedInfo": {"backend": "nccl", "rank": rank, "world_size": size, "nccl_version": "2.21.5"},
        **more,
    }
    lines = ",\n".join(map(json.dumps, events))
    return f'{json.dumps(header)[:-1]},\n"traceEvents": [\n{lines}\n],\n"baseTimeNanoseconds": 1700000000000000000}}\n'


def saved(folder, text, name="trace.json"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    return folder / name
