// CUPTI's activity interface: which kinds of record are on, their clock, and the buffers that they come in.
#pragma once

#include "probes/cuda/api.hpp"

namespace hpcprof::cuda {

// A kind that CUPTI refuses is a warning. An error means that there will be no records at all.
Result enable_activities();

// Pages of unified memory. CUPTI accepts this only once the driver is initialised, and only some programs need it.
void enable_migrations();

void disable_activities();

// Gives the next user of CUPTI the clock and the thread ids that it expects.
void restore_defaults();

// With `forced`, also the buffers that have incomplete records.
void take_buffers(bool forced);

bool holds_buffers();
uint64_t buffers_returned();

// For the child of a fork, which must not record its parent's work again.
void disown_buffers();

}  // namespace hpcprof::cuda
