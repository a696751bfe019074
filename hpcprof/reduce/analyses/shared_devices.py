"""The idle time of each device that several ranks use: the time in which none of them had work on it."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from hpcprof.clock.alignment import ClockMap
from hpcprof.errors import RankFileError
from hpcprof.reduce.analyses.lost_events import lacks_events
from hpcprof.reduce.arrays import EARLIEST, LATEST
from hpcprof.reduce.coverage import Coverage
from hpcprof.reduce.job import Job
from hpcprof.reduce.results import Report, Results
from hpcprof.store.codec import Array
from hpcprof.store.launches import RankFile
from hpcprof.store.reader import RankReader


def describe(results: Results, report: Report) -> None:
    files = {file.info.rank: file for file in results.job.launch.files}
    ranks = {rank["rank"]: rank for rank in report["ranks"]}
    users = defaultdict(list)
    for device in report["devices"]:
        if device["shared_with"]:
            users[device["host"], device["bus_id"]].append(device["rank"])
    report["shared_devices"] = []
    for (host, bus_id), sharers in sorted(users.items()):
        whole = not any(
            ranks[rank]["paused_ns"] or ranks[rank]["summarised_by"] or lacks_events(results, ranks[rank])
            for rank in sharers
        )
        aligned = len({files[rank].info.clock for rank in sharers}) == 1 or all(
            ranks[rank]["clock_error_ns"] is not None for rank in sharers
        )
        times = _times(results.job, [files[rank] for rank in sharers], bus_id) if whole and aligned else None
        span, idle = times or (None, None)
        report["shared_devices"].append(
            {"host": host, "bus_id": bus_id, "ranks": sharers, "span_ns": span, "idle_ns": idle}
        )


def _times(job: Job, files: list[RankFile], bus_id: str) -> tuple[int, int] | None:
    """Span and idle time. Who shares a device is known only after the scan, so this reads their work again."""
    busy, first, last = Coverage([["work"]]), LATEST, EARLIEST
    try:
        with ExitStack() as stack:
            streams = []
            for file in files:
                reader, clock = stack.enter_context(RankReader(file.path)), job.clocks[file.info.clock]
                streams += [_work(reader, clock, table, bus_id) for table in ("kernel_dispatch", "memory_copy")]
            for watermark, start, end in heapq.merge(*streams, key=lambda piece: piece[0]):
                busy.settle(watermark)
                busy.add("work", start, end)
                first, last = min(first, int(start.min())), max(last, int(end.max()))
    except RankFileError:
        return None
    return (last - first, last - first - busy.lengths()[0]) if first <= last else None


def _work(reader: RankReader, clock: ClockMap, table: str, bus_id: str) -> Iterator[tuple[int, Array, Array]]:
    """Each chunk's work on the device, with the least start of it and of all that follows."""
    devices = reader.read("devices", ["pid", "device", "bus_id"])
    named = reader.names[devices["bus_id"]] == bus_id
    owners = (devices["pid"].astype(np.int64) << 32 | devices["device"].view(np.uint32))[named]
    watermarks = clock.to_common(np.minimum.accumulate(reader.chunk_extents(table)["least_start"][::-1])[::-1])
    chunks = reader.chunks(table, ["start", "end", "pid", "device"])
    for watermark, rows in zip(watermarks.tolist(), chunks, strict=False):
        if (own := np.isin(rows["pid"].astype(np.int64) << 32 | rows["device"].view(np.uint32), owners)).any():
            yield watermark, clock.to_common(rows["start"][own]), clock.to_common(rows["end"][own])
