// A thread that calls one function ten times a second. The SDK flushes a buffer only when it is full.
#pragma once

namespace hpcprof::rocm {

// Cheap once it runs. The child of a fork has none until it asks.
void start_timer(void (*tick)());

// Calls `action` in the place of a tick, if the timer runs in this process and is not stuck in one.
void between_ticks(void (*action)());

// For good. True if it had been started in this process, and is not stuck in a tick.
bool stop_timer();

}  // namespace hpcprof::rocm
