// Whether this process is being recorded just now: --delay, --duration, --region and the program's own pauses.
//
// Probes go on counting collectives and messages while the window is closed, so that ranks match whenever each opens
// its own. An event is kept if any of it lies in an open window.
#pragma once

#include <type_traits>

#include "runtime/process.hpp"

namespace hpcprof::window {

// Zero while the window is open and no deadline lies ahead.
inline std::atomic<uint32_t> state{0};

// From the environment, once.
void configure();

// Looks at the deadlines. Then the time at which the window closed, or kNever while it is open.
__attribute__((noinline)) int64_t look(TimeUnit unit);

inline int64_t closed_since(TimeUnit unit) {
  return __builtin_expect(state.load(std::memory_order_relaxed), 0) ? look(unit) : kNever;
}

// Call it before an event's start is read, so that one that begins after a deadline is known to.
inline bool is_open() { return closed_since(TimeUnit::kNodeNs) == kNever; }

// Device work goes by its launch. Allocations are always kept, or the memory in use would be wrong ever after.
template <class Row>
bool keeps(const Row& row, TimeUnit unit) {
  if constexpr (!Row::kHasIntervals || std::is_same_v<Row, KernelDispatchRow> || std::is_same_v<Row, MemoryCopyRow> ||
                std::is_same_v<Row, MemoryAllocationRow>) {
    return true;
  } else {
    return row.start < closed_since(unit);
  }
}

// At the program's request, for all its threads. They do not nest. `by` names the call, and lasts as the process does.
void pause(const char* by);
void resume();

// For each instance that --region selects.
void enter_region();
void leave_region();

// Around each hpcprof.Collector. A pause does not outlast the collection that it was asked of.
void begin_collection(bool paused);
void end_collection();
bool between_collections();

// For the runtime: once this process has its first ring, and in the child of a fork.
void announce();
void forget_after_fork();

}  // namespace hpcprof::window
