"""A launch with its clocks aligned: where both the reducer and the Python API start."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcprof.clock.alignment import ClockEvidence, ClockMap, align
from hpcprof.errors import RankFileError
from hpcprof.store.codec import Array, Columns
from hpcprof.store.launches import Inspection, Launch, RankFile, newest_launch
from hpcprof.store.losses import Losses
from hpcprof.store.reader import RankReader
from hpcprof.store.schema import TABLES

_SAMPLE_COLUMNS = ("sent", "parent_received", "parent_sent", "received")
_MARGIN_NS = 86_400 * 10**9  # for which a sampler may outlive the ranks of its node whose files can be read
_IMPORTED_RESOLUTION_NS = 1000  # some profilers write whole microseconds
_PARTITION_ROWS = 1 << 20


@dataclass
class Survey:
    """What a first look at a rank file shows, without reading its events."""

    file: RankFile
    clock_samples: dict[str, Array]  # by parent clock
    row_counts: dict[str, int]  # of the tables of events that have rows
    losses: Losses


Surveyor = Callable[[Sequence[Path]], Iterable[Survey | RankFileError]]


@dataclass
class Job:
    directory: Path
    launch: Launch
    evidence: dict[str, ClockEvidence]
    clocks: dict[str, ClockMap]
    row_counts: dict[int, dict[str, int]]  # by rank and table
    losses: dict[int, Losses]  # of clock samples, by rank

    @property
    def ended_well(self) -> bool:
        return all(file.info.end_state == "exited" and not file.info.exit_code for file in self.launch.files)

    @property
    def default_partitions(self) -> int:
        return 1 + self.rows("mpi_api", "mpi_requests", "rccl_api") // _PARTITION_ROWS

    def rows(self, *tables: str) -> int:
        return sum(counts.get(table, 0) for counts in self.row_counts.values() for table in tables)


def survey(path: Path) -> Survey | RankFileError:
    try:
        with RankReader(path) as reader:
            rows = reader.read("clock_samples")
            trips = np.stack([rows[name] for name in _SAMPLE_COLUMNS], axis=1)
            parents = np.unique(rows["parent"]).tolist()
            samples = {reader.names[parent]: trips[rows["parent"] == parent] for parent in parents}
            counts = {name: reader.row_count(name) for name, table in TABLES.items() if table.has_intervals}
            file = RankFile(path, reader.info, reader.status)
            return Survey(file, samples, {name: count for name, count in counts.items() if count}, reader.take_losses())
    except RankFileError as error:
        return error


def open_job(directory: Path, survey_all: Surveyor = lambda paths: map(survey, paths)) -> Job:
    """The newest launch under `directory`, aligned by samples and wall clocks alone.

    `survey_all` applies `survey` to each path, in parallel if it can.
    """
    surveys: dict[Path, Survey] = {}

    def inspect_all(paths: Sequence[Path]) -> Iterable[Inspection]:
        for result in survey_all(paths):
            if isinstance(result, Survey):
                surveys[result.file.path] = result
            yield result.file if isinstance(result, Survey) else result

    launch = newest_launch(directory, inspect_all)
    by_clock = defaultdict(list)
    for file in launch.files:
        by_clock[file.info.clock].append(file)
    evidence = {clock: _evidence(files, surveys) for clock, files in by_clock.items()}
    for known in evidence.values():
        known.samples = {
            parent: trips[_in_use(known, trips[:, 0]) & _in_use(evidence.get(parent), trips[:, 1])]
            for parent, trips in known.samples.items()
        }
    clocks = align(evidence, reference=launch.files[0].info.clock)
    by_rank = {file.info.rank: surveys[file.path] for file in launch.files}
    losses = {rank: found.losses for rank, found in by_rank.items() if found.losses}
    row_counts = {rank: found.row_counts for rank, found in by_rank.items()}
    return Job(directory, launch, evidence, clocks, row_counts, losses)


def on_common_timeline(table: str, rows: Columns, clock: ClockMap) -> Columns:
    if "posted" in rows:  # a blocking operation leaves it at 0
        rows = {**rows, "posted": np.where(rows["posted"] == 0, rows["start"], rows["posted"])}
    return {
        name: clock.to_common(values) if TABLES[table].column(name).time else values for name, values in rows.items()
    }


def common_time(clock: ClockMap, time_ns: int) -> int:
    return int(clock.to_common(np.array([time_ns], np.int64))[0])


def _in_use(clock: ClockEvidence | None, times: Array) -> Array:
    """Samples that agree with each other would otherwise place a node years away, with a small error."""
    if clock is None:
        return np.ones(len(times), bool)
    return (times > clock.start_ns - _MARGIN_NS) & (times < clock.end_ns + _MARGIN_NS)


def _evidence(files: list[RankFile], surveys: dict[Path, Survey]) -> ClockEvidence:
    samples = defaultdict(list)
    for file in files:
        for parent, trips in surveys[file.path].clock_samples.items():
            samples[parent].append(trips)
    first = min(files, key=lambda file: file.info.start_ns).info
    return ClockEvidence(
        start_ns=first.start_ns,
        start_wall_ns=first.start_wall_ns,
        end_ns=max(file.status.time_ns for file in files),
        samples={parent: np.concatenate(parts) for parent, parts in samples.items()},
        has_wall_clock=bool(first.imported.get("has_wall_clock", True)),
        counted_late=any(file.info.imported or file.info.mpi_joined_late for file in files),
        resolution_ns=_IMPORTED_RESOLUTION_NS if first.imported else 0,
    )
