#include "probes/rocm/openmp.hpp"

#include "probes/rocm/subscriptions.hpp"

namespace hpcprof::rocm {
namespace {

bool choose(std::string_view name, uint8_t&) {
  // The first is no event. For the others the SDK follows a task's pointer unchecked, which is null for one that began
  // before it did.
  if (name == "omp_callback_functions" || name == "omp_task_create" || name == "omp_task_schedule") return false;
  if (starts_with(name, "omp_target")) return wanted<OpenmpRow>(kLaunchOrWait);
  const bool region = starts_with(name, "omp_parallel") || name == "omp_work" || name == "omp_sync_region";
  return wanted<OpenmpRow>(region ? kRuntimeCall : kEverything);
}

// Regions need not nest, and a target task may end on another thread.
void on_event(Thread& thread, const Event& event) {
  if (event.phase == kExit) return thread.end<OpenmpRow>(event.kept);
  OpenmpRow row;
  row.name = thread.name(event.operation.name);
  row.tid = thread.id();
  row.correlation = next_correlation();
  row.start = row.end = now();
  if (event.phase == kInstant) return thread.write(row);
  event.kept = static_cast<uint64_t>(row.correlation);
  thread.begin(event.kept, row);
}

}  // namespace

void trace_openmp() { subscribe(kOmpt, "OpenMP events", choose, on_event); }

}  // namespace hpcprof::rocm
