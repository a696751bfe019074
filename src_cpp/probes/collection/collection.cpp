// What hpcprof.Collector calls, in a process that loaded this library itself.
//
// The probes and the rings stay from the first start on. Between collections the window is closed, so the probes go on
// counting, and a later collection matches across ranks wherever each starts it.
#include <pthread.h>

#include "probes/cuda/probe.hpp"
#include "probes/install.hpp"
#include "probes/nvtx/probe.hpp"
#include "probes/opencl/probe.hpp"
#include "probes/rocm/probe.hpp"
#include "runtime/hooks.hpp"
#include "runtime/thread.hpp"

namespace hpcprof {
namespace {

// A child has no thread that would drain its rings, unless it starts a collection of its own.
void stop_in_child() { settings.recording = false; }

// A probe sets no hooks for what is not wanted, and a later collection may want more than this one.
void install_everything() {
  const Settings chosen = settings;
  window::end_collection();
  settings.tables = ~uint32_t{0};
  settings.level = kEverything;
  rocm::hook_registration();
  install_probes();
  settings = chosen;
  pthread_atfork(nullptr, nullptr, stop_in_child);
}

}  // namespace

// The environment is as the supervisor would have left it. Returns 0 if this thread could not get a ring.
extern "C" __attribute__((visibility("default"))) int hpcprof_collection_start(int paused) {
  const bool first = ++settings.collection == 1;
  configure(0, nullptr);
  if (first) install_everything();
  apply_hooks();
  Thread* thread = Thread::current();
  if (!thread || !thread->ring().attached()) return want_no_events(), 0;
  nvtx::report_missed_libraries();
  rocm::report_missed_calls();
  cuda::attach_late();
  window::begin_collection(paused);
  return 1;
}

// Device work that has not ended within the patience is counted as dropped.
extern "C" __attribute__((visibility("default"))) void hpcprof_collection_stop(int64_t patience_ns) {
  const int64_t deadline_ns = node_ns() + patience_ns;
  window::end_collection();
  opencl::collect_until(deadline_ns);
  cuda::detach(deadline_ns);
  rocm::collect_until(deadline_ns);
  want_no_events();
}

}  // namespace hpcprof
