"""region_loop.py REGIONS BATCHES: prints, for each way to mark a region, its least CPU time in any batch."""

import sys
import time
import timeit

import nvtx

import hpcprof


class Empty:
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass


def nothing() -> None:
    pass


NAMES = {
    "hpcprof": hpcprof,
    "nvtx": nvtx,
    "Empty": Empty,
    "kept": hpcprof.region("region"),
    "decorated": hpcprof.region("region")(nothing),
}
WAYS = {
    "NVTX": "with nvtx.annotate('region'): pass",
    "empty with": "with Empty(): pass",
    "with region(...)": "with hpcprof.region('region'): pass",
    "with a kept region": "with kept: pass",
    "a decorated call": "decorated()",
}


def main(count: int, batches: int) -> None:
    timers = [timeit.Timer(statement, timer=time.thread_time, globals=NAMES) for statement in WAYS.values()]
    rounds = [[timer.timeit(count) for timer in timers] for _ in range(batches)]
    for label, seconds in zip(WAYS, zip(*rounds, strict=True), strict=True):
        print(label, min(seconds) / count * 1e9, sep="\t")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
