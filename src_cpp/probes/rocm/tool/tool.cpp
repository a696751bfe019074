// The library that ROCP_TOOL_LIBRARIES names. The preloaded one cannot export rocprofiler_configure itself: on seeing
// that symbol ROCm aborts a program that cannot load the SDK, and it would also hide PyTorch's.
#include <dlfcn.h>

#include "probes/rocm/probe.hpp"

namespace {

int argument_count;
char** arguments;

// The SDK may start before the preloaded library has been given these.
__attribute__((constructor)) void keep_arguments(int argc, char** argv) { argument_count = argc, arguments = argv; }

}  // namespace

extern "C" __attribute__((visibility("default"))) void* rocprofiler_configure(uint32_t version, const char*, uint32_t,
                                                                              void* client) {
  using Configure = decltype(hpcprof::rocm::hpcprof_rocm_configure);
  auto* configure = reinterpret_cast<Configure*>(dlsym(RTLD_DEFAULT, "hpcprof_rocm_configure"));
  dlerror();
  return configure ? configure(version, client, __builtin_return_address(0), argument_count, arguments) : nullptr;
}
