// Turns CUPTI's activity records into rows.
#pragma once

#include "runtime/thread.hpp"

namespace hpcprof::cuda {

// CUPTI's default clock.
inline int64_t wall_ns() { return clock_ns(CLOCK_REALTIME); }

// Before any kind of record is enabled.
void start_records();

// Any thread may, and several at once.
void write_records(Thread& thread, uint8_t* buffer, size_t bytes);

bool saw_a_kernel();

}  // namespace hpcprof::cuda
