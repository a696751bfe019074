"""Alignment from events, on simulated jobs whose true clocks are known."""

import numpy as np
import pytest
from support.clocked_job import Clock, ClockedJob, aligned, random_clocks
from support.damage import seeds

import hpcprof
from hpcprof.clock.alignment import ClockEvidence, align
from hpcprof.clock.events.evidence import MEETING, ORDER, Evidence, Outline
from hpcprof.clock.events.placing import EventAligner
from hpcprof.clock.events.rhythm import really_match
from hpcprof.reduce.pipeline import reduce_locally
from hpcprof.report.sections import _clocks as clock_line
from hpcprof.store.schema import Role

IMPORTED = {"imported": {"format": "test", "has_wall_clock": True}}
WITHOUT_WALL_CLOCK = {"imported": {"format": "test", "has_wall_clock": False}}


def sums(job):
    job.collective()


def barriers_in_pairs(job):
    for first in (*range(0, job.size - 1, 2), *range(1, job.size - 1, 2)):
        job.collective([first, first + 1], "MPI_Barrier", size=0)


def ring(job):
    job.messages([(rank, (rank + 1) % job.size) for rank in range(job.size)])


def halos(job):
    job.messages([(rank, (rank + side) % job.size) for rank in range(job.size) for side in (-1, 1)])


def rooted(job):
    job.collective(name="MPI_Reduce", role=Role.TO_ROOT, root=1)
    job.collective(name="MPI_Bcast", role=Role.FROM_ROOT, root=1)


def mixed(job):
    halos(job)
    if job.chance.random() < 0.3:
        job.collective()
    job.collective(role=Role.LOOSE)


def looping(seed, clocks, pattern=sums, steps=40, step_ns=10**7, spread=0.2, **options):
    job = ClockedJob(np.random.default_rng(seed), clocks, **options)
    for _ in range(steps):
        job.compute(step_ns, spread)
        pattern(job)
    return job


def two_clocks(drift=0.0, wall_error=2 * 10**6):
    return [Clock(10**12), Clock(7 * 10**15, drift, wall_error=wall_error)]


def methods(maps):
    return [found.method for found in maps]


def violations(report):
    return report["matching"]["causality_violations"] + report["matching"]["violations_within_clock_error"]


@pytest.mark.parametrize("seed", seeds(3))
@pytest.mark.parametrize("pattern", [sums, barriers_in_pairs, ring, halos, rooted, mixed])
def test_the_bound_holds_and_nothing_ends_before_its_peer_arrives(tmp_path, pattern, seed):
    chance = np.random.default_rng([seed, *pattern.__name__.encode()])
    count = int(chance.integers(2, 5))
    clocks = random_clocks(chance, count, chance.choice([0, 5e-6, 110e-6]), chance.choice([0, 4e-6]))
    job = ClockedJob(chance, clocks, [*range(count), 1], latency=int(chance.choice([500, 2000, 50_000])))
    step_ns = 10 ** chance.uniform(4.5, 9.5)
    job.compute(step_ns * chance.choice([1, 100]))
    for _ in range(chance.choice([8, 30, 120])):
        job.compute(step_ns, min(0.2, 10**6 / step_ns))
        pattern(job)
    job.compute(step_ns * chance.choice([1, 100]))
    for clock in clocks[1:]:
        clock.wall_error += 10**9
    maps = aligned(job.write(tmp_path))
    assert methods(maps) == ["reference"] + ["events"] * (count - 1)
    for error, found in zip(job.true_errors(maps), maps, strict=True):
        assert error <= found.error_ns
    assert violations(reduce_locally(tmp_path, 1)) == 0


@pytest.mark.parametrize("pattern", [sums, halos])
def test_drift_is_fitted_where_it_shows(tmp_path, pattern):
    job = looping(1, two_clocks(100e-6), pattern, steps=200, spread=0.001)
    maps = aligned(job.write(tmp_path))
    assert maps[1].drift_ppm == pytest.approx(100, abs=1)
    assert job.true_errors(maps)[1] < 2000 < maps[1].error_ns < 30_000  # against 200 µs of drift


