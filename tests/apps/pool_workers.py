"""A pool of two workers for each way of starting them."""

import multiprocessing

import hpcprof


def work(method):
    with hpcprof.region(method):
        return len(method)


if __name__ == "__main__":
    hpcprof.mark("before")
    with hpcprof.region("pools"):
        for method in ("fork", "spawn", "forkserver"):
            with multiprocessing.get_context(method).Pool(2) as pool:  # its end is SIGTERM
                print(sum(pool.map(work, [method] * 50)))
