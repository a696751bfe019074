"""Each format, read back by its own tools."""

import re
from collections import Counter, defaultdict

import numpy as np
import pytest
from support import exports
from support.exports import AWKWARD_NAMES, FLOWS, SLICES, export, recorded, without
from support.handmade_job import HandmadeJob
from support.mpis import WHEEL
from support.traces import imported, trace

import hpcprof
from hpcprof.store.schema import Direction, MarkerKind, MemoryAction, Role, Scope


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mpi")
    WHEEL.record(folder / "run", 4, WHEEL.build(folder, "mpi_calls.c"), folder / "file")
    return folder / "run"


@pytest.fixture(scope="module")
def tangled(tmp_path_factory):
    """Two ranks whose events overlap in every way, with names that are not polite."""
    job = HandmadeJob(tmp_path_factory.mktemp("tangled"), 2, end=10**6)
    random = np.random.default_rng(8)
    for rank in job:
        for at, name in enumerate(AWKWARD_NAMES):
            rank.add("marker_api", name, 10 * at, 10 * at + 25, pid=7, tid=7)
            rank.add("kernel_dispatch", name, 50 + at, 70 + at, pid=7, device=0)
            rank.add("hip_api", name, 100 + at, 100 + at, pid=7, tid=7)
        rank.add("marker_api", "mark", 30, 30, pid=7, tid=7, kind=MarkerKind.MARK)
        for step in range(150):  # the host is far ahead of its device, and not all that it launched is on record
            start, own = 1000 + 20 * step, {"pid": 7, "correlation": step + 1}
            call = ("hipLaunchKernel", "hipExtModuleLaunchKernel")[step % 2]
            rank.add("hip_api", call, start, start + 10, tid=7, **own)
            if step:
                rank.add(
                    "kernel_dispatch", f"kernel<{step % 3}, 2>", 9000 + 30 * step, 9040 + 30 * step, device=0, **own
                )
        rank.add("hip_api", "hipMemcpyAsync", 20_000, 20_100, pid=7, tid=8, correlation=500)
        moved = {"bytes": 4096, "direction": Direction.HOST_TO_DEVICE, "stream": 2**63 + 8}
        rank.add("memory_copy", "upload", 20_050, 20_300, pid=7, device=0, correlation=500, **moved)
        rank.add("hsa_api", "hsa_signal_wait_relaxed", 20_010, 20_020, pid=7, tid=8)
        for start, size, action in ((500, 1000, MemoryAction.ALLOCATE), (40_000, 1000, MemoryAction.FREE)):
            rank.add("memory_allocation", "memory", start, start + 5, pid=7, tid=7, device=0, bytes=size, action=action)
        rank.add("memory_allocation", "label", 510, 510, pid=7, tid=7, bytes=1000, space=rank.writer.intern("HIP"))
        starts = random.integers(100_000, 110_000, 200)
        rank.add("marker_api", "async", starts, starts + random.integers(0, 300, 200), tid=9, scope=Scope.DETACHED)
        role = (Role.SEND, Role.RECEIVE)[rank.rank]
        ends = {"comm": 5, "seq": 0, "bytes": 64, "comm_rank": rank.rank, "peer": 1 - rank.rank, "comm_size": 2}
        start = 300_000 - 5000 * rank.rank
        rank.add("rccl_api", "ncclGroupEnd", start, start + 10, pid=7, tid=7, role=role, correlation=900, **ends)
        rank.add("kernel_dispatch", "ncclDevKernel_SendRecv", start + 50, 301_000, pid=7, device=0, collective=900)
    job.close()
    return job.directory


@pytest.fixture(params=["calls", "tangled"])
def job(request):
    return request.getfixturevalue(request.param)


def test_perfetto_has_every_event_and_an_arrow_for_every_message(calls, tmp_path):
    slices, flows = exports.ask_perfetto(export(calls, "perfetto", tmp_path / "trace"), SLICES, FLOWS)
    assert Counter(slices) == recorded(calls)
    report = hpcprof.open(calls).report()
    matrix = report["communication"]["matrix"]
    assert len(flows) == report["matching"]["messages"]
    pairs = dict(zip(zip(matrix["source"], matrix["target"], strict=True), matrix["messages"], strict=True))
    assert Counter((flow[0], flow[3]) for flow in flows) == pairs
    ending = {(rank, end): name for rank, _, name, _, end in slices}
    assert {("MPI_Ssend", "MPI_Recv"), ("MPI_Startall", "MPI_Waitall")} <= {(f[1], ending[f[3], f[5]]) for f in flows}


