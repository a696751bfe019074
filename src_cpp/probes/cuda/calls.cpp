#include "probes/cuda/calls.hpp"

#include <cstring>

#include "probes/cuda/activities.hpp"
#include "probes/cuda/correlations.hpp"
#include "probes/cuda/flusher.hpp"
#include "probes/cuda/functions.hpp"
#include "probes/cuda/library.hpp"
#include "runtime/thread.hpp"

namespace hpcprof::cuda {
namespace {

constexpr uint32_t kMaxFunctions = 2048;  // in a domain; CUDA 13.5 has 877 in the larger

struct Function {
  Name name{nullptr};
  Traits traits{};
  bool recorded = false;
};

// A thread's outermost recorded call. The driver calls that the runtime makes in serving it are part of it.
struct OpenCall {
  Function* function;
  int64_t start, correlation;
  uint32_t outer;
};

Function functions[2][kMaxFunctions];
std::atomic<bool> any_kernel;
HPCPROF_THREAD_LOCAL OpenCall open_call;
HPCPROF_THREAD_LOCAL bool ignored;

Function& function_at(Domain domain, uint32_t id) { return functions[domain == kRuntimeDomain][id]; }

Level level_of(Domain domain, const Traits& traits) {
  if (traits.launches || traits.moves_or_allocates || traits.waits) return kLaunchOrWait;
  return domain == kRuntimeDomain && !traits.internal ? kRuntimeCall : kEverything;
}

bool is_needed(const Traits& traits) {
  return traits.resets_device || traits.starts_profiler || traits.stops_profiler ||
         (traits.launches && wanted<KernelDispatchRow>()) ||
         ((traits.moves_or_allocates || traits.uses_managed_memory) && wanted<MemoryCopyRow>());
}

CudaApiRow row_of(Thread& thread, const OpenCall& call) {
  CudaApiRow row;
  row.start = call.start;
  row.name = thread.name(call.function->name);
  row.tid = thread.id();
  row.correlation = call.correlation;
  row.waits = call.function->traits.waits;
  return row;
}

void enter(Thread& thread, Function& function, uint32_t id) {
  if (function.traits.uses_managed_memory) enable_migrations();
  if (function.traits.resets_device) flush_now();
  if (function.traits.starts_profiler) window::resume();
  if (function.traits.stops_profiler) window::pause("cudaProfilerStop");
  OpenCall& call = open_call;
  if (call.function == &function) {  // no function calls itself, so the end of the last call was not reported
    thread.ring().leave(call.outer);
    thread.ring().drop();
    call.function = nullptr;
  }
  const int64_t own = correlation_of(id);
  const Origin origin{call.function ? call.correlation : own, launch_context()};
  const bool has_records = function.traits.launches || function.traits.moves_or_allocates;
  if (has_records && (origin.context || origin.correlation != own)) remember_origin(id, origin);
  if (call.function || !function.recorded) return;
  call = {&function, 0, own, 0};
  CudaApiRow row = row_of(thread, call);
  row.start = call.start = node_ns();
  call.outer = thread.ring().enter(row, TimeUnit::kNodeNs);
}

// The call that initialises the driver began before the probe did, so an end may come alone.
void leave(Thread& thread, Function& function, const uint32_t* result) {
  if (function.traits.launches_kernel && !launched_a_kernel() && result && *result == kSuccess) any_kernel = true;
  OpenCall& call = open_call;
  if (call.function != &function) return;
  const int64_t end = node_ns();
  CudaApiRow row = row_of(thread, call);
  row.end = end;
  row.polls = function.traits.polls;
  thread.ring().leave(call.outer);
  thread.write(row, TimeUnit::kNodeNs);
  call.function = nullptr;
}

}  // namespace

void select_calls(Subscriber subscriber) {
  for (Domain domain : {kDriverDomain, kRuntimeDomain}) {
    bool any = false;
    for (uint32_t id = 1; id < kMaxFunctions; ++id) {
      const char* name = nullptr;
      if (library.cuptiGetCallbackName(domain, id, &name) != kSuccess || !name) continue;
      Function& function = function_at(domain, id);
      function.traits = traits_of(name);
      function.recorded = wanted<CudaApiRow>(level_of(domain, function.traits));
      if (!function.recorded && !is_needed(function.traits)) continue;
      if (!function.name.text) function.name.text = strndup(function.traits.name.data(), function.traits.name.size());
      any |= function.name.text && library.cuptiEnableCallback(1, subscriber, domain, id) == kSuccess;
    }
    if (!any && (wanted<CudaApiRow>(kLaunchOrWait) || wanted<KernelDispatchRow>())) {
      tell("CUDA %s calls are not recorded: CUPTI enabled none.", domain == kDriverDomain ? "driver" : "runtime");
    }
  }
}

void on_call(Domain domain, uint32_t id, const CallData& data) {
  Thread* thread = id < kMaxFunctions && !ignored ? Thread::current() : nullptr;
  if (!thread) return;
  if (data.site == kEnter) {
    enter(*thread, function_at(domain, id), data.correlation);
  } else {
    leave(*thread, function_at(domain, id), data.result);
  }
}

void ignore_calls_of_this_thread() { ignored = true; }

bool launched_a_kernel() { return any_kernel.load(std::memory_order_relaxed); }

}  // namespace hpcprof::cuda
