#include "probes/rocm/sdk.hpp"

#include <dlfcn.h>

#include <cstdio>

namespace hpcprof::rocm {

Sdk sdk;

// Not through the global scope, which may hold another copy. The handle is kept, so that this one stays loaded.
const char* bind_sdk(const void* inside) {
  Dl_info info;
  void* library = dladdr(inside, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  const char* lacking = nullptr;
#define X(name, ...)                                                                                         \
  sdk.name = reinterpret_cast<decltype(sdk.name)>(library ? dlsym(library, "rocprofiler_" #name) : nullptr); \
  if (!sdk.name) lacking = "rocprofiler_" #name;
  HPCPROF_ROCM_FUNCTIONS(X)
#undef X
  dlerror();
  return lacking;
}

void configure_early(int argc, char** argv) {
  static bool early;
  if (!settings.recording) early = true;
  if (early && !Thread::any()) configure(argc, argv);
}

bool any_category_wanted() {
  return wanted<HipApiRow>() || wanted<HsaApiRow>() || wanted<MarkerApiRow>() || wanted<RcclApiRow>() ||
         wanted<KernelDispatchRow>() || wanted<MemoryCopyRow>() || wanted<MemoryAllocationRow>() ||
         wanted<RocdecodeApiRow>();
}

bool succeeded(Status status, const char* what) {
  if (status != kSuccess) report("rocprofiler-sdk failed with status %d, so the recording lacks %s.", status, what);
  return status == kSuccess;
}

}  // namespace hpcprof::rocm
