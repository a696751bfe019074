// NCCL's own NVTX ranges, which are the only sign of its calls where it is linked statically.
#pragma once

#include "probes/nvtx/api.hpp"

namespace hpcprof::nccl {

constexpr const char* kDomain = "NCCL";

// For that domain only. Both return the range's level, as NVTX does. `payload` may be null.
int push_range(const nvtx::Attributes* attributes);
int pop_range(const nvtx::Payload* payload);

// For the child of a fork.
void forget_announcements();

}  // namespace hpcprof::nccl
