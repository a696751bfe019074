// The functions of libcupti and of the driver, and what to say when they fail.
#pragma once

#include "probes/cuda/api.hpp"
#include "runtime/warnings.hpp"

namespace hpcprof::cuda {

struct Library {
#define X(name, ...) Result (*name)(__VA_ARGS__);
  HPCPROF_CUPTI_FUNCTIONS(X)
  HPCPROF_CUDA_DRIVER_FUNCTIONS(X)  // these may be null
#undef X
  uint32_t version;
  const char* path;
};
extern Library library;

// False, after one message, without a libcupti whose records the probe can read.
bool load_library();

const char* name_of(Result result);

void tell_of_failed_start(Result result);

}  // namespace hpcprof::cuda
