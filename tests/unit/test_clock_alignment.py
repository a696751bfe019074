"""The fit, against simulated clocks whose true relation is known."""

import pickle

import numpy as np
import pytest

from hpcprof.clock.alignment import WALL_ERROR_NS, ClockEvidence, align

SECOND = 10**9
WALL = 1_800_000_000 * SECOND


class Clock:
    """Reads `zero` at true time 0. Its drift swings by `swing_ppm` around `ppm`, once in `period` seconds."""

    def __init__(self, zero=0, ppm=0.0, swing_ppm=0.0, period=600.0, phase=0.0):
        self.zero, self.ppm, self.swing_ppm, self.period, self.phase = zero, ppm, swing_ppm, period, phase

    def __call__(self, true_ns):
        t = np.asarray(true_ns, dtype=np.int64)
        turn = 2 * np.pi / (self.period * SECOND)
        gained = self.ppm * t + self.swing_ppm / turn * np.sin(turn * t + self.phase)
        return self.zero + t + np.rint(gained / 1e6).astype(np.int64)


def moments(begin, end):
    times = [begin]
    while times[-1] < end:
        times.append(min(times[-1] + min(max((times[-1] - begin) / 5, 0.05), 8), end))
    return np.array(times)


def round_trips(rng, child, parent, begin, end, there_ns=8000, back_ns=8000, jitter_ns=500, stalled=0.1):
    """Two a burst. A share `stalled` of the bursts is held up one way, by as much as 20 ms."""
    bursts = moments(begin, end)
    sent = (np.repeat(bursts, 2) * SECOND + rng.uniform(0, 2e6, 2 * len(bursts))).astype(np.int64)

    def delay(least):
        stalls = np.repeat((rng.random(len(bursts)) < stalled) * 10 ** rng.uniform(4, 7.3, len(bursts)), 2)
        return (least + rng.exponential(jitter_ns, len(sent)) + stalls).astype(np.int64)

    arrived = sent + delay(there_ns)
    left = arrived + rng.integers(1000, 30000, len(sent))
    return np.stack([child(sent), parent(arrived), parent(left), child(left + delay(back_ns))], axis=1)


def used(clock, begin, end, wall_ahead=0, **samples):
    begin, end = int(begin * SECOND), int(end * SECOND)
    return ClockEvidence(int(clock(begin)), WALL + begin + wall_ahead, int(clock(end)), samples)


def errors(maps, clocks, name, begin, end, against="a"):
    true = np.linspace(int(begin * SECOND), int(end * SECOND), 2000).astype(np.int64)
    return np.abs(maps[name].to_common(clocks[name](true)) - maps[against].to_common(clocks[against](true)))


def pair(seconds, seed=0, **child):
    clocks = {"a": Clock(77 * SECOND), "b": Clock(**{"zero": 5000 * SECOND, "ppm": 100, **child})}
    rows = round_trips(np.random.default_rng(seed), clocks["b"], clocks["a"], 0.3, seconds)
    return clocks, {"a": used(clocks["a"], 0, seconds), "b": used(clocks["b"], 0, seconds, a=rows)}


def test_the_reference_is_shifted_so_that_the_earliest_start_is_zero():
    clocks, evidence = pair(5)
    evidence["a"] = used(clocks["a"], 0.25, 5)
    maps = align(evidence, "a")
    assert (maps["a"].method, maps["a"].error_ns) == ("reference", 0)
    assert maps["b"].to_common(np.array([evidence["b"].start_ns])).tolist() == [0]
    start, much_later = maps["a"].to_common(evidence["a"].start_ns + np.array([0, 2**60 + 1])).tolist()
    assert start == pytest.approx(SECOND / 4, abs=2000)
    assert much_later - start == 2**60 + 1


@pytest.mark.parametrize("seconds", [2, 60, 3600])
@pytest.mark.parametrize("seed", range(5))
def test_offset_and_wandering_drift_are_recovered(seconds, seed):
    clocks, evidence = pair(seconds, seed, swing_ppm=1)
    maps = align(evidence, "a")
    assert maps["b"].method == "samples"
    assert maps["b"].sample_count == len(evidence["b"].samples["a"])
    assert maps["b"].drift_ppm == pytest.approx(100, abs=2)
    assert np.percentile(errors(maps, clocks, "b", 0, seconds), 99) < 2500
    assert 8000 <= maps["b"].error_ns < 80_000


