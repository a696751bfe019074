// A thread that calls one function ten times a second. The SDK flushes a buffer only when it is full.
#pragma once

namespace hpcprof::rocm {

// Cheap once it runs. The child of a fork has none until it asks.
void start_timer(void (*tick)());

// For good. True if it had been started in this process, and is not stuck in a tick.
bool stop_timer();

}  // namespace hpcprof::rocm
