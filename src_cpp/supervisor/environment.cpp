#include "supervisor/environment.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include "generated/options.hpp"
#include "probes/cuda/probe.hpp"
#include "probes/nvtx/probe.hpp"
#include "probes/openmp/probe.hpp"
#include "probes/rocm/probe.hpp"
#include "ring/format.hpp"
#include "supervisor/util.hpp"

namespace hpcprof {
namespace {

void append(const char* name, const char* entry) {
  const char* list = variable(name);
  if (!list || !std::strstr(list, entry)) setenv(name, list ? format("%s:%s", list, entry) : entry, 1);
}

// The kernel has tested the counter, and falls back to another source where it is unsteady or differs between cores.
bool kernel_uses_counter() {
  char source[32] = "";
  if (FILE* file = std::fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "re")) {
    if (!std::fgets(source, sizeof source, file)) *source = '\0';
    std::fclose(file);
  }
  return equal(source, "tsc\n") || equal(source, "arch_sys_counter\n");
}

void preload(const char* library) {
  if (!std::strchr(library, ' ')) return append("LD_PRELOAD", library);
  // The loader splits LD_PRELOAD at spaces, but not its search path.
  const char* name = std::strrchr(library, '/') + 1;
  append("LD_LIBRARY_PATH", format("%.*s", static_cast<int>(name - 1 - library), library));
  append("LD_PRELOAD", name);
}

// Any SDK that starts finds the tool. That alone would make ROCm load one or abort, so it is told not to.
void list_rocm_tool(const char* library) {
  const char* tool =
      format("%.*s/%s", static_cast<int>(std::strrchr(library, '/') - library), library, rocm::kToolLibrary);
  const char* tools = variable(rocm::kToolsVariable);
  if (access(tool, R_OK) != 0 || std::strchr(tool, ':') || (tools && std::strstr(tools, rocm::kToolLibrary))) return;
  if (!tools && !variable(rocm::kForceLoadVariable)) setenv(rocm::kForceLoadVariable, "0", 1);
  // The SDK overlooks the last entry of a list that does not end in a colon.
  setenv(rocm::kToolsVariable, tools ? format("%s:%s:", tools, tool) : tool, 1);
}

// Of a time that has passed its option's check. The supervisor never sets a locale.
int64_t nanoseconds(const char* text) {
  constexpr double kLongest = 1e18;
  char* unit;
  const double number = std::strtod(text, &unit);
  const double scale = equal(unit, "ms") ? 1e6 : equal(unit, "m") ? 60e9 : equal(unit, "h") ? 3600e9 : 1e9;
  return static_cast<int64_t>(number * scale < kLongest ? number * scale : kLongest);
}

}  // namespace

void set_window(int64_t start_ns) {
  const char *delay = variable(kDelayVariable), *duration = variable(kDurationVariable);
  unsetenv(kWindowVariable);
  if (!delay && !duration) return;
  const long long from = start_ns + (delay ? nanoseconds(delay) : 0);
  setenv(kWindowVariable, format("%lld %lld", from, duration ? from + nanoseconds(duration) : kNever + 0LL), 1);
}

void allow_stacks() {
  const char* after = variable(kStacksAfterVariable);
  if (!after || nanoseconds(after) > 0) prctl(PR_SET_PTRACER, getppid());
}

void inject_probes(const char* library, const char* socket_name) {
  preload(library);
  setenv(kSocketVariable, socket_name, 1);
  setenv(kWorkerVariable, "0", 1);
  name_as_tool(library);
}

void name_as_tool(const char* library) {
  list_rocm_tool(library);
  append(openmp::kToolsVariable, library);  // for when a tool that comes before the preloaded library declines
  // NVTX and CUDA each have room for one tool. Where another has it, the probe says so in the report.
  if (!variable(nvtx::kInjectionVariable)) setenv(nvtx::kInjectionVariable, library, 1);
  if (!variable(cuda::kInjectionVariable)) setenv(cuda::kInjectionVariable, library, 1);
  if (!variable(kTimerVariable) || equal(variable(kTimerVariable), "auto")) {
    setenv(kTimerVariable, kernel_uses_counter() ? "counter" : "system", 1);
  }
}

}  // namespace hpcprof
