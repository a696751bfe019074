"""Annotated Python. Each case is a function, which marks its name before it runs."""

import asyncio
import os
import sys
import threading

import hpcprof


def names():
    for name in ("", "é€😀", "lone \udcff", "zero \0 byte"):
        with hpcprof.region(name, channel=name):
            pass


@hpcprof.region
def countdown(number):
    if number:
        countdown(number - 1)
    else:
        raise KeyError


def recursion():
    try:
        countdown(39)
    except KeyError:
        hpcprof.mark("caught")


def threads():
    """The first thread into the shared object is the first out."""
    shared, entered, left = hpcprof.region("shared"), threading.Event(), threading.Event()

    def second():
        with shared:
            entered.set()
            left.wait()

    thread = threading.Thread(target=second)
    with hpcprof.region("all", scope="process"):
        with shared:
            thread.start()
            entered.wait()
        hpcprof.mark("first left")
        left.set()
        thread.join()


def tasks():
    shared = hpcprof.region("shared")

    @hpcprof.region("job")
    async def job(label, turns):
        with shared:
            for _ in range(turns):
                await asyncio.sleep(0)
        hpcprof.mark(label)

    async def main():
        await asyncio.gather(job("short", 1), job("long", 5))
        with hpcprof.region("by thread", scope="thread"):
            await asyncio.create_task(job("later", 0))

    asyncio.run(main())
    with hpcprof.region("no task", scope="task"):
        pass


def generators():
    @hpcprof.region("plain")
    def plain():
        yield from range(2)

    @hpcprof.region("async")
    async def asynchronous():
        await asyncio.sleep(0)
        yield

    async def main():
        async for _ in asynchronous():
            hpcprof.mark("item")

    for _ in plain():
        hpcprof.mark("item")
    asyncio.run(main())


def pauses():
    hpcprof.pause()
    hpcprof.pause()
    with hpcprof.region("paused"):
        hpcprof.mark("paused")
    hpcprof.resume()
    hpcprof.mark("resumed")


def channels():
    import nvtx

    hpcprof.disable_channel("debug")
    for channel in (None, "io", "solver", "debug"):
        with hpcprof.region("own", channel=channel):
            pass
    nvtx.mark("nvtx", domain="io")
    nvtx.mark("nvtx", domain="debug")


def late():
    """The profiler is loaded, as hpcprof.Collector does it, into a process that has used regions."""
    import ctypes

    shared = hpcprof.region("shared")
    decorated = hpcprof.region("decorated")(os.getpid)
    hpcprof.disable_channel("debug")
    with shared:
        assert not hpcprof.regions._attach()
        ctypes.CDLL(os.environ["LIBRARY"], ctypes.RTLD_GLOBAL)
        assert hpcprof.regions._attach()
        with shared:
            decorated()
        hpcprof.mark("hidden", channel="debug")


for case in sys.argv[1:]:
    hpcprof.mark(case, channel="case")
    globals()[case]()
