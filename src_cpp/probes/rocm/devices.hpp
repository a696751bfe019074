// The SDK's agents, which are all the node's GPUs, as the devices that HIP numbers in this process.
#pragma once

#include "runtime/thread.hpp"

namespace hpcprof::rocm {

void find_devices();

// -1 for the host. The first use of a device describes it, which takes scratch slots.
int32_t device_of(Thread& thread, uint64_t agent);

}  // namespace hpcprof::rocm
