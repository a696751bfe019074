// The tool's life, as the SDK drives it: configure, initialize, finalize.
#include "probes/rocm/probe.hpp"

#include <cstdio>

#include "probes/rocm/calls.hpp"
#include "probes/rocm/devices.hpp"
#include "probes/rocm/kernel_names.hpp"
#include "probes/rocm/markers.hpp"
#include "probes/rocm/memory.hpp"
#include "probes/rocm/rccl.hpp"
#include "probes/rocm/sdk.hpp"
#include "probes/rocm/work.hpp"

namespace hpcprof::rocm {
namespace {

constexpr const char* kEverythingOnGpus = "all that ran on AMD GPUs";

Settings traced;

int initialize(void*, void*) {
  KeepErrno keep;
  traced = settings;
  if (!succeeded(sdk.create_context(&sdk.context), kEverythingOnGpus)) return -1;
  find_devices();
  trace_calls();
  trace_markers();
  trace_rccl();
  trace_kernel_names();
  trace_work();
  if (sdk.major > 0 || sdk.minor >= 6) {
    trace_memory();
    trace_rocdecode();
  } else if (wanted<MemoryAllocationRow>()) {
    report("GPU allocations and rocDecode are not recorded: rocprofiler-sdk traces them from ROCm 6.4 on.");
  }
  return succeeded(sdk.start_context(sdk.context), kEverythingOnGpus) ? 0 : -1;
}

void finalize(void*) { finish_work(); }

Tool tool{sizeof tool, initialize, finalize, nullptr};
std::atomic<bool> configured;

}  // namespace

bool was_configured() { return configured; }

void report_missed_calls() {
  if (traced.recording && (settings.level > traced.level || (settings.tables & ~traced.tables))) {
    report_late("rocm", "ROCm is recorded with no more than the level and trace of the Collector in which it started.");
  }
}

void* hpcprof_rocm_configure(uint32_t version, void* client, const void* caller, int argc, char** argv) {
  KeepErrno keep;
  if (configured.exchange(true)) {
    report("A process has two copies of rocprofiler-sdk. What goes through the second is not recorded.");
    return nullptr;
  }
  configure_early(argc, argv);
  Thread* thread = any_category_wanted() ? Thread::current() : nullptr;
  if (!thread) return nullptr;

  sdk.major = version / 10000, sdk.minor = version / 100 % 100;
  char text[64];
  std::snprintf(text, sizeof text, "rocprofiler-sdk %u.%u.%u", sdk.major, sdk.minor, version % 100);
  thread->note("library.rocm", text);
  if (sdk.major > 1 || (sdk.major == 0 && sdk.minor < 5)) {
    report("AMD GPUs are not recorded: this is %s, and hpcprof knows 0.5 to 1.x (ROCm 6.3 to 7.x).", text);
    return nullptr;
  }
  if (const char* lacking = bind_sdk(caller)) {
    report("AMD GPUs are not recorded: %s has no %s.", text, lacking);
    return nullptr;
  }
  (sdk.major == 0 ? static_cast<Layout0::Client*>(client)->name : static_cast<Layout1::Client*>(client)->name) =
      "hpcprof";
  return &tool;
}

}  // namespace hpcprof::rocm
