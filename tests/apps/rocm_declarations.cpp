// Compiles only if the probe's declarations of rocprofiler-sdk agree with AMD's headers, of any release from 0.5 on.
#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/rocprofiler.h>

#include <type_traits>

#include "probes/rocm/api.hpp"
#include "probes/rocm/rccl_api.hpp"

using namespace hpcprof::rocm;

#define SAME(Ours, mine, Theirs, field)                            \
  static_assert(offsetof(Ours, mine) == offsetof(Theirs, field) && \
                sizeof(static_cast<Ours*>(nullptr)->mine) == sizeof(static_cast<Theirs*>(nullptr)->field))
#define VALUE(mine, theirs) static_assert(static_cast<int>(mine) == ROCPROFILER_##theirs)

static_assert(ROCPROFILER_VERSION / 10000 == ROCPROFILER_VERSION_MAJOR);
static_assert(ROCPROFILER_VERSION / 100 % 100 == ROCPROFILER_VERSION_MINOR);
using Layout = std::conditional_t<ROCPROFILER_VERSION_MAJOR == 0, Layout0, Layout1>;

VALUE(kSuccess, STATUS_SUCCESS);
VALUE(kHsaCoreApi, CALLBACK_TRACING_HSA_CORE_API);
VALUE(kHsaAmdApi, CALLBACK_TRACING_HSA_AMD_EXT_API);
VALUE(kHsaImageApi, CALLBACK_TRACING_HSA_IMAGE_EXT_API);
VALUE(kHsaFinalizeApi, CALLBACK_TRACING_HSA_FINALIZE_EXT_API);
VALUE(kHipRuntimeApi, CALLBACK_TRACING_HIP_RUNTIME_API);
VALUE(kHipCompilerApi, CALLBACK_TRACING_HIP_COMPILER_API);
VALUE(kMarkerApi, CALLBACK_TRACING_MARKER_CORE_API);
VALUE(kMarkerControlApi, CALLBACK_TRACING_MARKER_CONTROL_API);
VALUE(kMarkerNameApi, CALLBACK_TRACING_MARKER_NAME_API);
VALUE(kCodeObject, CALLBACK_TRACING_CODE_OBJECT);
VALUE(kRcclApi, CALLBACK_TRACING_RCCL_API);
VALUE(kCopyRecord, BUFFER_TRACING_MEMORY_COPY);
VALUE(kDispatchRecord, BUFFER_TRACING_KERNEL_DISPATCH);
VALUE(kCopyRequest, EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY);
VALUE(kDispatchRequest, EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH);
VALUE(kEnter, CALLBACK_PHASE_ENTER);
VALUE(kEnter, CALLBACK_PHASE_LOAD);
VALUE(kExit, CALLBACK_PHASE_EXIT);
VALUE(kHostToHost, MEMORY_COPY_HOST_TO_HOST);
VALUE(kHostToDevice, MEMORY_COPY_HOST_TO_DEVICE);
VALUE(kDeviceToHost, MEMORY_COPY_DEVICE_TO_HOST);
VALUE(kDeviceToDevice, MEMORY_COPY_DEVICE_TO_DEVICE);
VALUE(kKernelSymbolOperation, CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER);
VALUE(kTracingCategory, BUFFER_CATEGORY_TRACING);
VALUE(kLossless, BUFFER_POLICY_LOSSLESS);
VALUE(kAgentVersion, AGENT_INFO_VERSION_0);
VALUE(kGpuAgent, AGENT_TYPE_GPU);

static_assert(sizeof(Layout::Record) == sizeof(rocprofiler_callback_tracing_record_t));
SAME(Layout::Record, context, rocprofiler_callback_tracing_record_t, context_id);
SAME(Layout::Record, thread, rocprofiler_callback_tracing_record_t, thread_id);
SAME(Layout::Record, correlation, rocprofiler_callback_tracing_record_t, correlation_id);
SAME(Layout::Record, kind, rocprofiler_callback_tracing_record_t, kind);
SAME(Layout::Record, operation, rocprofiler_callback_tracing_record_t, operation);
SAME(Layout::Record, phase, rocprofiler_callback_tracing_record_t, phase);
SAME(Layout::Record, payload, rocprofiler_callback_tracing_record_t, payload);
SAME(Layout::Client, name, rocprofiler_client_id_t, name);

