// What a thread knows at the moment that it launches device work, whose record comes later and on another thread.
#pragma once

#include <type_traits>

#include "runtime/labels.hpp"

namespace hpcprof {

// While this thread is inside an RCCL or NCCL call, the `correlation` of that call or its group; otherwise 0.
inline HPCPROF_THREAD_LOCAL int64_t current_collective = 0;

// While a portability layer launches a kernel or a copy for the program, what the program calls it; otherwise null.
inline HPCPROF_THREAD_LOCAL Label* current_label = nullptr;

constexpr uint32_t kLabelScratch = 2;  // one that no probe uses for a kernel's own name

// All zeros says nothing, and need not be remembered.
struct LaunchContext {
  int64_t collective;
  Label* label;
  bool paused;

  explicit operator bool() const { return collective || label || paused; }
};

inline LaunchContext launch_context() { return {current_collective, current_label, !window::is_open()}; }

// A kernel or a copy, with its times on the node's clock. It is kept if it was launched while recording, whenever it
// ran.
template <class Row>
void write_work(Thread& thread, Row row, const LaunchContext& context) {
  if (context.paused) return;
  if constexpr (std::is_same_v<Row, KernelDispatchRow>) {
    row.collective = context.collective;
    if (context.label) row.symbol = row.name;
  }
  if (context.label) row.name = text_of(thread, kLabelScratch, context.label);
  thread.write(row, TimeUnit::kNodeNs);
}

}  // namespace hpcprof
