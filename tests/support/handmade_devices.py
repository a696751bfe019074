"""Device work for handmade jobs."""

import numpy as np

from support.handmade_job import NODE_ZERO


def use_gpu(rank, bus_id, device=0, name="H100"):
    texts = {"name": rank.writer.intern(name), "bus_id": rank.writer.intern(bus_id)}
    rank.writer.append("devices", {"device": device, **texts})


def launched(rank, call, work, table="kernel_dispatch", name="kernel", waits=0, **columns):
    """`call` and `work` are each a start and an end, or arrays of them."""
    correlation = 10**7 * rank.next("launch") + 1 + np.arange(np.size(work[0]))
    rank.add("cuda_api", "cudaLaunch", *call, correlation=correlation, waits=waits)
    rank.add(table, name, *work, correlation=correlation, **{"device": 0, **columns})


def sample_clock(rank, bus_id, times, mhz):
    rows = {"time": NODE_ZERO + np.asarray(times), "bus_id": rank.writer.intern(bus_id), "clock_mhz": mhz}
    rank.writer.append("device_samples", rows)


def kinds(entries):
    return [entry["kind"] for entry in entries]