static_assert(sizeof(Tool) == sizeof(rocprofiler_tool_configure_result_t));
SAME(Tool, size, rocprofiler_tool_configure_result_t, size);
SAME(Tool, initialize, rocprofiler_tool_configure_result_t, initialize);
SAME(Tool, finalize, rocprofiler_tool_configure_result_t, finalize);
SAME(Tool, data, rocprofiler_tool_configure_result_t, tool_data);
SAME(BufferHeader, category, rocprofiler_record_header_t, category);
SAME(BufferHeader, kind, rocprofiler_record_header_t, kind);
SAME(BufferHeader, payload, rocprofiler_record_header_t, payload);
SAME(Dimensions, x, rocprofiler_dim3_t, x);
SAME(Dimensions, y, rocprofiler_dim3_t, y);
SAME(Dimensions, z, rocprofiler_dim3_t, z);

#define WORK(Ours, Theirs)                                                \
  static_assert(sizeof(Ours) <= sizeof(Theirs));                          \
  SAME(Ours, work.size, Theirs, size);                                    \
  SAME(Ours, work.kind, Theirs, kind);                                    \
  SAME(Ours, work.operation, Theirs, operation);                          \
  SAME(Ours, work.correlation.internal, Theirs, correlation_id.internal); \
  SAME(Ours, work.correlation.external, Theirs, correlation_id.external); \
  SAME(Ours, work.thread, Theirs, thread_id);                             \
  SAME(Ours, work.start, Theirs, start_timestamp);                        \
  SAME(Ours, work.end, Theirs, end_timestamp)

using Dispatch = rocprofiler_buffer_tracing_kernel_dispatch_record_t;
WORK(DispatchRecord, Dispatch);
SAME(DispatchRecord, info_size, Dispatch, dispatch_info.size);
SAME(DispatchRecord, agent, Dispatch, dispatch_info.agent_id);
SAME(DispatchRecord, queue, Dispatch, dispatch_info.queue_id);
SAME(DispatchRecord, kernel, Dispatch, dispatch_info.kernel_id);
SAME(DispatchRecord, dispatch, Dispatch, dispatch_info.dispatch_id);
SAME(DispatchRecord, private_bytes, Dispatch, dispatch_info.private_segment_size);
SAME(DispatchRecord, group_bytes, Dispatch, dispatch_info.group_segment_size);
SAME(DispatchRecord, block, Dispatch, dispatch_info.workgroup_size);
SAME(DispatchRecord, grid, Dispatch, dispatch_info.grid_size);

using Copy = rocprofiler_buffer_tracing_memory_copy_record_t;
WORK(CopyRecord, Copy);
SAME(CopyRecord, destination_agent, Copy, dst_agent_id);
SAME(CopyRecord, source_agent, Copy, src_agent_id);
SAME(CopyRecord, bytes, Copy, bytes);

using Symbol = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;
SAME(KernelSymbolData, kernel, Symbol, kernel_id);
SAME(KernelSymbolData, code_object, Symbol, code_object_id);
SAME(KernelSymbolData, name, Symbol, kernel_name);

using Marker = rocprofiler_callback_tracing_marker_api_data_t;
SAME(MarkerData, message, Marker, args.roctxMarkA.message);
SAME(MarkerData, message, Marker, args.roctxRangePushA.message);
SAME(MarkerData, message, Marker, args.roctxRangeStartA.message);
SAME(MarkerData, id, Marker, args.roctxRangeStop.id);
SAME(MarkerData, id, Marker, args.roctxProfilerPause.tid);
SAME(MarkerData, message, Marker, args.roctxNameOsThread.name);
SAME(MarkerData, second_argument, Marker, args.roctxNameHipStream.stream);
SAME(MarkerData, started_id, Marker, retval.roctx_range_id_t_retval);
SAME(GraphLaunchData, graph, rocprofiler_callback_tracing_hip_api_data_t, args.hipGraphLaunch.graphExec);
SAME(GraphLaunchData, graph, rocprofiler_callback_tracing_hip_api_data_t, args.hipGraphLaunch_spt.graphExec);

static_assert(sizeof(Agent) <= sizeof(rocprofiler_agent_v0_t));
SAME(Agent, id, rocprofiler_agent_v0_t, id);
SAME(Agent, type, rocprofiler_agent_v0_t, type);
SAME(Agent, location, rocprofiler_agent_v0_t, location_id);
SAME(Agent, domain, rocprofiler_agent_v0_t, domain);
SAME(Agent, name, rocprofiler_agent_v0_t, name);
SAME(Agent, vendor_name, rocprofiler_agent_v0_t, vendor_name);
SAME(Agent, product_name, rocprofiler_agent_v0_t, product_name);
SAME(Agent, model_name, rocprofiler_agent_v0_t, model_name);
SAME(Agent, node, rocprofiler_agent_v0_t, node_id);
SAME(Agent, logical_node, rocprofiler_agent_v0_t, logical_node_id);
SAME(Agent, index_in_type, rocprofiler_agent_v0_t, logical_node_type_id);

