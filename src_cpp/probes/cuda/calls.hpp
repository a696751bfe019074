// Runtime and driver calls, through CUPTI's callbacks. Unlike its records of calls, these can be chosen one function
// at a time in every release, show a call that never returns, and run on the caller's thread.
#pragma once

#include "probes/cuda/api.hpp"

namespace hpcprof::cuda {

// Enables the functions that the level asks for, and those that the probe itself must see.
void select_calls(Subscriber subscriber);

void on_call(Domain domain, uint32_t id, const CallData& data);

// For the probe's own thread.
void ignore_calls_of_this_thread();

bool launched_a_kernel();

}  // namespace hpcprof::cuda
