// Lets one source build with nvcc and with hipcc: GPU(Malloc) is cudaMalloc or hipMalloc.
#pragma once

#include <cstdio>
#include <cstdlib>

#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
using DeviceProperties = hipDeviceProp_t;
inline hipError_t allocate_pinned(void** memory, size_t bytes) { return hipHostMalloc(memory, bytes); }
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
using DeviceProperties = cudaDeviceProp;
inline cudaError_t allocate_pinned(void** memory, size_t bytes) { return cudaMallocHost(memory, bytes); }
#endif

inline void require(GPU(Error_t) error, const char* call) {
  if (error == GPU(Success)) return;
  std::fprintf(stderr, "%s: %s\n", call, GPU(GetErrorString)(error));
  std::exit(1);
}

#define CALL(name, ...) require(GPU(name)(__VA_ARGS__), #name)

constexpr size_t kMiB = 1 << 20;

inline void* allocate(size_t bytes) {
  void* memory = nullptr;
  CALL(Malloc, &memory, bytes);
  return memory;
}

inline GPU(Stream_t) new_stream() {
  GPU(Stream_t) stream;
  CALL(StreamCreate, &stream);
  return stream;
}

inline void finish() {
  CALL(GetLastError);
  CALL(DeviceSynchronize);
}