def test_perfetto_has_launches_memory_and_arguments(tangled, tmp_path):
    counters = """select json_array(t.name, c.ts, cast(c.value as int)) from counter c
        join process_counter_track t on c.track_id = t.id join process using (upid) where pid = 1000001"""
    details = """select json_array(t.name, extract_arg(s.arg_set_id, 'debug.bytes'), extract_arg(s.arg_set_id,
        'debug.direction')) from slice s join track t on s.track_id = t.id where s.name = 'upload'"""
    slices, flows, memory, copies = exports.ask_perfetto(
        export(tangled, "perfetto", tmp_path / "trace"), SLICES, FLOWS, counters, details
    )
    assert Counter(slices) == recorded(tangled)
    launches = [(1000 + 20 * step, 9000 + 30 * step) for step in range(1, 150)] + [(20_000, 20_050)]
    assert sorted((flow[2], flow[5]) for flow in flows if flow[0] == flow[3] == 1) == launches
    assert [(flow[0], flow[2], flow[5]) for flow in flows if flow[0] != flow[3]] == [(0, 300_050, 301_000)]
    assert sorted(memory) == [
        ("Kokkos memory in HIP", 510, 1000),
        ("memory on device 0", 500, 1000),
        ("memory on device 0", 40_000, 0),
    ]
    assert copies == [("device 0, stream #1", 4096, "host_to_device")] * 2


def test_a_window_keeps_what_touches_it_and_the_memory_held_before(tangled, tmp_path):
    options = "--ranks", "1", "--start", "12us", "--end", "0.02ms"
    counters = "select json_array(ts, cast(value as int)) from counter"
    slices, memory = exports.ask_perfetto(export(tangled, "perfetto", tmp_path / "trace", *options), SLICES, counters)
    assert Counter(slices) == recorded(tangled, [1], start=12_000, end=20_000)
    assert (len(slices), memory) == (52, [(12_000, 1000)] * 2)


def test_otf2_has_every_event(job, tmp_path):
    assert exports.otf2_print(export(job, "otf2", tmp_path))[0] == recorded(job)


@pytest.mark.parametrize("ranks", ["0-3", "0,1,3"])
def test_otf2_messages_and_collectives_pair_up(calls, tmp_path, ranks):
    _, records = exports.otf2_print(export(calls, "otf2", tmp_path, "--ranks", ranks))
    definitions = exports.run("otf2-print", "-G", tmp_path / "traces.otf2").stdout
    rank_of = dict(re.findall(r'(?m)^LOCATION +(\d+) .*Group: "rank (\d+)"', definitions))
    sent, received, collectives = Counter(), Counter(), defaultdict(list)
    for rank, kind, _, rest in records:
        if found := re.match(r'(Receiver|Sender): \d+ \(".*" <(\d+)>\), (Communicator: .*, Length: \d+)', rest):
            peer = int(rank_of[found[2]])
            if found[1] == "Receiver":
                sent[rank, peer, found[3]] += 1
            else:
                received[peer, rank, found[3]] += 1
        elif kind in ("MPI_COLLECTIVE_END", "NON_BLOCKING_COLLECTIVE_COMPLETE") and "<0>," in rest.split("Root")[0]:
            collectives[rank].append(re.match(r"Operation: (\w+), .*Root: (\w+)", rest).groups())
    matrix = hpcprof.open(calls).report()["communication"]["matrix"]
    cells = zip(matrix["source"], matrix["target"], matrix["messages"], strict=True)
    assert sent == received
    assert sent.total() == sum(count for *ends, count in cells if ranks == "0-3" or 2 not in ends)
    assert collectives[0] == collectives[1] == collectives[3]
    roots = [("BCAST", "2"), ("GATHER", "3")] if ranks == "0-3" else [("BCAST", "NONE"), ("GATHER", "2")]
    assert {*roots, ("REDUCE", "1"), ("ALLTOALLW", "NONE")} <= {*collectives[0]}
    kinds = Counter(kind for _, kind, _, _ in records)
    assert kinds["MPI_ISEND"] == kinds["MPI_ISEND_COMPLETE"] > 0
    assert kinds["MPI_COLLECTIVE_BEGIN"] == kinds["MPI_COLLECTIVE_END"]
    assert kinds["NON_BLOCKING_COLLECTIVE_REQUEST"] == kinds["NON_BLOCKING_COLLECTIVE_COMPLETE"] > 0
    if ranks == "0-3":
        assert kinds["MPI_IRECV_REQUEST"] == kinds["MPI_IRECV"] + kinds["MPI_REQUEST_CANCELLED"]


