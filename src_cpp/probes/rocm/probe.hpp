// The ROCm probe is a tool of rocprofiler-sdk. docs/rocm.md says how the two meet.
#pragma once

#include <cstdint>

namespace hpcprof::rocm {

constexpr const char* kToolLibrary = "libhpcprof-rocm.so";
constexpr const char* kToolsVariable = "ROCP_TOOL_LIBRARIES";
constexpr const char* kForceLoadVariable = "ROCPROFILER_REGISTER_FORCE_LOAD";
constexpr const char* kSdkVariable = "ROCPROFILER_REGISTER_LIBRARY";

// Whether an SDK has started, and found the probe.
bool was_configured();

// Whether the user has a tool of the SDK too, as far as can be told before it starts.
bool has_other_tools();

// For hpcprof.Collector. A runtime that was loaded first is already bound to the real rocprofiler-register.
void hook_registration();
// The SDK settles what it traces once, as it starts.
void report_missed_calls();
// Waits for the work that is under way, up to a time on the node's clock.
void collect_until(int64_t deadline_ns);

// rocprofiler_configure, as the tool library passes it on. `sdk` is an address in the copy of the SDK that called.
extern "C" __attribute__((visibility("default"))) void* hpcprof_rocm_configure(uint32_t version, void* client,
                                                                               const void* sdk, int argc, char** argv);

}  // namespace hpcprof::rocm
