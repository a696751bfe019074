"""Traces of PyTorch on real GPUs give the figures that other tools found in them."""

import csv
import json

import pandas as pd
import pytest
from support.traces import imported, trace

from hpcprof.reduce.pipeline import reduce_locally

MI300 = "amd-resnet-mi300-4rank"
QWEN = "tracelens-qwen-h100-single"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The run and its report."""
    done = {}

    def get(name):
        if name not in done:
            folder = tmp_path_factory.mktemp(name)
            done[name] = imported(folder, trace(f"kineto/{name}"))[0], reduce_locally(folder, 1, None, None)
        return done[name]

    return get


def count(run, table):
    return sum(len(run.events(table, rank=rank)["start"]) for rank in run.ranks)


@pytest.mark.parametrize("name", [MI300, "hta-nccl-a100-1of2", "hta-v100-alloc-1of2", "hta-sampled-2of128"])
def test_gpu_times(job, name):
    expected = json.loads(trace("expected-gpu-time.json").read_text())[f"kineto/{name}"]
    found = {str(rank["rank"]): rank["gpu"] for rank in job(name)[1]["ranks"]}
    assert found == {rank: pytest.approx(times, rel=1e-3) for rank, times in expected.items()}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (MI300, {"kernel_dispatch": 12_381, "rccl_api": 84}),
        ("hta-nccl-a100-1of2", {"rccl_api": 21}),
        ("hta-v100-alloc-1of2", {"memory_allocation": 28_010, "kernel_dispatch": 19_370}),
        ("hta-mi250-single", {"kernel_dispatch": 14, "memory_copy": 2}),
    ],
)
def test_counts(job, name, expected):
    assert {table: count(job(name)[0], table) for table in expected} == expected


def test_the_mi300_job_waits_134_ms_for_rank_3_in_its_allreduces(job):
    report = job(MI300)[1]
    (waits,) = [entry for entry in report["waits"]["by_call"] if entry["call"] == "ncclAllReduce"]
    assert waits["wait_ns"] == pytest.approx(134.4e6, rel=0.02)
    assert waits["late_rank"] == 3


def test_the_longest_a100_collective(job):
    run = job("hta-nccl-a100-1of2")[0]
    kernels, calls = run.events("kernel_dispatch", rank=0), run.events("rccl_api", rank=0)
    longest = kernels["collective"][((kernels["end"] - kernels["start"]) * (kernels["collective"] != 0)).argmax()]
    own = calls["correlation"] == longest
    assert (calls["name"][own].tolist(), calls["bytes"][own].tolist()) == (["ncclAllReduce"], [2_049_000 * 4])


def test_the_sampled_trace_matches_nothing(job):
    run, report = job("hta-sampled-2of128")
    assert not any(run.events("rccl_api", rank=rank)["comm"].any() for rank in run.ranks)
    assert report["waits"]["by_call"] == []


def test_tracelens_timeline(job):
    """TraceLens leaves out the device's work that was launched before the trace began."""
    with trace(f"kineto/{QWEN}/expected_gpu_timeline.csv").open() as file:
        expected = {row["type"]: float(row["time ms"]) * 1e6 for row in csv.DictReader(file)}
    run = job(QWEN)[0]
    calls = set(run.events("cuda_api", rank=0)["correlation"].tolist())
    kernels, copies = (run.events(table, rank=0).to_pandas() for table in ("kernel_dispatch", "memory_copy"))
    work = pd.concat([kernels, copies])
    work = work[work["correlation"].isin(calls)].sort_values("start")
    reached = work["end"].cummax()
    idle = (work["start"] - reached.shift()).clip(lower=0).sum()
    assert reached.max() - work["start"].min() == pytest.approx(expected["total_time"], rel=1e-5)
    assert idle == pytest.approx(expected["idle_time"], rel=1e-3)
