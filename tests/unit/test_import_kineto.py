"""PyTorch's traces: what each event becomes, and the forms and flaws in which files come."""

import json
import random
from decimal import ROUND_HALF_UP, Decimal

import pytest
from support.fuzzing import fuzz
from support.kineto import PID, START, collective, device, document, host, one_of_each, saved
from support.traces import imported

from hpcprof._collector import thousandths
from hpcprof.errors import HpcprofError, TraceError
from hpcprof.store.schema import CATEGORIES


def read(folder, text):
    folder.mkdir(exist_ok=True)
    return imported(folder / "out", saved(folder, text))


def rows(run, table, *columns, rank=0):
    events = run.events(table, rank=rank)
    return list(zip(*(events[name].tolist() for name in columns), strict=True))


def everything(run, rank=0):
    first = run.events("marker_api", rank=rank)["start"].min()
    return {
        table: [
            (name, start - first, end - start)
            for name, start, end in rows(run, table, "name", "start", "end", rank=rank)
        ]
        for table in CATEGORIES
    }


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read(tmp_path_factory.mktemp("clean"), document(one_of_each()))


def test_each_kind_of_event_becomes_its_row(clean):
    run, outcome = clean
    assert rows(run, "kernel_dispatch", "name", "device", "stream", "correlation", "grid_x", "grid_y", "block_x")[
        0
    ] == ("gemm(float*)", 1, 7, 11, 512, 2, 128)
    assert rows(run, "memory_copy", "direction", "bytes") == [("device_to_host", 4096), ("fill", 64)]
    assert rows(run, "memory_copy", "host_memory") == [("pageable",), ("unknown",)]
    assert rows(run, "cuda_api", "name", "waits", "pid")[:3] == [
        ("cudaLaunchKernel", 0, PID),
        ("cudaMemcpy", 1, PID),
        ("cuMemsetD8Async", 0, PID),
    ]
    assert rows(run, "marker_api", "name", "domain")[:3] == [
        ("ProfilerStep", ""),
        ("forward", ""),
        ("aten::mm", "op"),
    ]
    assert rows(run, "memory_allocation", "action", "bytes", "address") == [
        ("allocate", 512, 2**47),
        ("free", 512, 2**47),
    ]
    assert rows(run, "rccl_api", "name", "bytes", "seq", "comm_rank", "comm_size", "datatype") == [
        ("ncclAllReduce", 400, 5, 0, 2, "float32")
    ]
    assert rows(run, "marker_api", "payload")[0] == (3,)
    assert run.given_names(0) == {(PID, PID): "pt_main"}
    (file,) = outcome.files
    assert (file.skipped, file.warnings) == ({"Python frames": 1, "arrows between events": 1}, [])
    assert (file.parts[0].wall_offset_ns, file.parts[0].libraries) == (17 * 10**17, {"nccl": "2.21.5"})


def test_a_rocm_copy_takes_its_size_from_its_call(tmp_path):
    events = [
        device("gpu_memcpy", "Memcpy HtoD (Host -> Device)", 5, 4, 12),
        host("cuda_runtime", "hipMemcpyWithStream", 1, 10, {"correlation": 12, "size": 2560, "stream": "0x0"}),
    ]
    run, _ = read(tmp_path, document(events))
    assert rows(run, "memory_copy", "bytes", "direction", "pid") == [(2560, "host_to_device", PID)]
    assert rows(run, "hip_api", "waits") == [(1,)]


def test_nanoseconds_survive_times_since_1970(tmp_path):
    text = document([host("cpu_op", "a", 0, 0.001), host("cpu_op", "b", 1, 2)])
    run, _ = read(
        tmp_path, text.replace(str(START), "1712345678901234.567").replace(str(START + 1), "1712345678901234.568")
    )
    (a, a_end), (b, _) = rows(run, "marker_api", "start", "end")
    assert (a_end - a, b - a) == (1, 1)


def test_times_are_read_as_decimal_arithmetic_reads_them():
    chance = random.Random(1)
    texts = [
        f"{chance.randrange(-(10**12), 10**12)}.{chance.randrange(10**6)}{chance.choice(['', 'e3', 'E+1', 'e-14'])}"
        for _ in range(2000)
    ]
    expected = [int((Decimal(text) * 1000).to_integral_value(ROUND_HALF_UP)) for text in texts]
    assert thousandths("\0".join(texts).encode()).tolist() == expected
    assert thousandths(b'"1.5"\x007\0null\x001e99\0"x"\0' + b"9" * 19).tolist() == [1500, 7000] + [-(2**63)] * 4


def as_pairs(events):
    ranges = [event for event in events if event.get("cat") in ("user_annotation", "cpu_op")]
    begins = [{key: value for key, value in event.items() if key != "dur"} | {"ph": "B"} for event in ranges]
    ends = [{"ph": "E", "pid": PID, "tid": PID, "ts": event["ts"] + event["dur"]} for event in ranges]
    return sorted(begins + ends, key=lambda event: event["ts"]) + [event for event in events if event not in ranges]


