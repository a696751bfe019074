// A dispatch names its kernel by a number. The names come earlier, as code objects are loaded.
#pragma once

#include "runtime/thread.hpp"

namespace hpcprof::rocm {

void trace_kernel_names();

// The value for a text column. It may use scratch slot 0.
uint32_t kernel_name(Thread& thread, uint64_t kernel);

}  // namespace hpcprof::rocm
