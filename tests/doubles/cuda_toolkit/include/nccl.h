// NCCL's own names for the stand-in library, which here launches a kernel on each of the driver's two GPUs.
#pragma once

#include <cuda_runtime.h>

using ncclResult_t = int;
using ncclComm_t = struct Comm*;
constexpr int ncclSuccess = 0, ncclFloat = 7;
constexpr int ncclAvg = 0;  // the stand-in takes only reductions numbered below the communicator's size

extern "C" {
void standin_on_launch(void (*launch)());
int ncclCommInitAll(ncclComm_t* made, int size, const int* devices);
int ncclCommDestroy(ncclComm_t comm);
int ncclGroupStart();
int ncclGroupEnd();
int ncclAllReduce(const void* in, void* out, size_t count, int type, int op, ncclComm_t comm, void* stream);
}

inline const char* ncclGetErrorString(ncclResult_t) { return "the stand-in refused"; }

inline void launch_on_both() {
  for (uint32_t device : {0, 1}) {
    const Call call(DRIVER(cuLaunchKernelEx));
    emit(kernel("ncclDevKernel_AllReduce", call.correlation, device));
  }
}

inline const bool launches_kernels = (standin_on_launch(launch_on_both), true);
