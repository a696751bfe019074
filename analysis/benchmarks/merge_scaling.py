"""How the merge's time and memory compare with reading the files, and how they grow with ranks, events and processes.

    python analysis/benchmarks/merge_scaling.py FOLDER

The jobs are generated under FOLDER, or taken from there. At the default size they take 2.5 GB, the merge's temporary
files 3 GB more, and the whole run about a quarter of an hour. Times are wall-clock, with the files in the page cache.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import h5py
from generate_job import Shape, generate

FEW_RANKS = 16


@dataclass(frozen=True)
class Job:
    directory: Path
    ranks: int
    events: int

    def __str__(self) -> str:
        return f"{self.ranks:,} ranks, {self.events / 1e6:.1f} million events"


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float  # of all its processes
    first_cpu_seconds: float  # of the one that was started
    memory_bytes: int  # the peak of the largest process
    written_bytes: int
    report: bytes


def generated(folder: Path, ranks: int, steps: int) -> Job:
    directory = folder / f"{ranks}x{steps}"
    count = directory / "events.txt"  # written last
    if not count.exists():
        shutil.rmtree(directory, ignore_errors=True)
        with ProcessPoolExecutor(1) as apart:  # a command's peak memory starts from that of its parent
            truth = apart.submit(generate, directory, Shape(ranks, steps, 8, 2 * ranks // 3)).result()
        count.write_text(str(truth.events))
    return Job(directory, ranks, int(count.read_text()))


def rank_files(job: Job) -> list[Path]:
    return [job.directory / f"rank-{rank}.h5" for rank in range(job.ranks)]


def into_page_cache(job: Job) -> None:
    for path in rank_files(job):
        path.read_bytes()


def non_empty_datasets(path: Path) -> list[str]:
    with h5py.File(path) as file:
        return [dataset.name for group in file.values() for dataset in group.values() if dataset.size]


def compare_with_h5py(job: Job, merged: Cost) -> None:
    """Finding out which datasets are not empty is left out of the time. Only a node's first rank has clock samples."""
    paths = rank_files(job)
    names = [non_empty_datasets(path) for path in paths[:16]]
    into_page_cache(job)
    began, cpu_before = time.perf_counter(), time.process_time()
    for rank, path in enumerate(paths):
        with h5py.File(path) as file:
            for name in names[rank if rank < 8 else 8 + rank % 8]:
                file[name][...]
    seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_before
    say(f"  h5py reads their non-empty datasets in {seconds:.1f} s, {cpu_seconds:.1f} s of CPU")
    ratios = merged.seconds / seconds, merged.cpu_seconds / cpu_seconds
    say("  the merge takes {:.2f} x that time, {:.2f} x the CPU".format(*ratios))


def merge(job: Job, how: str, *options: str, launcher: str = "") -> Cost:
    command = [*shlex.split(launcher), sys.executable, "-m", "hpcprof", "merge", ".", *options]
    into_page_cache(job)
    began = time.perf_counter()
    with subprocess.Popen(command, cwd=job.directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr
        said = process.stderr.read().decode()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        seconds = time.perf_counter() - began
        ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        _, status, used = os.wait4(process.pid, 0)
    if status or "merges alone" in said:
        sys.exit(f"{shlex.join(command)} failed:\n{said}")
    times = seconds, used.ru_utime + used.ru_stime, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    cost = Cost(*times, used.ru_maxrss * 1024, used.ru_oublock * 512, (job.directory / "report.json").read_bytes())
    say(f"{job}, {how}: {seconds:.1f} s, {cost.cpu_seconds:.1f} s of CPU, {cost.memory_bytes / 1e6:.0f} MB")
    return cost


def alone(job: Job) -> Cost:
    return merge(job, "one process", "--jobs", "1")


def in_parallel(job: Job, single: Cost, how: str, *options: str, launcher: str = "") -> Cost:
    (job.directory / "report.json").unlink()
    cost = merge(job, how, *options, launcher=launcher)
    speedup, same = single.seconds / cost.seconds, "the same" if cost.report == single.report else "ANOTHER"
    say(f"  {speedup:.2f} x as fast, with {same} report.json; serial share by Amdahl's law: {2 / speedup - 1:.1%}")
    if cost.report != single.report:
        sys.exit(1)
    return cost


def side_by_side(job: Job, single: Cost) -> None:
    """Cores that share caches, or are threads of one, slow each other however well the work is divided."""
    with ThreadPoolExecutor(2) as pool:
        seconds = max(cost.seconds for cost in pool.map(merge, [job] * 2, ["beside another"] * 2, ["--jobs=1"] * 2))
    say(f"  two merges that share nothing get {2 * single.seconds / seconds:.2f} x as much done on this machine")


def growth(what: str, small: Job, large: Job, before: Cost, after: Cost) -> None:
    say(f"  {large.events / small.events:.1f} x the {what}: {after.seconds / before.seconds:.1f} x the time")


def slopes(jobs: list[Job], values: list[float]) -> tuple[float, float, float]:
    """The fixed part, that of a rank and that of an event, from the whole job, fewer ranks and fewer events."""
    (whole, narrow, short), (of_whole, of_narrow, of_short) = jobs, values
    per_event = (of_whole - of_short) / (whole.events - short.events)
    per_rank = (of_whole - of_narrow - per_event * (whole.events - narrow.events)) / (whole.ranks - narrow.ranks)
    return of_whole - per_rank * whole.ranks - per_event * whole.events, per_rank, per_event


def say(text: str) -> None:
    print(text, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--ranks", type=int, default=4096)
    parser.add_argument("--steps", type=int, default=1440, help="a step is 17 events on each rank")
    parser.add_argument("--launcher", default="mpiexec -n 2", help="starts two MPI tasks (default: %(default)s)")
    args = parser.parse_args()
    if args.ranks < 2 * FEW_RANKS or args.steps < 10:
        parser.error(f"it takes at least {2 * FEW_RANKS} ranks and 10 steps")
    shapes = [(args.ranks, args.steps), (round(args.ranks / 10), args.steps), (args.ranks, args.steps // 10)]
    jobs = whole, narrow, short = [generated(args.folder, *shape) for shape in shapes]
    brief, long = (generated(args.folder, FEW_RANKS, times * args.steps) for times in (5, 50))

    single = alone(whole)
    compare_with_h5py(whole, single)
    say(f"  temporary files and outputs: {single.written_bytes / whole.events:.0f} bytes an event")
    in_parallel(whole, single, "two MPI tasks", launcher=args.launcher)
    shared = in_parallel(whole, single, "two local processes", "--jobs", "2")
    first = shared.first_cpu_seconds
    say(f"  the process that adds up their results: {first:.1f} s of CPU, {first / single.seconds:.1%} of one's time")

    costs = [single, alone(narrow)]
    growth("ranks", narrow, whole, costs[-1], single)
    side_by_side(narrow, costs[-1])
    costs.append(alone(short))
    growth("events", short, whole, costs[-1], single)
    growth("events", brief, long, alone(brief), alone(long))

    fixed, per_rank, per_event = slopes(jobs, [cost.seconds for cost in costs])
    say(f"time of one process: {fixed:.1f} s + {per_rank * 1e3:.1f} ms a rank + {per_event * 1e9:.0f} ns an event")
    fixed, per_rank, per_event = slopes(jobs, [cost.memory_bytes for cost in costs])
    say(f"its memory: {fixed / 1e6:.0f} MB + {per_rank / 1e3:.1f} kB a rank + {per_event:.2f} bytes an event")


if __name__ == "__main__":
    main()