def paired(rank, events):
    found, begun = Counter(), defaultdict(list)
    for time, name, fields in events:
        if name == "roctx":
            key, begins, what = (fields["thread_id"], fields["id"]), fields["msg"], ("marker_api", fields["msg"])
        else:
            key, begins = (name.startswith("hip_op"), fields["correlation_id"]), name.lower().endswith("begin")
            what = fields.get("table"), fields.get("function", fields["kernel_name"])
        if begins:
            begun[name == "roctx", key].append((*what, time))
        elif (opened := begun[name == "roctx", key].pop())[0] != "none":
            found[(rank, *opened, time)] += 1
    return found


def test_babeltrace_reads_every_event(job, tmp_path):
    export(job, "ctf", tmp_path)
    found = (paired(int(folder.name[5:]), exports.babeltrace(folder)) for folder in tmp_path.glob("rank-*"))
    assert sum(found, Counter()) == without("memory_allocation", recorded(job))
    for metadata in tmp_path.glob("*/metadata"):
        assert not re.search(r"[<\x00-\x09\x0b-\x1f]|=1|\bargs\b", metadata.read_text("ascii"))
    assert len(list(exports.babeltrace(tmp_path))) >= 2 * sum(without("memory_allocation", recorded(job)).values())


@pytest.mark.parametrize("start", ["0", "900ns", "10us"])
def test_trace_compass_can_name_every_operation(tangled, tmp_path, start):
    """By the rules of its RocmCtfPluginTrace, ApiEventHandler and OperationEventHandler."""
    events = list(exports.babeltrace(export(tangled, "ctf", tmp_path, "--start", start) / "rank-0"))
    assert re.search(r'tracer_name = "barectf";\s+rocprofiler_version', (tmp_path / "rank-0/metadata").read_text())
    waiting, launches, stacks, linked = set(), [], defaultdict(list), False
    for _, name, fields in events:
        number = fields["correlation_id"]
        if name == "hip_op_begin":
            waiting.remove(number)
            linked |= len(launches) < 100 and launches[:1] == [number]
        elif name not in ("roctx", "hip_op_end"):
            stack = stacks[fields["thread_id"], name[:3]]
            assert name.startswith(("hip", "hsa"))
            if name.endswith(("Begin", "_begin")):
                stack.append(number)
            else:
                assert stack.pop() == number
            launches += [number] * (name == "hipLaunchKernelBegin")
            waiting |= {number} if re.fullmatch("hipLaunchKernelBegin|hipMemcpy.*Begin", name) else set()
    assert linked and not any(stacks.values())
    assert len(waiting) <= 1  # the launch whose kernel is not on record


def test_babeltrace_reads_the_old_kind(tangled, tmp_path):
    events = list(exports.babeltrace(export(tangled, "ctf", tmp_path, "--ctf-kind", "rocprof") / "rank-1"))
    names = {fields["correlation_id"]: fields["name"] for _, name, fields in events if name.endswith("function_name")}
    found = Counter()
    for time, name, fields in events:
        if name.endswith("_api"):
            found[1, fields["table"], names[fields["cid"]], time, fields["end"]] += 1
        elif name == "kernel_event":
            found[1, "kernel_dispatch", fields["kernel_name"], time, fields["complete_time"]] += 1
        elif name == "hsa_activity":
            found[1, "memory_copy", fields["name"], time, fields["end"]] += 1
    assert found == without("marker_api", without("memory_allocation", recorded(tangled, [1])))
    assert f"nb_events = {len(events)};" in (tmp_path / "rank-1/metadata").read_text()


