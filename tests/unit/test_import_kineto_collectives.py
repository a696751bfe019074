"""PyTorch's collectives are paired with their true partners, or with none."""

from collections import defaultdict

import pytest
from support.kineto import PID, collective, document, host, saved
from support.traces import imported


def job(folder, *ranks, size=None):
    for rank, events in enumerate(ranks):
        own = [event | {"pid": PID + rank} if event["pid"] == PID else event for event in events]
        saved(folder / "in", document(own, rank, size or len(ranks)), f"{rank}.json")
    return imported(folder / "out", folder / "in")


def series(numbers, steps=(), **more):
    """Collective n has the correlation n on every rank, and a step has ten."""
    events = [host("user_annotation", f"ProfilerStep#{step}", step * 1000, 1000) for step in steps]
    for n in numbers:
        given = {key: value(n) if callable(value) else value for key, value in more.items()}
        events += collective(n * 100, n * 100 + 50, n, **given)
    return events


def pairs(run):
    """The correlations of the calls that share a communicator and a number."""
    found = defaultdict(list)
    for rank in run.ranks:
        calls = run.events("rccl_api", rank=rank)
        for comm, seq, correlation in zip(calls["comm"], calls["seq"], calls["correlation"], strict=True):
            if comm and seq >= 0:
                found[comm, seq].append(int(correlation))
    return sorted(same for same in found.values() if len(same) > 1)


def warnings(outcome):
    return " ".join(clause for file in outcome.files for clause in file.warnings)


@pytest.mark.parametrize(
    "numbered",
    [
        {"Seq": lambda n: n + 60},
        {"Concrete_Inputs": lambda n: ["", str(n + 60)], "Input_type": ["TensorList", "Scalar"], "style": "record"},
    ],
)
def test_pytorchs_numbers_pair_traces_that_began_at_different_collectives(tmp_path, numbered):
    run, outcome = job(tmp_path, series([1, 2, 3], **numbered), series([2, 3, 4], **numbered))
    assert (pairs(run), warnings(outcome)) == ([[2, 2], [3, 3]], "")


@pytest.mark.parametrize("style", [{}, {"style": "name", "operation": "AllReduce"}])
def test_steps_pair_them_and_a_step_that_lacks_one_matches_nothing(tmp_path, style):
    first = series([11, 12, 21, 22, 31, 32], steps=[1, 2, 3], **style)
    second = series([21, 22, 32, 41, 42], steps=[2, 3, 4], **style)
    run, outcome = job(tmp_path, first, second)
    assert (pairs(run), warnings(outcome)) == ([[21, 21], [22, 22]], "")


def test_a_kernel_whose_launch_was_lost_keeps_its_step(tmp_path):
    events = series([11, 12], steps=[1], External_id=lambda n: n + 500)
    run, outcome = job(tmp_path, events, events[:-1])
    assert (pairs(run), warnings(outcome)) == ([[11, 11], [12, 12]], "")


def test_with_only_their_order_they_are_paired_with_a_warning(tmp_path):
    run, outcome = job(tmp_path, series([1, 2]), series([1, 2]))
    assert pairs(run) == [[1, 1], [2, 2]]
    assert "matched by their order" in warnings(outcome)


@pytest.mark.parametrize("second", [[2, 3], [2, 3, 4]])
def test_order_does_not_pair_lists_that_differ(tmp_path, second):
    run, _ = job(tmp_path, series([1, 2, 3], elements=lambda n: n), series(second, elements=lambda n: n))
    assert pairs(run) == []


def test_groups_are_kept_apart_and_ranks_get_their_place_in_them(tmp_path):
    ranks = [series([1 + rank % 2], Seq=1, Process_Group_Ranks=f"[{rank % 2}, {rank % 2 + 2}]") for rank in range(4)]
    run, _ = job(tmp_path, *ranks)
    assert pairs(run) == [[1, 1], [2, 2]]
    assert [run.events("rccl_api", rank=rank)["comm_rank"][0] for rank in range(4)] == [0, 0, 1, 1]


def test_a_list_of_members_with_its_middle_left_out(tmp_path):
    group = {
        "Group_size": 64,
        "Process_Group_Ranks": "[0, 1, ..., 63]",
        "Global_rank_start": 0,
        "Global_rank_stride": 1,
    }
    run, _ = job(tmp_path, series([1], Seq=1, **group), series([1], Seq=1, **group), size=128)
    assert (pairs(run), run.events("rccl_api", rank=1)["comm_rank"][0]) == ([[1, 1]], 1)


def test_sends_pair_with_their_receives(tmp_path):
    sends = series([11, 12], steps=[1], operation="send", Rank=1, Seq=lambda n: n)
    run, _ = job(tmp_path, sends, series([11, 12], steps=[1], operation="recv", Rank=0, Seq=lambda n: n + 1))
    assert pairs(run) == [[11, 11], [12, 12]]


def test_nameless_groups_on_several_streams_are_not_matched(tmp_path):
    events = series([11, 12], steps=[1], style="name", operation="AllReduce", stream=lambda n: n)
    run, outcome = job(tmp_path, events, events, size=4)
    assert pairs(run) == []
    assert "does not say which ranks take part" in warnings(outcome)


def test_each_kernel_of_a_graph_is_a_collective_of_its_own(tmp_path):
    events = [
        *collective(100, 150, 5, "AllReduce", style="name"),
        collective(200, 250, 5, "AllReduce", style="name")[1],
    ]
    run, _ = job(tmp_path, events, events)
    ties = run.events("kernel_dispatch", rank=0)["collective"].tolist()
    assert len(set(ties)) == 2
    assert sorted(ties) == sorted(run.events("rccl_api", rank=0)["correlation"].tolist())