@pytest.mark.parametrize("seed", range(300))
def test_the_bound_holds_on_any_tree(seed):
    rng = np.random.default_rng(seed)
    seconds = 10 ** rng.uniform(-1, 3.3)
    names = "abcdef"[: rng.integers(2, 7)]
    clocks, spans, evidence = {}, {}, {}
    for index, name in enumerate(names):
        # Two of these together come close to the most wander that the bound allows for.
        swing = rng.uniform(0, 4.9)
        period = 2 * np.pi * max(swing, 0.01) / rng.choice([0.099, 0.01])
        clocks[name] = Clock(
            int(rng.integers(10**12, 10**17)), rng.uniform(-110, 110), swing, period, rng.uniform(0, 7)
        )
        spans[name] = (seconds * rng.uniform(0, 0.2), seconds * rng.uniform(0.8, 1))
        samples = {}
        for parent in rng.permutation(list(names[:index]))[: rng.integers(1, 3)]:
            begin, end = np.sort(rng.uniform(0, seconds, 2)) if rng.random() < 0.5 else spans[name]
            there, back, jitter = 10 ** rng.uniform(1, 5, 3)
            rows = round_trips(rng, clocks[name], clocks[parent], begin, end, there, back, jitter, rng.uniform(0, 0.6))
            samples[str(parent)] = rows[: rng.choice([1, 2, 5, len(rows), len(rows), len(rows)])]
        evidence[name] = used(clocks[name], *spans[name], **samples)
    reference = str(rng.choice(list(names)))
    maps = align(evidence, reference)
    for name in set(names) - {reference}:
        assert maps[name].method == "samples"
        assert errors(maps, clocks, name, *spans[name], against=reference).max() <= maps[name].error_ns


def test_a_parent_without_evidence_still_joins_its_children():
    rng = np.random.default_rng(1)
    clocks = {"a": Clock(SECOND, -40), "b": Clock(9**12, 60), "root": Clock(7**15, 10)}
    evidence = {n: used(clocks[n], 0, 30, root=round_trips(rng, clocks[n], clocks["root"], 0, 30)) for n in "ab"}
    maps = align(evidence, "a")
    assert set(maps) == {"a", "b"}
    assert errors(maps, clocks, "b", 0, 30).max() < 3000
    assert maps["b"].error_ns >= 16_000, "each of two hops leaves 8 µs unknown"
    assert maps["b"].drift_ppm == pytest.approx(100, abs=0.2)


def test_the_bound_grows_where_samples_end_early():
    clocks, evidence = pair(100, swing_ppm=2)
    complete = align(evidence, "a")["b"].error_ns
    rows = evidence["b"].samples["a"]
    evidence["b"].samples["a"] = rows[rows[:, 0] < clocks["b"](20 * SECOND)]
    maps = align(evidence, "a")
    assert complete < errors(maps, clocks, "b", 0, 100).max() <= maps["b"].error_ns


def test_orphans_stay_aligned_with_each_other_after_the_reference_ends():
    rng = np.random.default_rng(2)
    clocks = {"a": Clock(), "b": Clock(9**12, 20, 3), "c": Clock(7**15, -30, 3, phase=2)}
    first = {name: round_trips(rng, clocks[name], clocks["a"], 0, 600) for name in "bc"}
    evidence = {
        "a": used(clocks["a"], 0, 600),
        "b": used(clocks["b"], 0, 1000, a=first["b"]),
        "c": used(clocks["c"], 0, 1000, a=first["c"], b=round_trips(rng, clocks["c"], clocks["b"], 608, 1000)),
    }
    maps = align(evidence, "a")
    assert errors(maps, clocks, "c", 0, 1000).max() > 500_000, (
        "nothing can follow the wander against a clock that ended"
    )
    assert errors(maps, clocks, "c", 0, 1000, against="b").max() < 20_000


def test_a_single_burst_gives_an_offset_but_no_drift():
    clocks, evidence = pair(0.3)
    maps = align(evidence, "a")
    assert (maps["b"].method, maps["b"].drift_ppm) == ("samples", None)
    assert errors(maps, clocks, "b", 0, 0.3).max() <= maps["b"].error_ns < 200_000


