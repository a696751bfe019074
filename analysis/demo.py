"""A small MPI and OpenCL program in which one rank is slow: `mpiexec -n 4 hpcprof -o DIR python analysis/demo.py`.

Each rank relaxes its own strip of a ring of cells on its device, swaps edge cells with its neighbours, and joins in a
global sum. One rank sweeps its strip many more times than the others, who therefore wait for it at every step.
"""

import os

import numpy as np
import nvtx
import pyopencl as cl
from mpi4py import MPI
from numpy.typing import NDArray

SLOW_RANK = 2
SWEEPS = 500
SLOW_SWEEPS = 8 * SWEEPS
STEPS = 20
CELLS = 4096

SOURCE = """
kernel void relax(global const float* before, global float* after, int sweeps) {
  const size_t cell = get_global_id(0) + 1;
  const float neighbours = 0.5f * (before[cell - 1] + before[cell + 1]);
  float value = before[cell];
  for (int sweep = 0; sweep < sweeps; ++sweep) value += 1e-4f * (neighbours - value) / (1.0f + value * value);
  after[cell] = value;
}
"""


class Strip:
    """One rank's cells, with a neighbour's cell at each end."""

    def __init__(self, rank: int) -> None:
        self.cells: NDArray[np.float32] = np.random.default_rng(rank).random(CELLS + 2, np.float32)
        context = cl.create_some_context(interactive=False)
        self._queue = cl.CommandQueue(context)
        self._kernel = cl.Kernel(cl.Program(context, SOURCE).build(), "relax")
        self._before = cl.Buffer(context, cl.mem_flags.READ_ONLY, self.cells.nbytes)
        self._after = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, self.cells.nbytes)

    def upload(self) -> None:
        cl.enqueue_copy(self._queue, self._before, self.cells)

    def relax(self, sweeps: int) -> None:
        self._kernel(self._queue, (CELLS,), None, self._before, self._after, np.int32(sweeps))
        cl.enqueue_copy(self._queue, self.cells[1:-1], self._after, src_offset=self.cells.itemsize)


def exchange_edges(world: MPI.Intracomm, cells: NDArray[np.float32]) -> None:
    left, right = (world.rank - 1) % world.size, (world.rank + 1) % world.size
    world.Sendrecv(cells[-2:-1], right, recvbuf=cells[:1], source=left)
    world.Sendrecv(cells[1:2], left, recvbuf=cells[-1:], source=right)


def main() -> None:
    # PoCL would otherwise start a thread for every core in every rank. The name of the setting depends on its version.
    os.environ.setdefault("POCL_MAX_PTHREAD_COUNT", "1")
    os.environ.setdefault("POCL_CPU_MAX_CU_COUNT", "1")
    world = MPI.COMM_WORLD
    with nvtx.annotate("set up"):
        strip = Strip(world.rank)
        strip.upload()
        strip.relax(0)  # PoCL finishes compiling at the first launch
    total = np.zeros(1)
    for _ in range(STEPS):
        with nvtx.annotate("step"):
            with nvtx.annotate("upload"):
                strip.upload()
            with nvtx.annotate("relax"):
                strip.relax(SLOW_SWEEPS if world.rank == SLOW_RANK else SWEEPS)
            with nvtx.annotate("halo exchange"):
                exchange_edges(world, strip.cells)
            with nvtx.annotate("sum"):
                world.Allreduce(np.array([strip.cells[1:-1].sum(dtype=np.float64)]), total)
    if world.rank == 0:
        print(f"{STEPS} steps on {world.size} ranks; the mean cell is {total[0] / (CELLS * world.size):.4f}")


if __name__ == "__main__":
    main()
