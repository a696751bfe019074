// The rows of `devices`, for the GPUs that this process uses.
#pragma once

#include <cstdint>

namespace hpcprof::cuda {

// Returns the value for a `device` column. Safe in CUPTI's callbacks, where no call to CUDA is.
int32_t use_device(uint32_t ordinal);

bool uses_a_device();

// Asks the driver about the devices that are new. One thread at a time.
void describe_devices();

}  // namespace hpcprof::cuda
