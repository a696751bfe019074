import gzip
import re

import pytest
from support import programs
from support.ctf_traces import ROCPROF, ROCPROFV2, WALL_OFFSET_NS, Trace
from support.fuzzing import fuzz
from support.traces import imported

from hpcprof.errors import TraceError
from hpcprof.importers.formats.ctf import metadata
from hpcprof.importers.formats.ctf.streams import Streams
from hpcprof.importers.source import Source

T = 2**53 + 1  # a float would lose it
TID = 77


def timeline(run, category, *columns, rank=0):
    """With times from the rank's first call."""
    events, zero = run.events(category, rank=rank), run.events("hip_api", rank=rank)["start"][0]
    times = ((events[name] - zero).tolist() for name in ("start", "end"))
    return list(zip(*times, *(events[name].tolist() for name in columns), strict=True))


def rocprofv2_trace(call_ns=10, **options):
    trace = Trace(ROCPROFV2, **options)

    def call(name, start, correlation, *arguments):
        trace.event("hip_api_0", T + start, f"hip{name}Begin", TID, 0, 0, correlation, "", *arguments)
        trace.event("hip_api_1", T + start + call_ns, f"hip{name}End", TID, 0, 0, correlation, "")

    def operation(start, end, correlation, kernel=""):
        trace.event("api_ops_0", T + end, "hip_op_end", 5, 3, 2, correlation)
        trace.event("api_ops_0", T + start, "hip_op_begin", 5, 3, 2, correlation, kernel)

    call("LaunchKernel", 0, 1, 0xABC, 50, 4, 1, 256, 2, 1)
    operation(20, 21, 1)
    operation(21, 122, 1, "step(float*, int) [clone .kd]")
    call("Memcpy", 200, 2, 1, 2, 1 << 33, 2)
    operation(205, 209, 2)
    trace.event("api_ops_0", T + 205, "hsa_op_begin", 5, 0, 0, 9)
    trace.event("api_ops_0", T + 209, "hsa_op_end", 5, 0, 0, 9)
    call("MemsetAsync", 300, 3, 1, -1, 64)
    operation(320, 320, 3)
    call("GraphLaunch", 400, 4)
    operation(420, 430, 4, "first")
    operation(430, 450, 4, "second")
    for time, number, message in [(1, 0, "outer"), (2, 6, "io"), (3, 0, "inner"), (4, 0, ""), (5, 6, ""), (9, 0, "")]:
        trace.event("roctx_0", T + time, "roctx", TID, number, message)
    trace.event("profiler_0", T + 500, "profiler_record", 2, ["WAVES", "é"], [7, 8])
    return trace


def rocprof_trace(**options):
    trace = Trace(ROCPROF, rocm_version='"4.5.0"', **options)
    for number, name in enumerate(["hipLaunchKernel", "hipMemcpy"]):
        trace.event("strings_association_stream", T + 900, "hip_function_name", number, name)
    trace.event("strings_association_stream", T + 900, "hsa_function_name", 0, "hsa_signal_wait_scacquire")
    for pid in (10, 11):
        launch = "0x40, {z=1, y=1, x=4}, {z=1, y=1, x=64}, 0x7f, 0, 0, step<1, 2>(float*, int), 1"
        trace.event(f"{pid}_hip_api_0", T, "hip_api", 0, pid, TID, launch, T + 10)
        trace.event(f"{pid}_hip_api_0", T + 200, "hip_api", 1, pid, TID, "0x1, 0x2, 4096, 1, 2", T + 260)
        trace.event(f"{pid}_hsa_api_0", T + 210, "hsa_api", 0, pid, TID, "", "0", T + 255)
        trace.event(f"{pid}_hsa_activity_0", T + 220, "hsa_activity", pid, 0, T + 250)
        trace.event(f"{pid}_hip_activity_0", T + 220, "hip_activity", 1, 3, "CopyHostToDevice", 2, pid, T + 250)
        trace.event(
            f"{pid}_kernel_events_0", T + 21, "kernel_event", 1, 3, pid, TID, 256, 64, "_Z1fv.kd", T + 99, T + 105
        )
    trace.event("10_hip_activity_0", T + 20, "hip_activity", 1, 3, "KernelExecution", 1, 10, T + 101)
    trace.event("10_metrics_stream", T + 300, "metric_double", 0, 1, 0.5)
    for time, kind, message in [(1, 1, "outer"), (2, 0, "now"), (3, 2, ""), (4, 1, "open")]:
        trace.event("10_roctx_0", T + time, "roctx", kind, 10, TID, 0, message)
    return trace


