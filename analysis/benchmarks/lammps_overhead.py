"""What recording costs LAMMPS: the size of its trace beside EZTrace's, and its loop time beside an unrecorded run's.

    python analysis/benchmarks/lammps_overhead.py [--ranks 2] [--pairs 100] [--cells 20] [--steps 300]

Needs Open MPI, EZTrace and LAMMPS (on Debian: libopenmpi-dev, eztrace, lammps). The system is a Lennard-Jones melt of
4 x cells^3 atoms; 20 gives the 32,000 of LAMMPS's own benchmark. The two runs of a pair follow each other, in
alternating order. Each times its second loop, so that the recorder has started, as it has in a job of any length.
"""

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np
import peers

import hpcprof

MELT = """
units lj
lattice fcc 0.8442
region box block 0 {cells} 0 {cells} 0 {cells}
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 1.44 1 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
neighbor 0.3 bin
neigh_modify every 20 delay 0 check no
fix 1 all nve
run {first_steps}
run {steps}
"""
LEAST_CALLS = 1_000_000


def lammps(folder: str, cells: int, first_steps: int, steps: int) -> list[object]:
    script = Path(folder, f"in.{cells}.{steps}")
    script.write_text(MELT.format(cells=cells, first_steps=first_steps, steps=steps))
    return ["lmp", "-log", "none", "-in", script]


def compare_sizes(scripts: str, ranks: int) -> None:
    """A small system, so that the calls come quickly."""
    steps, calls = 1000, 0
    while calls < LEAST_CALLS:
        steps = steps * LEAST_CALLS * 21 // 20 // calls if calls else steps
        with tempfile.TemporaryDirectory() as folder:
            peers.launch("hpcprof", ranks, lammps(scripts, 6, 0, steps), folder)
            run = hpcprof.open(Path(folder, peers.OUTPUT))
            calls = sum(len(run.events("mpi_api", rank, columns=[])) for rank in run.ranks)
            ours = peers.bytes_in(folder)
    with tempfile.TemporaryDirectory() as folder:
        peers.launch("EZTrace", ranks, lammps(scripts, 6, 0, steps), folder)
        theirs = peers.bytes_in(folder)
    print(f"{calls:,} calls: hpcprof {ours:,} bytes, EZTrace {theirs:,}, ratio {ours / theirs:.3f}", flush=True)


def loop_seconds(tool: str, ranks: int, program: list[object]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return float(re.findall(r"Loop time of (\S+)", peers.launch(tool, ranks, program, folder))[-1])


def compare_times(program: list[object], ranks: int, pairs: int) -> None:
    plain, ratios = [], []
    for pair in range(pairs):
        seconds = {tool: loop_seconds(tool, ranks, program) for tool in ("plain", "hpcprof")[:: -1 if pair % 2 else 1]}
        plain.append(seconds["plain"])
        ratios.append(seconds["hpcprof"] / seconds["plain"])
    resampled = np.median(np.random.default_rng(0).choice(ratios, (10_000, pairs)), axis=1)
    low, high = (np.quantile(resampled, [0.025, 0.975]) - 1) * 100
    print(f"The loop takes {np.median(plain):.2f} s unrecorded, and {(np.median(ratios) - 1) * 100:+.2f} % recorded:")
    print(f"the median of {pairs} pairs, with a 95 % bootstrap interval of {low:+.2f} to {high:+.2f} %.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--pairs", type=int, default=100)
    parser.add_argument("--cells", type=int, default=20)
    parser.add_argument("--steps", type=int, default=300, help="in the timed loop; the first has a quarter as many")
    parser.add_argument("--only", choices=["size", "time"])
    args = parser.parse_args()
    if args.ranks < 2:
        parser.error("LAMMPS sends no messages on one rank")
    peers.require("eztrace", "lmp")
    with tempfile.TemporaryDirectory() as scripts:
        if args.only != "time":
            compare_sizes(scripts, args.ranks)
        if args.only != "size":
            compare_times(lammps(scripts, args.cells, args.steps // 4, args.steps), args.ranks, args.pairs)


if __name__ == "__main__":
    main()
