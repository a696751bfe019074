// The NVTX probe. It needs no hooks: NVTX loads the library that a variable names, and calls its entry point.
#pragma once

namespace hpcprof::nvtx {

constexpr const char* kInjectionVariable = "NVTX_INJECTION64_PATH";

void install();

// For hpcprof.Collector: names the libraries whose NVTX has looked for a tool already, and will not look again.
void report_missed_libraries();

}  // namespace hpcprof::nvtx
