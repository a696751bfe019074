#include "probes/openmp/gomp.hpp"

#include <dlfcn.h>

#include <iterator>

#include "probes/openmp/other_tools.hpp"
#include "runtime/hooks.hpp"
#include "runtime/process.hpp"
#include "runtime/warnings.hpp"

namespace hpcprof::openmp {
namespace {

std::atomic<bool> settled;
std::atomic<int (*)()> max_threads;

__attribute__((noinline)) void notice(const void* runtime, unsigned threads) {
  KeepErrno keep;
  if (!max_threads) {
    if (defines(runtime, kRuntimeFunction)) settled = true;  // libomp has GCC's entry points too
    pin_object(runtime);
    max_threads = reinterpret_cast<int (*)()>(find_symbol(runtime, "omp_get_max_threads"));
    dlerror();
  }
  const auto ask = max_threads.load();
  if (settled || threads == 1 || (threads == 0 && ask && ask() == 1) || settled.exchange(true)) return;
  report(
      "OpenMP regions are not recorded: they ran on GCC's libgomp, which has no OMPT. The same program runs on LLVM's "
      "runtime, and is recorded, with LD_PRELOAD=libomp.so.5 (or the path of your libomp.so).");
}

template <size_t kIndex, class... Rest>
void start_team(void* body, void* data, unsigned threads, Rest... rest);

Hook hooks[] HPCPROF_HOOK_TABLE = {
    {"GOMP_parallel", reinterpret_cast<void*>(start_team<0, unsigned>)},
    {"GOMP_parallel_sections", reinterpret_cast<void*>(start_team<1, unsigned, unsigned>)},
    {"GOMP_parallel_loop_nonmonotonic_dynamic",
     reinterpret_cast<void*>(start_team<2, long, long, long, long, unsigned>)},
    {"GOMP_parallel_loop_nonmonotonic_guided",
     reinterpret_cast<void*>(start_team<3, long, long, long, long, unsigned>)},
    {"GOMP_parallel_loop_maybe_nonmonotonic_runtime",
     reinterpret_cast<void*>(start_team<4, long, long, long, unsigned>)},
};

// It ends in a tail call, so that libomp sees the program's return address.
template <size_t kIndex, class... Rest>
void start_team(void* body, void* data, unsigned threads, Rest... rest) {
  auto* next = hooks[kIndex].next_as<void(void*, void*, unsigned, Rest...)>();
  if (!settled.load(std::memory_order_relaxed)) notice(reinterpret_cast<void*>(next), threads);
  next(body, data, threads, rest...);
}

}  // namespace

void watch_gomp() { add_hooks(hooks, std::size(hooks)); }

}  // namespace hpcprof::openmp
