// Allocations and frees, which the SDK sees in HSA.
#pragma once

namespace hpcprof::rocm {

void trace_memory();

}  // namespace hpcprof::rocm
