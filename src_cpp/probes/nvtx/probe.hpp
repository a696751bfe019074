// The NVTX probe. It needs no hooks: NVTX loads the library that a variable names, and calls its entry point.
#pragma once

namespace hpcprof::nvtx {

constexpr const char* kInjectionVariable = "NVTX_INJECTION64_PATH";

void install();

}  // namespace hpcprof::nvtx
