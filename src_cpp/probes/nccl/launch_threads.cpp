#include "probes/nccl/launch_threads.hpp"

#include <pthread.h>

#include <cstdlib>

#include "runtime/hooks.hpp"
#include "runtime/launch.hpp"

namespace hpcprof::nccl {
namespace {

using Routine = void*(void*);

struct Start {
  Routine* routine;
  void* argument;
  int64_t collective;
};

void* run_with_collective(void* memory) {
  const Start start = *static_cast<Start*>(memory);
  std::free(memory);
  current_collective = start.collective;
  return start.routine(start.argument);
}

int create(pthread_t* thread, const pthread_attr_t* attributes, Routine* routine, void* argument);

// For every caller, not only the library: it starts its threads through libstdc++.
Hook hooks[] HPCPROF_HOOK_TABLE = {{"pthread_create", reinterpret_cast<void*>(create)}};

int create(pthread_t* thread, const pthread_attr_t* attributes, Routine* routine, void* argument) {
  auto* next = hooks[0].next_as<decltype(create)>();
  auto* start = current_collective ? static_cast<Start*>(std::malloc(sizeof(Start))) : nullptr;
  if (!start) return next(thread, attributes, routine, argument);
  *start = {routine, argument, current_collective};
  const int error = next(thread, attributes, run_with_collective, start);
  if (error) std::free(start);
  return error;
}

}  // namespace

void follow_launch_threads() { add_hooks(hooks, 1); }

}  // namespace hpcprof::nccl
