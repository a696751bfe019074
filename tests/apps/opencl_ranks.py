"""Issues different OpenCL work on each rank, and writes what it issued to FOLDER/<rank>.json."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pyopencl as cl
from mpi4py import MPI

SOURCE = """
kernel void add_one(global int* values) { values[get_global_id(0)] += 1; }
kernel void twice(global int* values) { values[get_global_id(0)] *= 2; }
"""

rank = MPI.COMM_WORLD.rank
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build()
kernels = [cl.Kernel(program, "add_one"), cl.Kernel(program, "twice")]
issued = {key: [] for key in ("kernels", "HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE", "FILL", "buffers")}

for step in range(3 + rank):
    values = np.arange(1000 * (rank + 1) + step, dtype=np.int32)
    first, second = (cl.Buffer(context, cl.mem_flags.READ_WRITE, values.nbytes) for _ in range(2))
    issued["buffers"] += [values.nbytes] * 2
    cl.enqueue_fill_buffer(queue, second, np.int32(0), 0, 400)
    issued["FILL"].append(400)
    cl.enqueue_copy(queue, first, values)
    for kernel in kernels:
        kernel(queue, values.shape, None, first)
        issued["kernels"].append([kernel.function_name, len(values)])
    cl.enqueue_copy(queue, second, first)
    result = np.empty_like(values)
    cl.enqueue_copy(queue, result, second)
    for direction in ("HOST_TO_DEVICE", "DEVICE_TO_DEVICE", "DEVICE_TO_HOST"):
        issued[direction].append(values.nbytes)
    assert (result == 2 * (values + 1)).all()
    for buffer in (first, second):
        while buffer.reference_count > 1:  # PoCL's own thread lets go a moment after a command completes
            time.sleep(0.001)
        buffer.release()

MPI.COMM_WORLD.Barrier()
Path(sys.argv[1], f"{rank}.json").write_text(json.dumps(issued))
