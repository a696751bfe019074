"""Writes one rank with very many nested regions, to measure what they cost a merge."""

import argparse
from pathlib import Path

import numpy as np

from hpcprof.store.info import RankInfo, Status
from hpcprof.store.writer import RankWriter

_STEP_NS = 1000
_BATCH_STEPS = 1 << 14
# In the order of their ends, which is how they arrive: start and end within a step.
_RANGES = {"smooth": (200, 300), "solve": (100, 500), "halo": (600, 800), "step": (0, 900)}


def generate(directory: Path, steps: int, numbered: bool) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    info = RankInfo(rank=0, size=1, run="regions", host="node", clock="node", start_ns=0, start_wall_ns=10**18)
    writer = RankWriter(directory / "rank-0.h5", info)
    starts, ends = np.array(list(_RANGES.values())).T
    for first in range(0, steps, _BATCH_STEPS):
        step = np.arange(first, min(steps, first + _BATCH_STEPS))
        names = np.tile([writer.intern(text) for text in _RANGES], (len(step), 1))
        if numbered:
            names[:, -1] = [writer.intern(f"step {number}") for number in step.tolist()]
        begin = step * _STEP_NS
        times = {"start": np.add.outer(begin, starts).ravel(), "end": np.add.outer(begin, ends).ravel()}
        writer.append("marker_api", {"name": names.ravel(), **times})
        for table, name, start in (("hip_api", "hipLaunchKernel", 250), ("kernel_dispatch", "relax", 700)):
            times = {"start": begin + start, "end": begin + start + 40}
            writer.append(table, {"name": writer.intern(name), "correlation": step + 1, **times})
    writer.append("marker_api", {"name": writer.intern("main"), "start": 0, "end": steps * _STEP_NS})
    writer.info.end_state, writer.info.exit_code = "exited", 0
    writer.close(Status(steps * _STEP_NS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--steps", type=int, default=10**6, help="each has four ranges, a launch and a kernel")
    parser.add_argument("--numbered", action="store_true", help="give each step a name of its own")
    args = parser.parse_args()
    generate(args.directory, args.steps, args.numbered)


if __name__ == "__main__":
    main()
