// The little of NCCL and RCCL that the probe uses. tests/apps/nccl_declarations.cpp compares it with their headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hpcprof::nccl {

using Comm = void*;
using Result = int;
constexpr Result kSuccess = 0;
constexpr Result kInvalidArgument = 4;
constexpr Result kInProgress = 7;  // a non-blocking communicator has accepted the call
constexpr int kNoColor = -1;

struct UniqueId {
  char bytes[128];
};

// In the order of their values, with their sizes. The libraries agree, but older RCCL spells the last two otherwise.
// clang-format off
#define HPCPROF_NCCL_DATATYPES(X) \
  X(ncclInt8, "int8", 1) \
  X(ncclUint8, "uint8", 1) \
  X(ncclInt32, "int32", 4) \
  X(ncclUint32, "uint32", 4) \
  X(ncclInt64, "int64", 8) \
  X(ncclUint64, "uint64", 8) \
  X(ncclFloat16, "float16", 2) \
  X(ncclFloat32, "float32", 4) \
  X(ncclFloat64, "float64", 8) \
  X(ncclBfloat16, "bfloat16", 2) \
  X(ncclFloat8e4m3, "float8e4m3", 1) \
  X(ncclFloat8e5m2, "float8e5m2", 1)

// The functions that are recorded: name, what the probe does about it, role, and the shape of its parameters.
#define HPCPROF_NCCL_FUNCTIONS(X) \
  X(ncclAllReduce, kCollective, kAllToAll, reduction) \
  X(ncclAllReduceWithBias, kCollective, kAllToAll, configured_reduction) \
  X(ncclReduceScatter, kCollective, kAllToAll, reduction) \
  X(ncclAllGather, kCollective, kAllToAll, exchange) \
  X(ncclAlltoAll, kCollective, kAllToAll, exchange) \
  X(ncclAllToAll, kCollective, kAllToAll, exchange) \
  X(ncclAlltoAllv, kCollective, kLoose, uneven_exchange) \
  X(ncclAllToAllv, kCollective, kLoose, uneven_exchange) \
  X(ncclBroadcast, kCollective, kFromRoot, rooted) \
  X(ncclBcast, kCollective, kFromRoot, one_buffer<void>) \
  X(ncclScatter, kCollective, kFromRoot, rooted) \
  X(ncclGather, kCollective, kToRoot, rooted) \
  X(ncclReduce, kCollective, kToRoot, rooted_reduction) \
  X(ncclAllReduceConfig, kCollective, kAllToAll, configured_reduction) \
  X(ncclReduceScatterConfig, kCollective, kAllToAll, configured_reduction) \
  X(ncclAllGatherConfig, kCollective, kAllToAll, configured_exchange) \
  X(ncclAlltoAllConfig, kCollective, kAllToAll, configured_exchange) \
  X(ncclBroadcastConfig, kCollective, kFromRoot, configured_rooted) \
  X(ncclScatterConfig, kCollective, kFromRoot, configured_rooted) \
  X(ncclGatherConfig, kCollective, kToRoot, configured_rooted) \
  X(ncclReduceConfig, kCollective, kToRoot, configured_rooted_reduction) \
  X(ncclSend, kMessage, kSend, one_buffer<const void>) \
  X(ncclRecv, kMessage, kReceive, one_buffer<void>) \
  X(ncclPutSignal, kOther, kNone, put) \
  X(ncclSignal, kOther, kNone, signal) \
  X(ncclWaitSignal, kOther, kNone, wait_signal) \
  X(ncclGroupStart, kGroupStart, kNone, nothing) \
  X(ncclGroupEnd, kGroupEnd, kNone, nothing) \
  X(ncclGroupSimulateEnd, kGroupEnd, kNone, simulation) \
  X(ncclCommInitRank, kInit, kNone, init) \
  X(ncclCommInitRankConfig, kInit, kNone, configured_init) \
  X(ncclCommInitRankScalable, kInit, kNone, scalable_init) \
  X(ncclCommInitAll, kInitAll, kNone, init_all) \
  X(ncclCommSplit, kSplit, kNone, split) \
  X(ncclCommShrink, kShrink, kNone, shrink) \
  X(ncclCommGrow, kGrow, kNone, grow) \
  X(ncclCommFinalize, kWindDown, kNone, handle) \
  X(ncclCommRevoke, kWindDown, kNone, flagged_handle) \
  X(ncclCommDestroy, kDestroy, kNone, handle) \
  X(ncclCommAbort, kDestroy, kNone, handle)

// The functions that the probe calls.
#define HPCPROF_NCCL_CALLED(X) \
  X(ncclGetVersion, (int*)) \
  X(ncclCommGetAsyncError, (Comm, Result*)) \
  X(ncclCommCount, (Comm, int*)) \
  X(ncclCommUserRank, (Comm, int*)) \
  X(ncclCommCuDevice, (Comm, int*))
// clang-format on

}  // namespace hpcprof::nccl
