// The wrappers, and what happens at fork and exit.
#include "probes/opencl/probe.hpp"

#include <iterator>

#include "probes/opencl/handlers.hpp"
#include "runtime/hooks.hpp"

namespace hpcprof::opencl {
namespace {

#define HPCPROF_OPENCL_HOOKED(X) HPCPROF_OPENCL_INTERCEPTED(X) HPCPROF_OPENCL_INTERCEPTED_ALWAYS(X)

#define X(name, ...) k_##name,
enum Index { HPCPROF_OPENCL_HOOKED(X) kFunctionCount };
#undef X

#define X(...) +1
constexpr int kFirstAlways = 0 HPCPROF_OPENCL_INTERCEPTED(X);
#undef X

#define X(name, ...) {#name},
Name names[] = {HPCPROF_OPENCL_HOOKED(X)};
#undef X

extern Hook hooks[kFunctionCount];

HPCPROF_THREAD_LOCAL const void* inside_opencl;
HPCPROF_THREAD_LOCAL bool locked_for_fork;
std::atomic<bool> exit_handler_set;

// Not from a signal handler that interrupted OpenCL, whose locks this thread may hold.
void collect_at_exit() {
  if (inside_opencl || StateLock::held_here || !has_commands()) return;
  if (Thread* thread = Thread::current()) collect_all(*thread);
}

// Later than the application's exit handlers, which may still wait for work, but too late to call the runtime.
__attribute__((destructor)) void count_unfinished() {
  if (StateLock::held_here || !has_commands()) return;
  if (Thread* thread = Thread::current()) abandon_commands(*thread);
}

void before_fork() {
  locked_for_fork = !StateLock::held_here;
  if (locked_for_fork) StateLock::acquire();
}

void after_fork() {
  if (locked_for_fork) StateLock::release();
}

// The parent records what it issued and allocated. Queues keep their disguises.
void after_fork_in_child() {
  if (!locked_for_fork) return;
  forget_commands();
  forget_memory();
  forget_devices();
  after_fork();
}

template <int kIndex, class Signature, void (*kHandle)(Invocation<Signature>&)>
struct Wrapper;

template <int kIndex, class Result, class... Parameters, void (*kHandle)(Invocation<Result(Parameters...)>&)>
struct Wrapper<kIndex, Result(Parameters...), kHandle> {
  static Result call(Parameters... arguments) {
    auto* next = hooks[kIndex].next_as<Result(Parameters...)>();
    const Outermost outermost(inside_opencl);
    Thread* thread = outermost || kIndex >= kFirstAlways ? Thread::current() : nullptr;
    if (!thread || !load_library(*thread, reinterpret_cast<void*>(next))) return next(arguments...);
    Invocation<Result(Parameters...)> call(*thread, names[kIndex], __builtin_return_address(0), next, arguments...);
    kHandle(call);
    // Handlers run in reverse: one that is set once a queue exists runs before the runtime takes itself down.
    if constexpr (std::is_same_v<Result, Queue>) {
      if (call.result && !exit_handler_set.exchange(true)) std::atexit(collect_at_exit);
    }
    return static_cast<Result>(call.result);
  }
};

#define X(name, Result, parameters, ...) \
  {#name, reinterpret_cast<void*>(Wrapper<k_##name, Result parameters, handlers::__VA_ARGS__>::call)},
Hook hooks[] HPCPROF_HOOK_TABLE = {HPCPROF_OPENCL_HOOKED(X)};
#undef X

}  // namespace

void collect_until(int64_t deadline_ns) {
  Thread* thread = has_commands() ? Thread::current() : nullptr;
  if (!thread) return;
  const Outermost outermost(inside_opencl);
  collect_all(*thread);
  submit_commands();
  for (; has_pending_commands() && node_ns() < deadline_ns; collect_all(*thread)) sleep_ns(500'000);
  abandon_commands(*thread);
  collect_all(*thread);  // lets go of their events
}

void install() {
  add_hooks(hooks, std::size(hooks));
  pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

}  // namespace hpcprof::opencl
