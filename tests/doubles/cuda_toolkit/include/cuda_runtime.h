// As much of the CUDA runtime as the programs of `make gpu-check` use. A kernel runs no code, but takes its time.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "../../cuda_runtime.hpp"

#define __global__
#define __device__
inline long long clock64() { return 0; }

namespace standin {

struct Stream {
  uint32_t id;
  std::vector<Kernel>* capture;
};

enum Error { kSuccess };
struct Extent {
  Extent(int x, int y = 1, int z = 1) : x(x), y(y), z(z) {}
  int x, y, z;
};
struct Properties {
  char name[256];
};

inline uint64_t idle_at, busy_ns;
inline uint32_t streams;
inline std::map<void*, size_t> sizes;

inline void run(Kernel kernel, uint32_t correlation) {
  const uint64_t duration = kernel.end - kernel.start;
  kernel.start = std::max(idle_at, gpu_time());
  kernel.end = idle_at = kernel.start + duration;
  kernel.correlationId = correlation;
  busy_ns += duration;
  emit(kernel);
}

inline Error account(const Call& call, void* address, CUpti_ActivityMemoryOperationType operation) {
  auto record = blank<Memory>(CUPTI_ACTIVITY_KIND_MEMORY2);
  record.memoryOperationType = operation;
  record.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  record.correlationId = call.correlation;
  record.address = reinterpret_cast<uintptr_t>(address);
  record.bytes = sizes[address];
  record.timestamp = gpu_time();
  record.deviceId = record.isAsync = 0;
  return emit(record), kSuccess;
}

}  // namespace standin

// Macros, because CUPTI's headers bring NVIDIA's own types of these names.
#define dim3 standin::Extent
#define cudaDeviceProp standin::Properties
#define cudaError_t standin::Error
#define cudaSuccess standin::kSuccess
#define cudaStream_t StreamHandle
#define cudaEvent_t uint64_t
#define cudaGraph_t GraphHandle
#define cudaGraphExec_t GraphHandle
#define cudaStreamCaptureModeGlobal 0
#define cudaMemcpyHostToDevice CUPTI_ACTIVITY_MEMCPY_KIND_HTOD
#define cudaMemcpyDeviceToHost CUPTI_ACTIVITY_MEMCPY_KIND_DTOH
#define cudaMemcpyDeviceToDevice CUPTI_ACTIVITY_MEMCPY_KIND_DTOD
using StreamHandle = standin::Stream*;
using GraphHandle = std::vector<Kernel>*;

struct Launch {
  Launch(const char* name, dim3 grid, dim3 block, int = 0, cudaStream_t stream = nullptr)
      : name(name), grid(grid), block(block), stream(stream) {}

  // The programs' kernels take a number of cycles, or nothing.
  void operator()(long long cycles = 0) const {
    static std::map<std::string, std::string> symbols;
    const auto symbol = symbols.emplace(name, "_Z" + std::to_string(name.size()) + name + (cycles ? "x" : "v")).first;
    const Call call(RUNTIME(cudaLaunchKernel_v7000));
    Kernel record = kernel(symbol->second.c_str(), 0);
    record.end += cycles / 2;
    record.streamId = stream ? stream->id : 0;
    record.gridX = grid.x, record.gridY = grid.y, record.gridZ = grid.z;
    record.blockX = block.x, record.blockY = block.y, record.blockZ = block.z;
    stream && stream->capture ? stream->capture->push_back(record) : standin::run(record, call.correlation);
  }

  std::string name;
  dim3 grid, block;
  cudaStream_t stream;
};

// clang-format off
#define API inline cudaError_t
inline const char* cudaGetErrorString(cudaError_t) { return "no error"; }
API cudaGetLastError() { return cudaSuccess; }
API cudaSetDevice(int) { return cudaSuccess; }
API cudaGetDeviceCount(int* count) { return initialise(), cuDeviceGetCount(count), cudaSuccess; }
API cudaGetDeviceProperties(cudaDeviceProp* to, int gpu) { return initialise(), cuDeviceGetName(to->name, 256, gpu), cudaSuccess; }
API cudaDeviceGetPCIBusId(char* text, int length, int gpu) { return cuDeviceGetPCIBusId(text, length, gpu), cudaSuccess; }
API cudaDriverGetVersion(int* version) { return cuDriverGetVersion(version), cudaSuccess; }
API cudaRuntimeGetVersion(int* version) { return *version = CUDA_VERSION, cudaSuccess; }
API cudaStreamCreate(cudaStream_t* stream) { return *stream = new standin::Stream{++standin::streams, nullptr}, cudaSuccess; }
API cudaStreamBeginCapture(cudaStream_t stream, int) { return stream->capture = new std::vector<Kernel>, cudaSuccess; }
API cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) { return *graph = stream->capture, stream->capture = nullptr, cudaSuccess; }
API cudaGraphInstantiateWithFlags(cudaGraphExec_t* to, cudaGraph_t graph, int) { return *to = graph, cudaSuccess; }
API cudaEventCreate(cudaEvent_t*) { return cudaSuccess; }
API cudaEventRecord(cudaEvent_t& event, cudaStream_t) { return event = standin::busy_ns, cudaSuccess; }
API cudaEventElapsedTime(float* ms, cudaEvent_t from, cudaEvent_t to) { return *ms = (to - from) / 1e6, cudaSuccess; }
API cudaMallocHost(void** memory, size_t bytes) { return *memory = std::malloc(bytes), cudaSuccess; }
// clang-format on

API cudaMalloc(void** memory, size_t bytes) {
  standin::sizes[*memory = std::malloc(1)] = bytes;
  return standin::account(Call(RUNTIME(cudaMalloc_v3020)), *memory, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION);
}

API cudaFree(void* memory) {
  return standin::account(Call(RUNTIME(cudaFree_v3020)), memory, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE);
}

API cudaMemcpyAsync(void*, const void*, size_t bytes, CUpti_ActivityMemcpyKind kind, cudaStream_t) {
  const Call call(RUNTIME(cudaMemcpyAsync_v3020));
  auto record = work<Memcpy>(CUPTI_ACTIVITY_KIND_MEMCPY, call.correlation, 700);
  record.copyKind = kind;
  record.bytes = bytes;
  return emit(record), cudaSuccess;
}

API cudaMemsetAsync(void*, int, size_t bytes, cudaStream_t) {
  const Call call(RUNTIME(cudaMemsetAsync_v3020));
  auto record = work<Memset>(CUPTI_ACTIVITY_KIND_MEMSET, call.correlation, 700);
  record.bytes = bytes;
  return emit(record), cudaSuccess;
}

API cudaMemset(void* memory, int value, size_t bytes) { return cudaMemsetAsync(memory, value, bytes, nullptr); }

API cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t) {
  const Call call(RUNTIME(cudaGraphLaunch_v10000));
  for (Kernel node : *graph) node.graphId = 2, standin::run(node, call.correlation);
  return cudaSuccess;
}

API cudaDeviceSynchronize() {
  const Call call(RUNTIME(cudaDeviceSynchronize_v3020));
  while (gpu_time() && gpu_time() < standin::idle_at) usleep(1000);
  return cudaSuccess;
}