@pytest.mark.parametrize("kind", ["barectf", "rocprof"])
def test_ctf_comes_back_whole(job, tmp_path, kind):
    again, _ = imported(tmp_path / "again", export(job, "ctf", tmp_path / "ctf", "--ctf-kind", kind))
    assert recorded(again.directory) == without("memory_allocation", recorded(job))
    before, after = hpcprof.open(job).report(), again.report()
    assert [rank["gpu"] for rank in after["ranks"]] == [rank["gpu"] for rank in before["ranks"]]
    assert (after["copies"], after["elapsed_ns"]) == (before["copies"], before["elapsed_ns"])


def test_a_real_gpu_job_comes_back_with_its_kernel_times(tmp_path):
    first, _ = imported(tmp_path / "first", trace("kineto/amd-resnet-mi300-4rank/rank3.json.gz"))
    again, _ = imported(tmp_path / "again", export(first.directory, "ctf", tmp_path / "ctf"))
    assert recorded(again.directory) == without("memory_allocation", recorded(first.directory))
    (slices,) = exports.ask_perfetto(export(first.directory, "perfetto", tmp_path / "trace"), SLICES)
    assert Counter(slices) == recorded(first.directory)


def test_csv_has_every_event_and_the_reports_tables(job, tmp_path):
    rows = exports.read_csv(export(job, "csv", tmp_path) / "events.csv")
    found = [
        (int(r["rank"]), r["table"], r["name"].removeprefix("'"), int(r["start_ns"]), int(r["end_ns"])) for r in rows
    ]
    assert Counter(found) == recorded(job)
    ranks = exports.read_csv(tmp_path / "report/ranks.csv")
    expected = [rank["time"]["outside_ns"] for rank in hpcprof.open(job).report()["ranks"]]
    assert [int(rank["time.outside_ns"]) for rank in ranks] == expected


def test_no_cell_runs_as_a_formula(tangled, tmp_path):
    export(tangled, "csv", tmp_path)
    texts = {path.name: path.read_text("utf-8") for path in tmp_path.rglob("*.csv")}
    assert '"\'=1+1"' in texts["events.csv"] and '"\'=1+1"' in texts["regions.tree.csv"]
    assert not any(re.search(r'(?m)(^|,)"[-=+@]|[\x00-\x09\x0b-\x1f]', text) for text in texts.values())
    copy = next(row for row in exports.read_csv(tmp_path / "events.csv") if row["name"] == "upload")
    assert (copy["bytes"], copy["direction"], copy["stream"]) == ("4096", "host_to_device", "0x8000000000000008")


def test_formats_with_nothing_in_the_window_still_open(tangled, tmp_path):
    options = "--start", "900us"
    assert exports.ask_perfetto(export(tangled, "perfetto", tmp_path / "trace", *options), SLICES) == [[]]
    assert list(exports.babeltrace(export(tangled, "ctf", tmp_path / "ctf", *options))) == []
    assert exports.otf2_print(export(tangled, "otf2", tmp_path / "otf2", *options)) == (Counter(), [])


@pytest.mark.parametrize("kind", ["barectf", "rocprof"])
def test_ctf_keeps_what_never_returned_and_what_was_dropped(tmp_path, kind):
    job = HandmadeJob(tmp_path / "run", 1)
    job[0].add("mpi_api", "MPI_Recv", [0, 20], [10, 1000], unfinished=[0, 1])
    job[0].status = {"dropped": 7}
    job.close()
    again, _ = imported(tmp_path / "again", export(job.directory, "ctf", tmp_path / "ctf", "--ctf-kind", kind))
    assert (again.events("mpi_api")["unfinished"].tolist(), again.report()["recording"]["dropped"]) == ([0, 1], 7)


def test_otf2_is_whole_after_many_flushes(tmp_path):
    job = HandmadeJob(tmp_path / "run", 1, end=10**6)
    job[0].add("marker_api", "step", np.arange(60_000) * 10, np.arange(60_000) * 10 + 5)
    job.close()
    assert exports.otf2_print(export(job.directory, "otf2", tmp_path / "out")) == (recorded(job.directory), [])
