// The part of rocprofiler-sdk 0.5 to 1.x that the probe uses. tests/apps/rocm_declarations.cpp checks it against AMD's
// headers. A structure may stop short of the SDK's. Operations go by name, since the SDK can list them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hpcprof::rocm {

using Status = int;
constexpr Status kSuccess = 0;

// These numbers are the same in every release. That is not so for buffer kinds after 11, which the probe does without.
enum CallbackKind : int {
  kHsaCoreApi = 1,
  kHsaAmdApi = 2,
  kHsaImageApi = 3,
  kHsaFinalizeApi = 4,
  kHipRuntimeApi = 5,
  kHipCompilerApi = 6,
  kMarkerApi = 7,
  kMarkerControlApi = 8,
  kMarkerNameApi = 9,
  kCodeObject = 10,
  kRcclApi = 14,
  // from 0.6
  kMemoryAllocation = 16,
  kRocdecodeApi = 18,
  kCallbackKinds
};
enum BufferKind : int { kCopyRecord = 10, kDispatchRecord = 11 };
enum RequestKind : int { kCopyRequest = 10, kDispatchRequest = 11 };
enum Phase : int { kEnter = 1, kExit = 2 };
enum AllocationOperation : int { kAllocate = 1, kAllocateVirtual = 2, kFree = 3, kFreeVirtual = 4 };
enum CopyOperation : int { kHostToHost = 1, kHostToDevice = 2, kDeviceToHost = 3, kDeviceToDevice = 4 };
constexpr int kKernelSymbolOperation = 2;
constexpr uint32_t kTracingCategory = 1;
constexpr int kLossless = 2;
constexpr int kAgentVersion = 1;
constexpr int kGpuAgent = 2;

struct ShortCorrelation {
  uint64_t internal, external;
};
struct LongCorrelation {
  uint64_t internal, external, ancestor;
};

// It is passed by value, so each layout needs callbacks of its own.
template <class Correlation>
struct CallbackRecord {
  uint64_t context, thread;
  Correlation correlation;
  int kind, operation, phase;
  const void* payload;
};

struct Layout0 {
  using Record = CallbackRecord<ShortCorrelation>;
  struct Client {
    const char* name;
  };
};

struct Layout1 {
  using Record = CallbackRecord<LongCorrelation>;
  struct Client {
    size_t size;
    const char* name;
  };
};

struct Tool {
  size_t size;
  int (*initialize)(void* end_early, void* data);
  void (*finalize)(void* data);
  void* data;
};

struct BufferHeader {
  uint32_t category, kind;
  const void* payload;
};

struct Dimensions {
  uint32_t x, y, z;
};

struct WorkRecord {
  uint64_t size;
  int kind, operation;
  ShortCorrelation correlation;
  uint64_t thread, start, end;
};

struct DispatchRecord {
  WorkRecord work;
  uint64_t info_size, agent, queue, kernel, dispatch;
  uint32_t private_bytes, group_bytes;
  Dimensions block, grid;
};

struct CopyRecord {
  WorkRecord work;
  uint64_t destination_agent, source_agent, bytes;
};

struct AllocationData {
  uint64_t size, start, end, agent, address, bytes;
};

struct KernelSymbolData {
  uint64_t size, kernel, code_object;
  const char* name;
};

struct MarkerData {
  uint64_t size;
  union {
    const char* message;
    uint64_t id;
  };
  uint64_t second_argument;
  uint64_t started_id;
};

struct GraphLaunchData {
  uint64_t size, graph;
};

struct Agent {
  uint64_t size, id;
  int type;
  char unused1[88];
  uint32_t location, domain;
  char unused2[132];
  const char *name, *vendor_name, *product_name, *model_name;
  uint32_t node;
  int32_t logical_node, index_in_type;
};

using BufferCallback = void(uint64_t context, uint64_t buffer, const BufferHeader* const* headers, size_t count,
                            void* data, uint64_t dropped);
using RequestCallback = int(uint64_t thread, uint64_t context, int kind, int operation, uint64_t internal,
                            uint64_t* external, void* data);
using OperationVisitor = int(int kind, int operation, void* data);
using AgentsVisitor = Status(int version, const Agent* const* agents, size_t count, void* data);

// Each is rocprofiler_<name>, and returns a Status.
#define HPCPROF_ROCM_FUNCTIONS(X)                                                                                   \
  X(create_context, uint64_t* context)                                                                              \
  X(start_context, uint64_t context)                                                                                \
  X(create_buffer, uint64_t context, size_t bytes, size_t watermark, int policy, BufferCallback*, void*, uint64_t*) \
  X(flush_buffer, uint64_t buffer)                                                                                  \
  X(configure_buffer_tracing_service, uint64_t context, int kind, const int* operations, size_t, uint64_t buffer)   \
  X(configure_callback_tracing_service, uint64_t context, int kind, const int* operations, size_t, void*, void*)    \
  X(configure_external_correlation_id_request_service, uint64_t, const int* kinds, size_t, RequestCallback*, void*) \
  X(iterate_callback_tracing_kind_operations, int kind, OperationVisitor*, void*)                                   \
  X(query_callback_tracing_kind_operation_name, int kind, int operation, const char** name, uint64_t* length)       \
  X(query_available_agents, int version, AgentsVisitor*, size_t agent_size, void*)

}  // namespace hpcprof::rocm
