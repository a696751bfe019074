"""Launches one kernel before, one inside and one after a region. None can run until all three are launched."""

import nvtx
import pyopencl as cl

NAMES = ("before", "inside", "after")

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
source = "".join(f"kernel void {name}(global int* value) {{ *value = 1; }}" for name in NAMES)
program = cl.Program(context, source).build()
value = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
gate = cl.UserEvent(context)

program.before(queue, (1,), None, value, wait_for=[gate])
with nvtx.annotate("chosen"):
    program.inside(queue, (1,), None, value)
program.after(queue, (1,), None, value)
gate.set_status(cl.command_execution_status.COMPLETE)
queue.finish()
