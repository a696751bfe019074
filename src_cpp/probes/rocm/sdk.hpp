// The copy of rocprofiler-sdk that started the probe.
#pragma once

#include "probes/rocm/api.hpp"
#include "runtime/thread.hpp"
#include "runtime/warnings.hpp"

namespace hpcprof::rocm {

struct Sdk {
#define X(name, ...) Status (*name)(__VA_ARGS__);
  HPCPROF_ROCM_FUNCTIONS(X)
#undef X
  uint32_t major, minor;
  uint64_t context;
};
extern Sdk sdk;

// Fills in the functions from the library that contains `inside`. Returns the name of one that it lacks, or null.
const char* bind_sdk(const void* inside);

// Reads the settings, where another library's constructor starts ROCm before ours has run.
void configure_early(int argc, char** argv);

// Whether --trace and --level leave this probe anything to record.
bool any_category_wanted();

// Reports a failure, which costs the user `what`.
bool succeeded(Status status, const char* what);

}  // namespace hpcprof::rocm