OLD = {"cpu_op": "Operator", "kernel": "Kernel", "cuda_runtime": "Runtime", "gpu_memcpy": "Memcpy"}
FORMS = {
    "a bare array": json.dumps,
    "sorted keys, indented": lambda events: json.dumps(json.loads(document(events)), indent=2, sort_keys=True),
    "a mark and CRLF": lambda events: "\ufeff" + document(events).replace("\n", "\r\n"),
    "reversed": lambda events: document(events[::-1]),
    "ids and times as text": lambda events: document(
        [e | {key: str(e[key]) for key in ("pid", "tid", "ts") if key in e} for e in events]
    ),
    "whole numbers with a point": lambda events: json.dumps(json.loads(document(events), parse_int=float)).replace(
        "1.7e+18", "1700000000000000000"
    ),
    "beginnings and ends": lambda events: document(as_pairs(events)),
    "old categories": lambda events: document([e | {"cat": OLD.get(e.get("cat"), e.get("cat"))} for e in events]),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms_give_the_same_events(tmp_path, clean, form):
    run, outcome = read(tmp_path, FORMS[form](one_of_each()))
    assert everything(run) == everything(clean[0])
    assert outcome.files[0].warnings == []


@pytest.mark.parametrize(
    ("flaw", "warning"),
    [
        (lambda text: text.replace("\n]", ",\n]"), "stray commas"),
        (lambda text: text.replace("train.py(3)", 'C:\\x\t"y"'), "unescaped characters"),
        (lambda text: text.replace('"bytes": 64', '"bytes": 64, "memory bandwidth (GB/s)": inf'), "not finite"),
        (lambda text: text.replace('"dtype"', '"Process Group Description": , "dtype"'), "without a value"),
        (lambda text: text.split("\n]")[0] + ',\n{"ph": "X", "cat": "ker', "cut short"),
        (lambda text: document([device("kernel", "k", -START, 5, 1), *one_of_each()]), "impossible times"),
        (lambda text: document([*one_of_each(), device("kernel", "k", 5, 18446744073709551, 1)]), "impossible times"),
        (
            lambda text: document([*one_of_each(), host("cpu_op", "k", 10**15, 1), host("cpu_op", "k", 5, -1)]),
            "impossible times",
        ),
    ],
)
def test_known_flaws_give_the_same_events_and_a_warning(tmp_path, clean, flaw, warning):
    run, outcome = read(tmp_path, flaw(document(one_of_each())))
    assert everything(run) == everything(clean[0])
    assert warning in " ".join(outcome.files[0].warnings)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"forward"', "[1]", "line 4, byte .*expected str, got array for name"),
        ('"grid": [4', '"grid": [-4', "the args of '_Z4gemmPf' at ts 4000000000040: .* for grid"),
        ('"rank": 0', '"rank": "first"', "line 1, byte .*expected int, got str for rank"),
    ],
)
def test_other_damage_is_refused_with_its_place(tmp_path, old, new, message):
    with pytest.raises(TraceError, match=f"trace.json: {message}"):
        read(tmp_path, document(one_of_each()).replace(old, new))


def merged(how):
    ranks = [one_of_each(PID + rank) for rank in range(2)]
    if how == "args":
        ranks = [[e | {"args": e.get("args", {}) | {"rank": rank}} for e in own] for rank, own in enumerate(ranks)]
    if how == "pid":
        ranks = [[e | {"pid": f"rank{rank}_{e['pid']}"} for e in own] for rank, own in enumerate(ranks)]
    events = ranks[0] + ranks[1]
    return json.dumps({"traceEvents": events if how == "end to end" else sorted(events, key=lambda e: e.get("ts", 0))})


@pytest.mark.parametrize("how", ["args", "pid", "end to end"])
def test_a_merged_file_gives_its_ranks(tmp_path, clean, how):
    run, outcome = read(tmp_path, merged(how))
    assert run.ranks == [0, 1]
    assert everything(run, 0) == everything(run, 1) == everything(clean[0])
    assert len({part.clock for part in outcome.files[0].parts}) == 2


def test_a_merged_file_that_does_not_say_whose_a_kernel_is_is_refused(tmp_path):
    with pytest.raises(TraceError, match="nothing says which GPU is whose"):
        read(tmp_path, merged("mixed"))


def test_ranks_share_a_clock_only_if_they_name_one_host(tmp_path):
    for rank, more in enumerate([{"host_name": "a"}, {"host_name": "a"}, {"host_name": "b"}, {}]):
        saved(tmp_path / "in", document(one_of_each(PID + rank), rank, 4, **more), f"{rank}.json")
    clocks = [placed.parts[0].clock for placed in imported(tmp_path / "out", tmp_path / "in")[1].ranks]
    assert clocks[0] == clocks[1] != clocks[2] != clocks[3] == ""


def test_another_tools_chrome_trace_is_not_taken_for_pytorchs(tmp_path):
    with pytest.raises(HpcprofError, match="not a trace in a known format"):
        read(tmp_path, json.dumps({"traceEvents": [host("v8", "compile", 0, 1)]}))


def test_damaged_files_are_read_or_refused(tmp_path):
    more = [*collective(500, 600, 15, "send", Rank=1), *collective(700, 800, 16, "AllGather", style="name")]
    more += [host("user_annotation", "nccl:all_gather", 701, 6, {"Input Dims": [[4]], "Input type": ["float"]})]
    more += [
        device("gpu_memcpy", "CopyHostToDevice", 5, 4, 17),
        host("cuda_runtime", "hipMemcpy", 1, 9, {"correlation": 17, "size": 8}),
    ]
    texts = [document(one_of_each() + more), document(as_pairs(one_of_each())), merged("args"), merged("end to end")]
    samples = [saved(tmp_path, text, f"{number}.json") for number, text in enumerate(texts)]
    assert all(fuzz(samples, tmp_path, rounds=200))