def test_a_drift_that_changes_is_followed(tmp_path):
    job = looping(2, [Clock(10**12), Clock(10**15, 30e-6, swing=8e-6)], steps=1200, step_ns=10**9 // 2, spread=0.001)
    assert job.true_errors(aligned(job.write(tmp_path)))[1] < 20_000  # a line would be off by 750 µs


def test_drift_that_does_not_show_is_not_fitted_but_is_in_the_bound(tmp_path):
    job = looping(3, two_clocks(200e-6), steps=15, step_ns=10**5, latency=20_000)
    job.compute(10**10, 0)
    maps = aligned(job.write(tmp_path))
    assert (maps[1].method, maps[1].drift_ppm) == ("events", None)
    assert 1.9e6 < job.true_errors(maps)[1] <= maps[1].error_ns < 2.7e6


def test_the_timeline_is_the_same_however_the_work_is_divided_and_in_the_api(tmp_path):
    job = looping(4, random_clocks(np.random.default_rng(4), 3), mixed, steps=1200, step_ns=10**6)
    job.write(tmp_path)
    assert aligned(tmp_path) == aligned(tmp_path, partitions=5, jobs=2)
    last = job.now.argmax()
    end_ns = hpcprof.open(tmp_path).events("mpi_api", last)["end"].max()
    assert end_ns == reduce_locally(tmp_path, 1, 3)["ranks"][last]["end_ns"]


def test_events_place_what_samples_did_not_and_keep_sampled_clocks_together(tmp_path):
    job = looping(5, random_clocks(np.random.default_rng(5), 4), steps=100, spread=0.01)
    job.sample(1, 0)
    job.sample(3, 2)
    maps = aligned(job.write(tmp_path))
    assert methods(maps) == ["reference", "samples", "events", "events"]
    for error, found, clock in zip(job.true_errors(maps), maps, job.clocks, strict=True):
        assert error <= min(found.error_ns, 3000)
        assert found.drift_ppm == pytest.approx((clock.drift - job.clocks[0].drift) * 1e6, abs=3)


def test_clocks_that_never_meet_the_reference_are_aligned_among_themselves(tmp_path):
    job = looping(6, random_clocks(np.random.default_rng(6), 3), lambda job: job.collective([1, 2]))
    maps = aligned(job.write(tmp_path))
    assert methods(maps) == ["reference", "wall", "wall"]
    one, other = (maps[clock].to_common(job.clocks[clock].read([10**8])) for clock in (1, 2))
    assert abs(one - other) < 3000
    assert all(error <= found.error_ns for error, found in zip(job.true_errors(maps), maps, strict=True))


def test_the_wall_clock_is_kept_when_it_was_asked_for(tmp_path):
    maps = aligned(looping(7, two_clocks()).write(tmp_path, clock_option="wall"))
    assert (maps[1].method, maps[1].why_not_events) == ("wall", "")


def one_way(job):
    job.messages([(0, 1)])


def empty_sums(job):
    job.collective(size=0)


def slow_letters(job):
    job.messages([(0, 1), (1, 0)])
    for rows in job.rows:
        rows[-1]["end"] += 10**8


@pytest.mark.parametrize("pattern", [one_way, empty_sums, slow_letters])
def test_too_little_evidence_moves_no_clock(tmp_path, pattern):
    job = looping(8, two_clocks(), pattern, steps=5, step_ns=10**9, spread=0.01)
    assert job.true_errors(aligned(job.write(tmp_path))) == [0, 2 * 10**6]
    (warning,) = (text for text in reduce_locally(tmp_path, 1)["warnings"] if "clock places" in text)
    assert "Too few operations match" in warning


def begin_later(job, rank, turns):
    job.rows[rank] = [{**row, "seq": row["seq"] - turns} for row in job.rows[rank][turns:]]


def test_bounds_that_contradict_each_other_move_no_clock(tmp_path):
    job = looping(9, [*two_clocks(), Clock(10**13, wall_error=10**6)])
    job.rows[2] = [{**row, "seq": row["seq"] + (row["seq"] >= 20)} for row in job.rows[2]]
    maps = aligned(job.write(tmp_path))
    assert [found.why_not_events for found in maps[1:]] == ["contradiction"] * 2
    assert job.true_errors(maps) == [0, 2 * 10**6, 10**6]


@pytest.mark.parametrize(("turns", "method"), [(0, "events"), (1, "wall"), (3, "wall"), (25, "wall")])
def test_traces_that_begin_at_different_turns_of_a_loop_are_not_aligned(tmp_path, turns, method):
    job = looping(10, two_clocks(wall_error=3 * 10**9), spread=0.005, latency=1000)
    for rows in job.rows:  # long calls, so that the wrong match breaks no order
        for row in rows:
            row["start"] -= 3 * 10**6
    begin_later(job, 1, turns)
    maps = aligned(job.write(tmp_path, **IMPORTED))
    assert (maps[1].method, maps[1].why_not_events) == (method, "uncertain_match" if turns else "")


@pytest.mark.parametrize(("wall_error", "method"), [(10**5, "events"), (10**9, "wall")])
def test_a_loop_without_a_rhythm_needs_wall_clocks_that_agree(tmp_path, wall_error, method):
    job = looping(11, two_clocks(wall_error=wall_error), spread=0)
    assert aligned(job.write(tmp_path, **IMPORTED))[1].method == method


@pytest.mark.parametrize(
    ("turn", "seen", "scatter"), [(5, 7, 3000), (5, 15, 3000), (300, 256, 3000), (300, 256, 10**5)]
)
def test_another_turn_of_a_loop_is_told_from_the_same_one_however_long_it_is(turn, seen, scatter):
    for seed in range(10):
        chance = np.random.default_rng(seed)
        intervals = np.resize(chance.uniform(10**6, 2 * 10**7, turn), 600) + chance.normal(0, 10**5, 600)
        one, other = (intervals.cumsum() + chance.exponential(scatter, (2, 600))).astype(np.int64)
        assert really_match(one[:seen], other[:seen] + 10**9, on_wall_clocks=False)
        assert not really_match(one[:seen], other[turn : turn + seen], on_wall_clocks=False)


def test_imported_ranks_that_disagree_about_a_size_move_no_clock(tmp_path):
    job = looping(12, two_clocks())
    job.rows[1][7]["bytes"] = 16
    assert aligned(job.write(tmp_path, **IMPORTED))[1].why_not_events == "mismatch"


def test_imports_without_a_wall_clock_claim_no_bound_and_no_wait(tmp_path):
    job = looping(13, two_clocks(), steps=2)
    report = reduce_locally(job.write(tmp_path, **WITHOUT_WALL_CLOCK), 1)
    assert [rank["clock_error_ns"] for rank in report["ranks"]] == [0, None]
    assert (report["waits"]["total_ns"], report["stragglers"]) == (0, [])
    assert clock_line(report) == "Clocks: rank 0 the reference; rank 1 not aligned."
    assert any(text.startswith("Nothing places rank 1 in time") for text in report["warnings"])


def test_hundreds_of_clocks():
    chance, count, steps = np.random.default_rng(14), 300, 60
    clocks = random_clocks(chance, count)
    known = {f"{n:03}": ClockEvidence(int(c.read(0)), 10**18, int(c.read(10**9))) for n, c in enumerate(clocks)}
    maps = align(known, "000")

    def seen(true):
        return np.stack([m.to_common(c.read(t)) for m, c, t in zip(maps.values(), clocks, true.T, strict=True)], 1)

    starts = 16_000_000 * np.arange(1, steps + 1)[:, None] + chance.integers(0, 10**5, (steps, count))
    ends = starts.max(axis=1, keepdims=True) + chance.integers(2000, 6000, (steps, count))
    meetings = np.zeros((steps, count), MEETING)
    meetings["seq"], meetings["clock"] = np.indices((steps, count))
    meetings["start"], meetings["end"], meetings["blocking"] = seen(starts), seen(ends), True
    evidence = Evidence(np.empty(0, ORDER), meetings.ravel())
    maps = EventAligner(known, maps).align(Outline()(evidence), lambda question: question(evidence))

    assert methods(maps.values()) == ["reference"] + ["events"] * (count - 1)
    assert (seen(starts).max(axis=1) <= seen(ends).min(axis=1)).all()
    placed = seen(np.linspace(0, 10**9, 50).astype(np.int64)[:, None].repeat(count, 1))
    errors = np.abs(placed - placed[:, :1]).max(axis=0)
    assert (errors <= [found.error_ns for found in maps.values()]).all()
    assert errors.max() < 8000  # twice the scatter of the ends
