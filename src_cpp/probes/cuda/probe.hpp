// The CUDA probe. The driver loads the library that a variable names, and calls its entry point from cuInit.
#pragma once

namespace hpcprof::cuda {

constexpr const char* kInjectionVariable = "CUDA_INJECTION64_PATH";

void install();

}  // namespace hpcprof::cuda
