// The OpenCL probe.
#pragma once

#include <cstdint>

namespace hpcprof::opencl {

void install();

// Waits for the commands that are under way, up to a time on the node's clock.
void collect_until(int64_t deadline_ns);

}  // namespace hpcprof::opencl