def check_rocprofv2(run, rank=0):
    assert timeline(run, "kernel_dispatch", "name", "device", "stream", "grid_x", "block_y", rank=rank) == [
        (21, 122, "step(float*, int)", 2, 3, 12800, 2),
        (420, 430, "first", 2, 3, 0, 0),
        (430, 450, "second", 2, 3, 0, 0),
    ]
    assert timeline(run, "memory_copy", "direction", "bytes", "correlation", rank=rank) == [
        (205, 209, "device_to_host", 1 << 33, 2),
        (320, 320, "fill", 64, 3),
    ]
    assert timeline(run, "hip_api", "name", "waits", "tid", rank=rank)[:2] == [
        (0, 10, "hipLaunchKernel", 0, TID),
        (200, 210, "hipMemcpy", 1, TID),
    ]
    ranges = [(1, 9, "outer", "thread"), (2, 5, "io", "detached"), (3, 4, "inner", "thread")]
    assert timeline(run, "marker_api", "name", "scope", rank=rank) == ranges


@pytest.mark.parametrize(("order", "packed"), [("<", False), (">", True)])
def test_rocprofv2s_pairs_become_intervals(tmp_path, order, packed):
    folder = rocprofv2_trace(order=order, rank=3).save(tmp_path / "in/trace-4242", packed)
    run, outcome = imported(tmp_path / "out", folder.parent)
    check_rocprofv2(run, rank=3)
    (part,) = outcome.ranks[0].parts
    assert (part.pid, part.wall_offset_ns, outcome.unknown) == (4242, WALL_OFFSET_NS, [])
    (file,) = (file for file in outcome.files if file.parts)
    assert (sorted(file.skipped.values()), file.warnings) == ([1, 1, 1], [])


def test_rocprofs_intervals_give_a_rank_for_each_process(tmp_path):
    run, _ = imported(tmp_path / "out", rocprof_trace().save(tmp_path / "in") / "metadata")
    assert timeline(run, "kernel_dispatch", "name", "correlation") == [(20, 101, "step<1, 2>(float*, int)", 1)]
    assert timeline(run, "kernel_dispatch", "name", "grid_x", rank=1) == [(21, 99, "f()", 256)]
    assert timeline(run, "memory_copy", "direction", "bytes", "device") == [(220, 250, "host_to_device", 4096, 1)]
    assert timeline(run, "hsa_api", "name", "waits") == [(210, 255, "hsa_signal_wait_scacquire", 1)]
    markers = timeline(run, "marker_api", "name", "kind", "unfinished")
    assert markers == [(1, 3, "outer", "range", 0), (2, 2, "now", "mark", 0), (4, 220, "open", "range", 1)]


@pytest.mark.parametrize("make", [rocprofv2_trace, rocprof_trace])
def test_babeltrace_reads_the_same_events(tmp_path, make):
    folder = make().save(tmp_path / "in")
    printed = programs.run(programs.need("babeltrace2"), "--clock-cycles", "--no-delta", folder).stdout
    theirs = []
    for time, name, rest in re.findall(r"^\[(\d+)\] (\w+): (.*)$", printed, re.MULTILINE):
        rest = re.sub(r"\( \S+ : container = (\d+) \)", r"\1", rest)
        values = re.findall(r'(\w+) = (?:"([^"]*)"|(-?[\d.]+))', rest)
        theirs.append((int(time), name, [(key, text or number) for key, text, number in values]))
    description = metadata.read(Source(folder / "metadata", tmp_path), ["rocprof", "barectf"])
    sources = [Source(path, tmp_path) for path in folder.iterdir() if path.name != "metadata"]
    ours = [
        (time, name, [(key, str(value)) for key, value in fields.items()])
        for time, name, fields in Streams(description, sources, None).events()
    ]
    assert len(theirs) > 20
    assert sorted(ours) == sorted(theirs)


def test_a_trace_that_babeltrace_has_rewritten_gives_the_same(tmp_path):
    folder = rocprofv2_trace().save(tmp_path / "in")
    programs.run(programs.need("babeltrace2"), folder, "-o", "ctf", "-w", tmp_path / "again")
    check_rocprofv2(imported(tmp_path / "out", tmp_path / "again")[0])


