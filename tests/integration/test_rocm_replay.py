"""A job that ran on four MI300s, replayed through the ROCm probe by the stand-in SDK, and merged."""

import contextlib
import gzip
import json
import subprocess
import time
from decimal import Decimal

import pytest
from support.programs import HPCPROF, run, started
from support.recorded import ranks_in
from support.rocm import FLOAT, GPU, HIP, HOST, INT64, RCCL, Script, install, words
from support.traces import trace

JOB = "kineto/amd-resnet-mi300-4rank"
RANKS = 4
COMM = 0x5000
SET_UP_NS = 1_000_000


def read_trace(rank):
    with gzip.open(trace(JOB) / f"rank{rank}.json.gz") as file:
        events = json.load(file, parse_float=Decimal)["traceEvents"]
    return [event for event in events if event.get("cat") in ("cuda_runtime", "kernel", "gpu_memcpy")]


def collective_around(script, details):
    """The trace does not say who was the root of a broadcast. In PyTorch's data-parallel training it is rank 0."""
    if "Collective name" not in details:
        return contextlib.nullcontext()
    name = {"allreduce": "ncclAllReduce", "broadcast": "ncclBroadcast"}[details["Collective name"]]
    datatype = {"Float": FLOAT, "Long": INT64}[details["dtype"]]
    return script.inside(RCCL, name, 1, 2, *words("NiiP", details["In msg nelems"], datatype, 0, COMM))


def script_for(rank, events, zero_us, origin_ns):
    def interval(event):
        start = int((event["ts"] - zero_us) * 1000) + SET_UP_NS
        return start, start + int(event["dur"] * 1000)

    script = Script(start=False)
    script.add("origin", origin_ns)
    script.add("until", max(interval(event)[1] for event in events))  # the SDK never reports the future
    script.add("at", 1)
    script.join(COMM, rank, RANKS)
    work = {event["args"]["correlation"]: event for event in events if event["cat"] != "cuda_runtime"}
    kernels, gpu = {}, GPU + rank
    for call in sorted((event for event in events if event["cat"] == "cuda_runtime"), key=interval):
        event = work.pop(call["args"]["correlation"], None)
        if not event and "Synchronize" not in call["name"]:
            continue
        details = event["args"] if event else {}
        script.add("at", interval(call)[0])
        with collective_around(script, details), script.inside(HIP, call["name"]):
            if event and event["cat"] == "kernel":
                if event["name"] not in kernels:
                    script.add("kernel", kernels.setdefault(event["name"], len(kernels) + 1), f"{event['name']}.kd")
                issued = script.dispatch(kernels[event["name"]], gpu, queue=details["stream"] + 1)
            elif event:
                ends = [HOST if end == "H" else gpu for end in details["kind"].split("to")]
                issued = script.copy(*ends, int(call["args"]["size"]))
            script.add("at", interval(call)[1])
        script.add("at", 0)
        if event:
            script.add("complete", issued, *interval(event))
    assert not work
    return script


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    player, folder = install(tmp_path_factory.mktemp("rocm"), 10000), tmp_path_factory.mktemp("replay")
    traces = [read_trace(rank) for rank in range(RANKS)]
    zero_us = min(event["ts"] for events in traces for event in events)
    launch = {
        "TORCHELASTIC_RUN_ID": "replay",
        "WORLD_SIZE": RANKS,
        "LOCAL_WORLD_SIZE": RANKS,
        "HPCPROF_TIMER": "system",
    }
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(
                started(HPCPROF, "-o", folder, player, env={**launch, "RANK": rank}, stdin=subprocess.PIPE)
            )
            for rank in range(RANKS)
        ]
        for process in processes:
            print("start\nsay\t0", file=process.stdin, flush=True)
            assert process.stdout.readline()
        origin_ns = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
        for rank, process in enumerate(processes):
            _, errors = process.communicate(str(script_for(rank, traces[rank], zero_us, origin_ns)), timeout=120)
            assert process.returncode == 0, errors
    run(HPCPROF, "merge", folder)
    (report,) = folder.rglob("report.json")
    return ranks_in(folder), json.loads(report.read_text())


def test_every_kernel_arrives(replayed):
    ranks, _ = replayed
    kernels = [kernel for rank in ranks for kernel in rank.rows("kernel_dispatch")]
    assert (len(kernels), sum(kernel.collective != 0 for kernel in kernels)) == (12_381, 84)
    assert [(rank.status.dropped, rank.info.warnings) for rank in ranks] == [(0, [])] * RANKS


def test_gpu_times(replayed):
    expected = json.loads(trace("expected-gpu-time.json").read_text())[JOB]
    measured = {str(rank["rank"]): rank["gpu"] for rank in replayed[1]["ranks"]}
    for rank, figures in expected.items():
        assert {name: measured[rank][name] for name in figures} == pytest.approx(figures, rel=1e-3)


def test_rank_3_is_named(replayed):
    """The trace's own notes: it enters all 15 allreduces last, and the other three wait 134.4 ms for it in those."""
    first = replayed[1]["stragglers"][0]
    assert (first["rank"], first["waits"]) == (3, 15 * 3)
    assert first["caused_wait_ns"] == pytest.approx(134.4e6, rel=1e-3)
    assert any(line.startswith("Rank 3 made the others wait") for line in replayed[1]["verdict"])
    (straggler,) = (finding for finding in replayed[1]["findings"] if finding["kind"] == "straggler")
    assert "Its device was idle for 87" in straggler["evidence"]
