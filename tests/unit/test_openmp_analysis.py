"""The OpenMP summary of a job whose answers are worked out by hand."""

from support.handmade_job import HandmadeJob

from hpcprof.store.schema import OpenmpKind

MS = 10**6


def test_regions_are_summed_by_their_place_in_the_module(tmp_path):
    job = HandmadeJob(tmp_path, 2, end=1000 * MS)
    for rank in job:
        base = 0x10000 * (rank.rank + 1)
        rank.writer.append(
            "modules", {"base": base, "low": base, "high": base + 0x1000, "path": rank.writer.intern("/gone/app")}
        )
        region = {"kind": OpenmpKind.REGION, "threads": 4}
        rank.add("openmp", "omp parallel", 0, 600 * MS, site=base + 0x10, wait_ppm=500_000, **region)
        rank.add("openmp", "omp parallel", 100 * MS, 200 * MS, site=base + 0x20, depth=1, **region)
        rank.add("openmp", "omp barrier", 300 * MS, 600 * MS, site=base + 0x30, kind=OpenmpKind.WAIT)
    job[1].add("openmp", "omp parallel", 800 * MS, 1000 * MS, site=0x20010, unfinished=1, **region)
    report = job.report()

    def summary(entry):
        return entry["count"], *(entry[key] // MS for key in ("total_ns", "thread_ns", "wait_ns"))

    assert summary(report["openmp"]) == (5, 1400, 2 * (4 * 600 + 3 * 100), 2400)
    assert {region["name"]: summary(region) for region in report["openmp"]["regions"]} == {
        "app+0x10": (3, 1400, 4800, 2400),
        "app+0x20": (2, 200, 800, 0),
    }
    (finding,) = report["findings"]
    assert finding["cost_ns"] == 700 * MS * 2400 // 5400 and "app+0x10" in finding["evidence"]
    assert [rank["time"]["outside_ns"] for rank in report["ranks"]] == [1000 * MS] * 2
