#include "probes/openmp/other_tools.hpp"

#include <dlfcn.h>

#include <cstdio>

#include "probes/openmp/probe.hpp"
#include "probes/rocm/libraries.hpp"
#include "probes/rocm/probe.hpp"
#include "runtime/containers.hpp"
#include "runtime/hooks.hpp"

namespace hpcprof::openmp {
namespace {

void* symbol_in(const char* path, const char* name) {
  void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  void* symbol = library ? dlsym(library, name) : nullptr;
  if (library) dlclose(library);
  return symbol;
}

// Under RTLD_LOCAL the runtime looks in the scope of the library that brought it in, the first to depend on it.
void* in_local_scope(const void* caller) {
  for (size_t wanted = 1;; ++wanted) {
    rocm::Text path;
    size_t seen = 0;
    for_each_object([&](const dl_phdr_info& info) {
      if (seen++ == wanted) std::snprintf(path, sizeof path, "%s", info.dlpi_name);
      return seen <= wanted;
    });
    if (seen <= wanted) return nullptr;
    const void* runtime = symbol_in(path, kRuntimeFunction);
    if (runtime && in_same_object(runtime, caller)) return symbol_in(path, kStartFunction);
  }
}

Tool* start(void* function, unsigned version, const char* runtime) {
  if (!function || in_same_object(function, reinterpret_cast<void*>(start))) return nullptr;
  Tool* tool = reinterpret_cast<StartTool*>(function)(version, runtime);
  // Where the SDK runs for hpcprof alone, nothing in it wants OpenMP's events.
  return tool && is_rocm_sdk(*tool) && !rocm::has_other_tools() ? nullptr : tool;
}

}  // namespace

Tool* start_linked_tool(const void* caller, unsigned version, const char* runtime) {
  void* next = dlsym(RTLD_NEXT, kStartFunction);
  return start(next ? next : in_local_scope(caller), version, runtime);
}

Tool* start_listed_tool(unsigned version, const char* runtime) {
  const char* list = std::getenv(kToolsVariable);
  while (list && *list) {
    const size_t length = std::strcspn(list, ":");
    rocm::Text path;
    std::snprintf(path, sizeof path, "%.*s", static_cast<int>(length), list);
    list += length + (list[length] == ':');
    void* library = length ? dlopen(path, RTLD_LAZY) : nullptr;
    if (Tool* tool = library ? start(dlsym(library, kStartFunction), version, runtime) : nullptr) return tool;
  }
  return nullptr;
}

bool is_rocm_sdk(const Tool& tool) {
  return defines(reinterpret_cast<void*>(tool.initialize), "rocprofiler_ompt_start_tool");
}

bool defines(const void* inside, const char* name) {
  const void* symbol = symbol_in(file_of(inside), name);
  return symbol && in_same_object(symbol, inside);
}

const char* file_of(const void* inside) {
  Dl_info info;
  return dladdr(inside, &info) && info.dli_fname ? info.dli_fname : "an unknown library";
}

}  // namespace hpcprof::openmp