#if ROCPROFILER_VERSION >= 600
VALUE(kMemoryAllocation, CALLBACK_TRACING_MEMORY_ALLOCATION);
VALUE(kRocdecodeApi, CALLBACK_TRACING_ROCDECODE_API);
VALUE(kAllocate, MEMORY_ALLOCATION_ALLOCATE);
VALUE(kAllocateVirtual, MEMORY_ALLOCATION_VMEM_ALLOCATE);
VALUE(kFree, MEMORY_ALLOCATION_FREE);
VALUE(kFreeVirtual, MEMORY_ALLOCATION_VMEM_FREE);
using Allocation = rocprofiler_callback_tracing_memory_allocation_data_t;
SAME(AllocationData, start, Allocation, start_timestamp);
SAME(AllocationData, end, Allocation, end_timestamp);
SAME(AllocationData, agent, Allocation, agent_id);
SAME(AllocationData, address, Allocation, address);
SAME(AllocationData, bytes, Allocation, allocation_size);
#endif

using Rccl = rocprofiler_callback_tracing_rccl_api_data_t;
static_assert(offsetof(Rccl, size) == 0 && offsetof(Rccl, args) == sizeof(uint64_t));
static_assert(offsetof(Rccl, retval.ncclResult_t_retval) == sizeof(Rccl) - rccl::kResultFromEnd);

// Each call is checked through the shape that the probe's own table gives it.
#define X(name, Given) using Given_##name = rccl::Given;
HPCPROF_ROCM_RCCL_CALLS(X)
#undef X
#define ARGUMENT(call, mine, field) SAME(Given_##call, mine, rocprofiler_rccl_api_args_t, call.field)
#define DATA(call, counted)           \
  ARGUMENT(call, count, counted);     \
  ARGUMENT(call, datatype, datatype); \
  ARGUMENT(call, comm, comm)
#define INIT(call, handle)         \
  ARGUMENT(call, created, handle); \
  ARGUMENT(call, size, nranks);    \
  ARGUMENT(call, id, commId);      \
  ARGUMENT(call, rank, myrank)

DATA(ncclAllGather, sendcount);
DATA(ncclAllToAll, count);
DATA(ncclAllReduce, count);
DATA(ncclReduceScatter, recvcount);
DATA(ncclBroadcast, count);
DATA(ncclGather, sendcount);
DATA(ncclScatter, recvcount);
DATA(ncclReduce, count);
DATA(ncclSend, count);
DATA(ncclRecv, count);
ARGUMENT(ncclBroadcast, peer, root);
ARGUMENT(ncclGather, peer, root);
ARGUMENT(ncclScatter, peer, root);
ARGUMENT(ncclReduce, peer, root);
ARGUMENT(ncclSend, peer, peer);
ARGUMENT(ncclRecv, peer, peer);
ARGUMENT(ncclAllToAllv, send_counts, sendcounts);
ARGUMENT(ncclAllToAllv, datatype, datatype);
ARGUMENT(ncclAllToAllv, comm, comm);
INIT(ncclCommInitRank, newcomm);
INIT(ncclCommInitRankConfig, comm);
ARGUMENT(ncclCommInitAll, created, comms);
ARGUMENT(ncclCommInitAll, size, ndev);
ARGUMENT(ncclCommInitAll, devices, devlist);
ARGUMENT(ncclCommSplit, comm, comm);
ARGUMENT(ncclCommSplit, color, color);
ARGUMENT(ncclCommSplit, created, newcomm);
ARGUMENT(ncclCommFinalize, comm, comm);
ARGUMENT(ncclCommDestroy, comm, comm);
ARGUMENT(ncclCommAbort, comm, comm);

// The SDK wraps its numbers in structures and enums, so functions are compared by the sizes of their parameters.
template <class Result, class... Mine, class TheirResult, class... Theirs>
constexpr bool passes_the_same(Result (*)(Mine...), TheirResult (*)(Theirs...)) {
  return ((sizeof(Mine) == sizeof(Theirs)) && ...);
}

#define X(name, ...) static_assert(passes_the_same(static_cast<Status (*)(__VA_ARGS__)>(nullptr), rocprofiler_##name));
HPCPROF_ROCM_FUNCTIONS(X)
#define CALLBACK(Mine, Theirs) static_assert(passes_the_same(static_cast<Mine*>(nullptr), Theirs{}))
using OnCallback = void(Layout::Record, uint64_t*, void*);
CALLBACK(OnCallback, rocprofiler_callback_tracing_cb_t);
CALLBACK(BufferCallback, rocprofiler_buffer_tracing_cb_t);
CALLBACK(RequestCallback, rocprofiler_external_correlation_id_request_cb_t);
CALLBACK(OperationVisitor, rocprofiler_callback_tracing_kind_operation_cb_t);
CALLBACK(AgentsVisitor, rocprofiler_query_available_agents_cb_t);
