// What the probe uses of CUPTI and the CUDA driver. tests/apps/cuda_declarations.cpp checks it against their headers.
//
// Records grow at their ends from one release to the next. These are the beginnings that all of CUDA 12 and 13 share,
// so a buffer is walked with cuptiActivityGetNextRecord, never with sizeof.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hpcprof::cuda {

enum Result : uint32_t { kSuccess = 0, kNoMoreRecords = 12, kAnotherSubscriber = 39 };

enum Domain : uint32_t { kDriverDomain = 1, kRuntimeDomain = 2, kResourceDomain = 3, kStateDomain = 6 };
enum Site : uint32_t { kEnter = 0, kExit = 1 };
constexpr uint32_t kContextCreated = 1;  // in kResourceDomain
constexpr uint32_t kFatalError = 1;      // in kStateDomain

enum Kind : uint32_t {
  kCopy = 1,
  kFill = 2,
  kKernel = 10,  // the kind that leaves kernels concurrent
  kOverhead = 17,
  kPeerCopy = 22,
  kMigration = 25,
  kMemory = 49,
};

enum CopyKind : uint8_t { kHtoD = 1, kDtoH, kHtoA, kAtoH, kAtoA, kAtoD, kDtoA, kDtoD, kHtoH, kPtoP };
enum MigrationKind : uint32_t { kMigrationHtoD = 1, kMigrationDtoH = 2, kMigrationDtoD = 8 };
enum MemoryOperation : uint32_t { kAllocation = 1, kRelease = 2 };
enum MemoryKind : uint32_t { kPageable = 1, kPinned, kDeviceMemory, kArray, kManaged, kDeviceStatic, kManagedStatic };
enum OverheadKind : uint32_t {
  kCompiler = 1,
  kBufferFlush = 1 << 16,
  kInstrumentation = 2 << 16,
  kResources = 3 << 16,
  kModuleLoading = 4 << 16,
  kFunctionLoading = 5 << 16,
  kCommandBufferFull = 6 << 16,
  kBufferRequest = 7 << 16,
  kMigrationSetup = 8 << 16,
};

constexpr uint32_t kForcedFlush = 1;
constexpr uint32_t kSingleDeviceScope = 1;
constexpr uint32_t kThreadObject = 2;
constexpr uint32_t kDefaultThreadIds = 0, kSystemThreadIds = 1;
constexpr uint32_t kFirstVersionWithOverheadData = 22;

struct CallData {
  Site site;
  const char* function;
  const void* arguments;
  const uint32_t* result;  // at kExit
  const char* symbol;
  void* context;
  uint32_t context_id;
  uint64_t* user_data;
  uint32_t correlation;
};

struct ResourceData {
  void* context;
};

struct StateData {
  Result result;
  const char* message;
};

struct Record {
  Kind kind;
};

struct KernelRecord {
  Kind kind;
  uint32_t unused0[3];
  uint64_t start, end, completed;
  uint32_t device, context, stream;
  int32_t grid[3];  // in blocks
  int32_t block[3];
  uint32_t unused1[4];
  uint32_t correlation;
  int64_t grid_id;
  const char* name;
  uint32_t unused2[11];
  uint32_t graph;
};

// Of kCopy and of kFill, which has its value in place of the three kinds.
struct CopyRecord {
  Kind kind;
  CopyKind copy_kind;
  uint8_t source_kind, destination_kind;  // each a MemoryKind
  uint64_t bytes, start, end;
  uint32_t device, context, stream, correlation;
};

struct PeerCopyRecord {
  Kind kind;
  uint64_t bytes, start, end;
  uint32_t device, context, stream;
  uint32_t unused[4];
  uint32_t correlation;
};

struct MigrationRecord {
  Kind kind;
  MigrationKind migration_kind;
  uint64_t bytes, start, end, address;
  uint32_t source, destination;
};

struct alignas(8) MigrationConfig {
  uint32_t scope;
  MigrationKind kind;
  uint32_t device, enable;
};

struct MemoryRecord {
  Kind kind;
  MemoryOperation operation;
  MemoryKind memory_kind;
  uint32_t correlation;
  uint64_t address, bytes, time, program_counter;
  uint32_t process, device, context, stream;
  const char* name;
  uint32_t is_async;
};

struct OverheadRecord {
  Kind kind;
  OverheadKind overhead_kind;
  uint32_t object_kind, process, thread, unused0;
  uint64_t start, end;
  uint64_t unused1;  // from here, only since kFirstVersionWithOverheadData
  void* data;
};

using Subscriber = void*;
using Callback = void(void* user, Domain domain, uint32_t id, const void* data);
using BufferRequest = void(uint8_t** buffer, size_t* bytes, size_t* most_records);
using BufferReturn = void(void* context, uint32_t stream, uint8_t* buffer, size_t bytes, size_t valid_bytes);
using Clock = uint64_t();

#define HPCPROF_CUPTI_FUNCTIONS(X)                                          \
  X(cuptiGetVersion, uint32_t*)                                             \
  X(cuptiGetLastError, void)                                                \
  X(cuptiGetResultString, Result, const char**)                             \
  X(cuptiSubscribe, Subscriber*, Callback*, void*)                          \
  X(cuptiUnsubscribe, Subscriber)                                           \
  X(cuptiEnableCallback, uint32_t, Subscriber, Domain, uint32_t)            \
  X(cuptiGetCallbackName, Domain, uint32_t, const char**)                   \
  X(cuptiGetDeviceId, void*, uint32_t*)                                     \
  X(cuptiSetThreadIdType, uint32_t)                                         \
  X(cuptiActivityRegisterCallbacks, BufferRequest*, BufferReturn*)          \
  X(cuptiActivityRegisterTimestampCallback, Clock*)                         \
  X(cuptiActivityConfigureUnifiedMemoryCounter, MigrationConfig*, uint32_t) \
  X(cuptiActivityEnable, Kind)                                              \
  X(cuptiActivityDisable, Kind)                                             \
  X(cuptiActivityFlushAll, uint32_t)                                        \
  X(cuptiActivityGetNextRecord, uint8_t*, size_t, Record**)                 \
  X(cuptiActivityGetNumDroppedRecords, void*, uint32_t, size_t*)

#define HPCPROF_CUDA_DRIVER_FUNCTIONS(X) \
  X(cuDriverGetVersion, int*)            \
  X(cuDeviceGet, int*, int)              \
  X(cuDeviceGetName, char*, int, int)    \
  X(cuDeviceGetPCIBusId, char*, int, int)

}  // namespace hpcprof::cuda