def test_every_file_may_be_compressed(tmp_path):
    folder = rocprofv2_trace().save(tmp_path / "in")
    for path in list(folder.iterdir()):
        path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    check_rocprofv2(imported(tmp_path / "out", folder)[0])


def test_metadata_that_an_editor_has_saved(tmp_path):
    trace = rocprofv2_trace()
    folder = trace.save(tmp_path / "in")
    (folder / "metadata").write_text("\n" + trace.metadata(), "utf-8-sig", newline="\r\n")
    check_rocprofv2(imported(tmp_path / "out", folder)[0])


def test_known_flaws_give_what_the_trace_holds_with_warnings(tmp_path):
    trace = rocprofv2_trace(call_ns=0)
    trace.event("hip_api_0", T + 460, "hipDeviceSynchronizeBegin", TID, 0, 0, 5, "")
    trace.event("roctx_0", T + 470, "roctx", TID, 0, "a mark")
    folder = trace.save(tmp_path / "in")
    (folder / "api_ops_0").write_bytes((folder / "api_ops_0").read_bytes()[: 1024 + 100])
    run, outcome = imported(tmp_path / "out", folder / "metadata")
    assert timeline(run, "kernel_dispatch", "name") == [(21, 122, "step(float*, int)")]
    assert timeline(run, "hip_api", "name", "unfinished")[-1] == (460, 500, "hipDeviceSynchronize", 1)
    assert timeline(run, "marker_api", "kind")[-1] == (470, 470, "mark")
    assert re.search("api_ops_0 is cut short.*calls have no length.*marks look like", str(outcome.files[0].warnings))


def test_hsa_copies_count_where_hip_was_not_traced_and_so_do_lost_events(tmp_path):
    trace = Trace(ROCPROFV2)
    trace.discarded = 4
    trace.event("hsa_api_0", 10, "hsa_amd_memory_async_copy_begin", TID, 0, 0, 1, 512)
    trace.event("hsa_api_0", 20, "hsa_amd_memory_async_copy_end", TID, 0, 0, 1, 0)
    trace.event("api_ops_0", 30, "hsa_op_begin", TID, 0, 0, 1)
    trace.event("api_ops_0", 40, "hsa_op_end", TID, 0, 0, 1)
    run, outcome = imported(tmp_path / "out", trace.save(tmp_path / "in"))
    assert run.events("memory_copy", rank=0)["bytes"].tolist() == [512]
    assert outcome.ranks[0].parts[0].dropped == 2 * 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"rocprof"', '"lttng-ust"', "its tracer_name is 'lttng-ust'"),
        ("size = 32; align = 32", "size = 5; align = 1", r"line \d+: it has a number of 5 bits"),
        ("string { encoding = UTF8; }", "variant <id> { }", r"line \d+: it has a variant"),
        ("string { encoding = UTF8; }", "struct { " * 100_000, "a structure as the type of a field"),
        ("env {", "env", "line 4: expected '{', but found 'tracer_name'"),
        ("id = 3;", "id = 30;", "10_hip_api_0: byte 36: the metadata has no event 3"),
        (" args;", " arguments;", "event hip_api: it has no text named args"),
    ],
    ids=lambda text: text[:20],
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, old, new, message):
    trace = rocprof_trace()
    folder = trace.save(tmp_path / "in")
    (folder / "metadata").write_text(trace.metadata().replace(old, new))
    with pytest.raises(TraceError, match=message):
        imported(tmp_path / "out", folder)


def test_streams_without_their_metadata_are_refused(tmp_path):
    folder = rocprof_trace().save(tmp_path / "in")
    (folder / "metadata").unlink()
    with pytest.raises(TraceError, match="10_hip_activity_0: a CTF stream cannot be read without"):
        imported(tmp_path / "out", folder)


@pytest.mark.parametrize("make", [rocprofv2_trace, rocprof_trace])
def test_damaged_traces_are_read_or_refused(tmp_path, make):
    folder = make().save(tmp_path / "in")
    samples = [*sorted(folder.iterdir()), *[folder / "metadata"] * 5]
    read, refused = fuzz(samples, tmp_path, 60, read=folder / "metadata")
    assert read
    assert refused
