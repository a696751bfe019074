#include "probes/opencl/library.hpp"

#include <cstdio>

#include "runtime/hooks.hpp"

namespace hpcprof::opencl {

Library library;

namespace {

enum class Stage { kUnseen, kUnsupported, kLoaded };
std::atomic<Stage> stage{Stage::kUnseen};

// Threads may look at the same time: waiting for one that needs the loader's lock could deadlock.
void look_up(Thread& thread, const void* function) {
  KeepErrno keep;
  Library found;
  const char* lacking = nullptr;
#define X(name, ...)                                                                 \
  found.name = reinterpret_cast<decltype(found.name)>(find_symbol(function, #name)); \
  if (!found.name) lacking = #name;
  HPCPROF_OPENCL_CALLED(X)
#undef X
  pin_object(function);
  if (!lacking) pin_object(reinterpret_cast<void*>(found.clGetEventInfo));

  StateLock lock;
  if (stage != Stage::kUnseen) return;
  library = found;
  stage = lacking ? Stage::kUnsupported : Stage::kLoaded;
  if (lacking) {
    char text[120];
    std::snprintf(text, sizeof text, "OpenCL is not recorded: the library has no %s.", lacking);
    thread.note("warning", text);
  }
}

}  // namespace

bool load_library(Thread& thread, const void* function) {
  if (stage.load(std::memory_order_acquire) == Stage::kUnseen) look_up(thread, function);
  return stage.load(std::memory_order_acquire) == Stage::kLoaded;
}

}  // namespace hpcprof::opencl
