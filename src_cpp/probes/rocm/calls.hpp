// Calls of HIP, HSA and rocDecode. They come by callback, not by buffer, so that one that hangs can be seen.
#pragma once

#include "runtime/thread.hpp"

namespace hpcprof::rocm {

// The call that device work or an allocation belongs to.
struct Origin {
  int64_t correlation;
  Name* name;  // null outside any recorded call
  uint32_t graph;
};

// This thread's: its outermost HIP call, or failing that its outermost call of any kind.
const Origin& current_origin();

void trace_calls();
void trace_rocdecode();

}  // namespace hpcprof::rocm
