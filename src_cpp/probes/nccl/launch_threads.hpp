// A non-blocking communicator launches each group's kernels from a new thread, which it starts inside the call.
// Such a thread inherits `current_collective`, so that those kernels are tied to the call all the same.
#pragma once

namespace hpcprof::nccl {

void follow_launch_threads();

}  // namespace hpcprof::nccl