def test_unconnected_clocks_use_the_wall_clock_and_a_sampled_group_stays_together():
    clocks = {"a": Clock(SECOND), "b": Clock(9**12, 20), "c": Clock(7**15, -30)}
    rows = round_trips(np.random.default_rng(3), clocks["c"], clocks["b"], 1, 10)
    evidence = {
        "a": used(clocks["a"], 0, 10),
        "b": used(clocks["b"], 1, 10, wall_ahead=3_000_000),
        "c": used(clocks["c"], 1, 10, wall_ahead=-2_000_000, b=rows),
    }
    maps = align(evidence, "a")
    for name in "bc":
        assert (maps[name].method, maps[name].drift_ppm) == ("wall", None)
        assert errors(maps, clocks, name, 1, 10).max() < 3_500_000 < WALL_ERROR_NS < maps[name].error_ns
    assert errors(maps, clocks, "c", 1, 10, against="b").max() < 2000


@pytest.mark.parametrize("seed", range(20))
def test_damaged_rows_do_not_move_the_fit(seed):
    rng = np.random.default_rng(seed)
    clocks, evidence = pair(60, seed)
    rows = evidence["b"].samples["a"]
    shifted, flipped = rows[rng.integers(len(rows), size=3)], rows[rng.integers(len(rows), size=6)]
    shifted[:, 1:3] += rng.choice([-1, 1], (3, 1)) * 10 ** rng.integers(6, 15, (3, 1))
    flipped[np.arange(6), rng.integers(4, size=6)] ^= 1 << rng.integers(20, 63, 6)
    noise = rng.integers(-(2**63), 2**63 - 1, (200, 4))
    evidence["b"].samples["a"] = rng.permutation(np.vstack([rows, shifted, flipped, noise, np.zeros((200, 4), int)]))
    maps = align(evidence, "a")
    assert errors(maps, clocks, "b", 0, 60).max() < min(3000, maps["b"].error_ns)
    assert maps["b"].error_ns < 100_000


@pytest.mark.parametrize(
    "samples",
    [
        {"a": np.empty((0, 4), np.int64)},
        {"a": np.arange(3)},
        {"a": np.zeros((5, 4), np.int64)},
        {"a": np.array([[9000, 5, 6, 1000]])},
        {"a": np.array([[1000, 5, 6, 2000], [3000, 10**12, 10**12, 4000]])},
        {"b": np.array([[1000, 5, 6, 2000]])},
        {"stranger": np.array([[1000, 5, 6, 2000]])},
    ],
    ids=["empty", "misshapen", "zeros", "backwards", "contradictory", "to itself", "to a stranger"],
)
def test_useless_samples_leave_the_wall_clock(samples):
    maps = align({"a": ClockEvidence(0, WALL, 10**6, {}), "b": ClockEvidence(500, WALL + 42, 10**6, samples)}, "a")
    assert maps["b"].method == "wall"
    assert maps["b"].to_common(np.array([500])).tolist() == [42]


@pytest.mark.parametrize("ppm", [-200, 200])
def test_a_map_is_monotonic_and_invertible_to_the_nanosecond_at_large_times(ppm):
    clocks, evidence = pair(100, zero=2**60, ppm=ppm, swing_ppm=3)
    clock_map = align(evidence, "a")["b"]
    times = (clocks["b"](np.arange(-50, 200, 5) * SECOND)[:, None] + np.arange(20_000)).ravel()
    common = clock_map.to_common(times)
    assert common.dtype == np.int64
    assert set(np.diff(common.reshape(-1, 20_000)).ravel().tolist()) <= {0, 1, 2}
    assert (np.diff(common) >= 0).all()
    assert np.abs(clock_map.from_common(common) - times).max() <= 1


def test_a_day_long_map_is_small_and_independent_of_the_order_of_its_evidence():
    clocks, evidence = pair(86_400, swing_ppm=0.5, period=3600)
    maps = align(evidence, "a")
    assert np.percentile(errors(maps, clocks, "b", 0, 86_400), 99) < 2500
    assert len(pickle.dumps(maps["b"])) < 20_000
    evidence["b"].samples["a"] = np.random.default_rng(0).permutation(evidence["b"].samples["a"])
    assert pickle.loads(pickle.dumps(maps)) == align(dict(reversed(evidence.items())), "a")
