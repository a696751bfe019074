"""On two ranks: rank 1 is late for a sum, and then rank 0 with a message."""

import time

import numpy as np
import nvtx
from mpi4py import MPI

world = MPI.COMM_WORLD
for _ in range(3):
    with nvtx.annotate("step"):
        with nvtx.annotate("compute"):
            time.sleep(0.1 * world.rank)
        with nvtx.annotate("sum"):
            world.Allreduce(MPI.IN_PLACE, np.zeros(1))
        with nvtx.annotate("halo"):
            if world.rank == 0:
                time.sleep(0.1)
                world.Send(np.zeros(1), 1)
            else:
                world.Irecv(np.zeros(1), 0).Wait()
