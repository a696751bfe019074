"""Two collections after MPI_Init. Rank 1 comes late to each barrier of the first, and starts the second late."""

import sys
import time

from mpi4py import MPI

import hpcprof

world = MPI.COMM_WORLD
first, second, quiet = world.Dup(), world.Dup(), world.Dup()
rank = world.rank

with hpcprof.Collector(f"{sys.argv[1]}/together"):
    # The ranks first use two communicators with the same members in opposite orders.
    order = [first, second] if rank else [second, first]
    MPI.Request.Waitall([comm.Ibarrier() for comm in order])
    for comm in (world, first, second, first):
        world.Barrier()
        if rank == 1:
            time.sleep(0.1)
        comm.Barrier()
    for comm in (first, quiet):
        comm.Send(b"abcd", 1) if rank == 0 else comm.Recv(bytearray(4), 0)

collector = hpcprof.Collector(f"{sys.argv[1]}/apart")
for step in range(4):
    if step == rank:
        collector.start()
    second.Barrier()
collector.stop()
