// Commands from their enqueueing until their times are written.
//
// The application's own threads collect them, inside its calls. Event callbacks would not do: they may run after the
// wait that they belong to has returned, by when the process may be gone.
#pragma once

#include "probes/opencl/queues.hpp"

namespace hpcprof::opencl {

// The row that a command will become.
struct Work {
  enum class Kind { kKernel, kCopy, kFree } kind;
  Name* name;     // null where `kernel` gives it
  Kernel kernel;  // valid only during the call
  uint64_t grid[3];
  uint32_t block[3];
  int64_t bytes;
  Direction direction;
  uint64_t address;  // these two are a freed allocation's
  int32_t device;
};

// The call that enqueued a command.
struct Issue {
  Stream stream;
  Event event;
  int64_t correlation;
  Interval call;
};

// Takes a reference of its own to the event. Counts the work as dropped if it cannot be followed.
void follow(Thread& thread, const Issue& issue, const Work& work);

// Writes every command that has completed, on any queue.
void collect_all(Thread& thread);

// The same, but each queue only up to its first pending command.
void collect_oldest(Thread& thread);

// Enough of that, after an enqueue, to keep a program that never waits from piling up events.
void collect_some(Thread& thread, const Stream& stream);

// Counts what is left as dropped, without calling OpenCL.
void abandon_commands(Thread& thread);

// Has the runtime start on what is only queued, without waiting for it.
void submit_commands();

bool has_commands();
bool has_pending_commands();

void forget_commands();

}  // namespace hpcprof::opencl
