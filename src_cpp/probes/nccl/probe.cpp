// The wrappers.
#include "probes/nccl/probe.hpp"

#include <iterator>

#include "probes/nccl/communicators.hpp"
#include "probes/nccl/launch_threads.hpp"
#include "probes/nccl/own_ranges.hpp"
#include "probes/nccl/shapes.hpp"
#include "runtime/containers.hpp"
#include "runtime/hooks.hpp"

namespace hpcprof::nccl {
namespace {

constexpr size_t kRecordedCount = static_cast<size_t>(Function::kUnknown);
extern Hook hooks[kRecordedCount + 1];

template <Function kFunction, auto kShape>
struct Wrapper;

template <Function kFunction, class... Parameters, void (*kShape)(Arguments&, Parameters...)>
struct Wrapper<kFunction, kShape> {
  static Result call(std::decay_t<Parameters>... values) {
    auto* next = hooks[static_cast<size_t>(kFunction)].next_as<Result(std::decay_t<Parameters>...)>();
    Arguments arguments;
    kShape(arguments, values...);
    arguments.site = __builtin_return_address(0);
    arguments.library = reinterpret_cast<void*>(next);
    begin_call(kFunction, arguments);
    const Result result = next(values...);
    end_call(kFunction, result);
    return result;
  }
};

// Polled, and so not recorded. It is the last moment at which a late handle is sure to be where the library put it.
Result get_async_error(Comm comm, Result* state) {
  const Result result = hooks[kRecordedCount].next_as<Result(Comm, Result*)>()(comm, state);
  if (result == kSuccess && *state != kInProgress && !in_call()) collect_expected_members();
  return result;
}

#define X(name, kind, role, shape) {#name, reinterpret_cast<void*>(Wrapper<Function::name, shapes::shape>::call)},
Hook hooks[] HPCPROF_HOOK_TABLE = {
    HPCPROF_NCCL_FUNCTIONS(X){"ncclCommGetAsyncError", reinterpret_cast<void*>(get_async_error)}};
#undef X

}  // namespace

void install() {
  add_hooks(hooks, std::size(hooks));
  // A fork of NCCL gives this name other parameters. RCCL is the library that has the older spelling too.
  hooks[static_cast<size_t>(Function::ncclAlltoAllv)].companion = "ncclAllToAllv";
  follow_launch_threads();
  pthread_atfork(nullptr, nullptr, forget_members);
  pthread_atfork(nullptr, nullptr, forget_announcements);
}

}  // namespace hpcprof::nccl
