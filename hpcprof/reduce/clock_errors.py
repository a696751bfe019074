"""How far a difference between two ranks' times may be from the truth."""

import numpy as np

from hpcprof.reduce.job import Job
from hpcprof.store.codec import Array


class ClockErrors:
    def __init__(self, job: Job) -> None:
        self.size = job.launch.size
        numbers = {clock: number for number, clock in enumerate(job.clocks)}
        self._clock = np.zeros(self.size, np.int32)
        self._error = np.zeros(self.size, np.int64)
        self._unaligned = np.zeros(self.size, bool)
        for file in job.launch.files:
            self._clock[file.info.rank] = numbers[file.info.clock]
            error = job.clocks[file.info.clock].error_ns
            self._error[file.info.rank], self._unaligned[file.info.rank] = error or 0, error is None

    def comparable(self, ranks: Array, others: Array) -> Array:
        """False where nothing relates the two ranks' clocks."""
        same: Array = self._clock[ranks] == self._clock[others]
        return same | ~(self._unaligned[ranks] | self._unaligned[others])

    def between(self, ranks: Array, others: Array) -> Array:
        return np.where(self._clock[ranks] == self._clock[others], 0, self._error[ranks] + self._error[others])
