// Command queues: their stream numbers, and the profiling that the probe enables on them without the application.
#pragma once

#include "probes/opencl/devices.hpp"

namespace hpcprof::opencl {

// Pairs of a name and a value, then a zero. `count` is 0 for a null list.
struct PropertyList {
  static constexpr size_t kCapacity = 17;
  Ulong words[kCapacity];
  size_t count;
};

// What the application believes about a queue that has profiling only because of the probe.
struct Disguise {
  bool has_list;  // it was made by clCreateCommandQueueWithProperties
  PropertyList list;
};

struct Stream {
  uint64_t number;
  DeviceState* device;  // null where it is not known
  bool in_order;
  bool timed;  // it has profiling
};

// Whether a queue with these flags lacks profiling, and may have it added.
bool wants_profiling(Ulong flags);

// The same for a list. If so, fills `disguise`, and `with_profiling` with the list to use instead.
bool wants_profiling(const Ulong* list, Disguise& disguise, PropertyList& with_profiling);

// `disguise` is null where the application gets what it asked for.
void add_queue(Thread& thread, Queue queue, const Disguise* disguise);

// Also serves for a queue whose creation was not seen.
Stream stream_of(Thread& thread, Queue queue);

bool is_disguised(Queue queue, Disguise* disguise = nullptr);

}  // namespace hpcprof::opencl
