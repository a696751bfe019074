// Compiles only if the probe's declarations of CUPTI and the driver agree with NVIDIA's headers.
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_events.h>
#include <cupti_version.h>

#include <type_traits>

#include "newest_records.inc"
#include "probes/cuda/api.hpp"

using namespace hpcprof::cuda;

#define VALUE(ours, theirs) static_assert(static_cast<uint32_t>(ours) == static_cast<uint32_t>(CUPTI_##theirs))
#define FIELD(Ours, ours, Theirs, theirs)                           \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(static_cast<Ours*>(nullptr)->ours) == sizeof(static_cast<Theirs*>(nullptr)->theirs))

VALUE(kSuccess, SUCCESS);
VALUE(kNoMoreRecords, ERROR_MAX_LIMIT_REACHED);
VALUE(kAnotherSubscriber, ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
static_assert(+kSuccess == +CUDA_SUCCESS && +kSuccess == +cudaSuccess);
VALUE(kDriverDomain, CB_DOMAIN_DRIVER_API);
VALUE(kRuntimeDomain, CB_DOMAIN_RUNTIME_API);
VALUE(kResourceDomain, CB_DOMAIN_RESOURCE);
VALUE(kEnter, API_ENTER);
VALUE(kExit, API_EXIT);
VALUE(kContextCreated, CBID_RESOURCE_CONTEXT_CREATED);
VALUE(kCopy, ACTIVITY_KIND_MEMCPY);
VALUE(kFill, ACTIVITY_KIND_MEMSET);
VALUE(kKernel, ACTIVITY_KIND_CONCURRENT_KERNEL);
VALUE(kOverhead, ACTIVITY_KIND_OVERHEAD);
VALUE(kPeerCopy, ACTIVITY_KIND_MEMCPY2);
VALUE(kMigration, ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
VALUE(kMemory, ACTIVITY_KIND_MEMORY2);
VALUE(kHtoD, ACTIVITY_MEMCPY_KIND_HTOD);
VALUE(kDtoH, ACTIVITY_MEMCPY_KIND_DTOH);
VALUE(kHtoA, ACTIVITY_MEMCPY_KIND_HTOA);
VALUE(kAtoH, ACTIVITY_MEMCPY_KIND_ATOH);
VALUE(kAtoA, ACTIVITY_MEMCPY_KIND_ATOA);
VALUE(kAtoD, ACTIVITY_MEMCPY_KIND_ATOD);
VALUE(kDtoA, ACTIVITY_MEMCPY_KIND_DTOA);
VALUE(kDtoD, ACTIVITY_MEMCPY_KIND_DTOD);
VALUE(kHtoH, ACTIVITY_MEMCPY_KIND_HTOH);
VALUE(kPtoP, ACTIVITY_MEMCPY_KIND_PTOP);
VALUE(kMigrationHtoD, ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD);
VALUE(kMigrationDtoH, ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH);
VALUE(kMigrationDtoD, ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD);
VALUE(kAllocation, ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION);
VALUE(kRelease, ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE);
VALUE(kPageable, ACTIVITY_MEMORY_KIND_PAGEABLE);
VALUE(kPinned, ACTIVITY_MEMORY_KIND_PINNED);
VALUE(kDeviceMemory, ACTIVITY_MEMORY_KIND_DEVICE);
VALUE(kArray, ACTIVITY_MEMORY_KIND_ARRAY);
VALUE(kManaged, ACTIVITY_MEMORY_KIND_MANAGED);
VALUE(kDeviceStatic, ACTIVITY_MEMORY_KIND_DEVICE_STATIC);
VALUE(kManagedStatic, ACTIVITY_MEMORY_KIND_MANAGED_STATIC);
VALUE(kCompiler, ACTIVITY_OVERHEAD_DRIVER_COMPILER);
VALUE(kBufferFlush, ACTIVITY_OVERHEAD_CUPTI_BUFFER_FLUSH);
VALUE(kInstrumentation, ACTIVITY_OVERHEAD_CUPTI_INSTRUMENTATION);
VALUE(kResources, ACTIVITY_OVERHEAD_CUPTI_RESOURCE);
VALUE(kForcedFlush, ACTIVITY_FLAG_FLUSH_FORCED);
VALUE(kSingleDeviceScope, ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_SINGLE_DEVICE);
VALUE(kThreadObject, ACTIVITY_OBJECT_THREAD);
VALUE(kDefaultThreadIds, ACTIVITY_THREAD_ID_TYPE_DEFAULT);
VALUE(kSystemThreadIds, ACTIVITY_THREAD_ID_TYPE_SYSTEM);

#if CUPTI_API_VERSION >= 22
VALUE(kStateDomain, CB_DOMAIN_STATE);
VALUE(kFatalError, CBID_STATE_FATAL_ERROR);
VALUE(kModuleLoading, ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING);
VALUE(kFunctionLoading, ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING);
VALUE(kCommandBufferFull, ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL);
FIELD(StateData, result, CUpti_StateData, notification.result);
FIELD(StateData, message, CUpti_StateData, notification.message);
FIELD(OverheadRecord, data, Overhead, overheadData);
#endif
static_assert((CUPTI_API_VERSION >= kFirstVersionWithOverheadData) == (sizeof(Overhead) >= sizeof(OverheadRecord)));
#if CUPTI_API_VERSION >= 26
VALUE(kBufferRequest, ACTIVITY_OVERHEAD_ACTIVITY_BUFFER_REQUEST);
VALUE(kMigrationSetup, ACTIVITY_OVERHEAD_UVM_ACTIVITY_INIT);
#endif

FIELD(CallData, site, CUpti_CallbackData, callbackSite);
FIELD(CallData, result, CUpti_CallbackData, functionReturnValue);
FIELD(CallData, correlation, CUpti_CallbackData, correlationId);
FIELD(ResourceData, context, CUpti_ResourceData, context);
FIELD(Record, kind, CUpti_Activity, kind);

#define WORK(Ours, Theirs)               \
  FIELD(Ours, start, Theirs, start);     \
  FIELD(Ours, end, Theirs, end);         \
  FIELD(Ours, device, Theirs, deviceId); \
  FIELD(Ours, stream, Theirs, streamId); \
  FIELD(Ours, correlation, Theirs, correlationId)

WORK(KernelRecord, Kernel);
FIELD(KernelRecord, grid[0], Kernel, gridX);
FIELD(KernelRecord, grid[1], Kernel, gridY);
FIELD(KernelRecord, grid[2], Kernel, gridZ);
FIELD(KernelRecord, block[0], Kernel, blockX);
FIELD(KernelRecord, block[1], Kernel, blockY);
FIELD(KernelRecord, block[2], Kernel, blockZ);
FIELD(KernelRecord, name, Kernel, name);
FIELD(KernelRecord, graph, Kernel, graphId);

WORK(CopyRecord, Memcpy);
FIELD(CopyRecord, copy_kind, Memcpy, copyKind);
FIELD(CopyRecord, source_kind, Memcpy, srcKind);
FIELD(CopyRecord, destination_kind, Memcpy, dstKind);
FIELD(CopyRecord, bytes, Memcpy, bytes);
WORK(CopyRecord, Memset);
FIELD(CopyRecord, bytes, Memset, bytes);
WORK(PeerCopyRecord, MemcpyPtoP);
FIELD(PeerCopyRecord, bytes, MemcpyPtoP, bytes);

FIELD(MigrationRecord, migration_kind, UnifiedMemoryCounter, counterKind);
FIELD(MigrationRecord, bytes, UnifiedMemoryCounter, value);
FIELD(MigrationRecord, start, UnifiedMemoryCounter, start);
FIELD(MigrationRecord, end, UnifiedMemoryCounter, end);
FIELD(MigrationRecord, source, UnifiedMemoryCounter, srcId);
FIELD(MigrationRecord, destination, UnifiedMemoryCounter, dstId);

static_assert(sizeof(MigrationConfig) == sizeof(CUpti_ActivityUnifiedMemoryCounterConfig));
static_assert(alignof(MigrationConfig) == alignof(CUpti_ActivityUnifiedMemoryCounterConfig));
FIELD(MigrationConfig, scope, CUpti_ActivityUnifiedMemoryCounterConfig, scope);
FIELD(MigrationConfig, kind, CUpti_ActivityUnifiedMemoryCounterConfig, kind);
FIELD(MigrationConfig, device, CUpti_ActivityUnifiedMemoryCounterConfig, deviceId);
FIELD(MigrationConfig, enable, CUpti_ActivityUnifiedMemoryCounterConfig, enable);

FIELD(MemoryRecord, operation, Memory, memoryOperationType);
FIELD(MemoryRecord, memory_kind, Memory, memoryKind);
FIELD(MemoryRecord, correlation, Memory, correlationId);
FIELD(MemoryRecord, address, Memory, address);
FIELD(MemoryRecord, bytes, Memory, bytes);
FIELD(MemoryRecord, time, Memory, timestamp);
FIELD(MemoryRecord, device, Memory, deviceId);
FIELD(MemoryRecord, is_async, Memory, isAsync);

FIELD(OverheadRecord, overhead_kind, Overhead, overheadKind);
FIELD(OverheadRecord, object_kind, Overhead, objectKind);
FIELD(OverheadRecord, thread, Overhead, objectId.pt.threadId);
FIELD(OverheadRecord, start, Overhead, start);
FIELD(OverheadRecord, end, Overhead, end);

// A type as the calling convention sees it: a size, or a pointer to such a type. A structure or a handle is opaque.
template <class T, class = void>
struct Shape {
  using Type = void;
};
template <class T>
using ShapeOf = typename Shape<std::remove_cv_t<T>>::Type;
template <class T>
struct Shape<T, std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>>> {
  using Type = std::integral_constant<size_t, sizeof(T)>;
};
template <class T>
struct Shape<T*> {
  using Type = ShapeOf<T>*;
};
template <class Returned, class... Parameters>
struct Shape<Returned(Parameters...)> {
  using Type = ShapeOf<Returned>(ShapeOf<Parameters>...);
};

#define X(name, ...) static_assert(std::is_same_v<ShapeOf<decltype(name)>, ShapeOf<Result(__VA_ARGS__)>>, #name);
HPCPROF_CUPTI_FUNCTIONS(X)
HPCPROF_CUDA_DRIVER_FUNCTIONS(X)
