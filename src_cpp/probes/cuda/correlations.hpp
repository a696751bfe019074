// Ties CUPTI's records, which come late and on other threads, to the calls that caused them.
#pragma once

#include "runtime/launch.hpp"

namespace hpcprof::cuda {

struct Origin {
  int64_t correlation;
  LaunchContext context;
};

// The `correlation` for one of CUPTI's ids, which have 32 bits and wrap in a long job.
int64_t correlation_of(uint32_t id);

// Needed only for work that has a context, or whose own call is inside the one that is recorded.
void remember_origin(uint32_t id, const Origin& origin);

Origin origin_of(uint32_t id);

}  // namespace hpcprof::cuda
