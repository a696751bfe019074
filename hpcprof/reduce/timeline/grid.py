"""The summary's cells: rows of consecutive ranks, and equal bins of time."""

from dataclasses import dataclass

import numpy as np

from hpcprof.reduce.job import Job, common_time
from hpcprof.store.codec import Array

BINS = 200
_MOST_ROWS = 128


@dataclass(frozen=True)
class Grid:
    ranks_per_row: int = 1
    rows: int = 1
    bin_ns: int = 1

    @staticmethod
    def of(job: Job) -> "Grid":
        end = max(common_time(job.clocks[file.info.clock], file.status.time_ns) for file in job.launch.files)
        ranks_per_row = -(-job.launch.size // _MOST_ROWS)
        return Grid(ranks_per_row, -(-job.launch.size // ranks_per_row), max(1, -(-end // BINS)))

    @property
    def edges(self) -> Array:
        return self.bin_ns * np.arange(BINS + 1)

    def spread(self, rank: Array, start: Array, end: Array) -> Array:
        """The time that these intervals have in each cell."""
        # Each side counts as a ramp that lasts to the grid's end: the bins after its own are full.
        partial, full = np.zeros((2, self.rows * (BINS + 1)), np.int64)
        first_cell = (rank // self.ranks_per_row).astype(np.int64) * (BINS + 1)
        for sign, times in ((1, start), (-1, end)):
            bins, within = np.divmod(np.clip(times, 0, BINS * self.bin_ns), self.bin_ns)
            np.add.at(partial, first_cell + bins, -sign * within)
            full += sign * np.bincount(first_cell + bins, minlength=len(full))
        cells: Array = full.reshape(self.rows, -1).cumsum(axis=1) * self.bin_ns + partial.reshape(self.rows, -1)
        return cells[:, :BINS]
