// Finds the libcupti that suits the application, in the order that docs/cuda.md gives.
#pragma once

namespace hpcprof::cuda {

constexpr const char* kCuptiVariable = "HPCPROF_CUPTI";

// A handle from dlopen, or null. `driver_major` is the newest CUDA that the driver supports, or 0 if that is not known.
void* open_cupti(int driver_major);

}  // namespace hpcprof::cuda
