// The CUDA probe. The driver loads the library that a variable names, and calls its entry point from cuInit.
#pragma once

#include <cstdint>

namespace hpcprof::cuda {

constexpr const char* kInjectionVariable = "CUDA_INJECTION64_PATH";

void install();

// For hpcprof.Collector: takes CUPTI if the driver is already initialised, and gives it back once the work that is
// under way has ended, or the node's clock has reached the deadline.
void attach_late();
void detach(int64_t deadline_ns);

}  // namespace hpcprof::cuda
