// The arguments of RCCL's calls, as the SDK's callbacks give them. They follow the word that holds the payload's size.
#pragma once

#include "probes/nccl/api.hpp"

namespace hpcprof::rocm::rccl {

using nccl::Comm;

struct Exchange {
  const void *send, *receive;
  size_t count;
  int datatype;
  Comm comm;
};

struct Reduction {
  const void *send, *receive;
  size_t count;
  int datatype, operation;
  Comm comm;
};

struct Rooted {
  const void *send, *receive;
  size_t count;
  int datatype, peer;
  Comm comm;
};

struct RootedReduction {
  const void *send, *receive;
  size_t count;
  int datatype, operation, peer;
  Comm comm;
};

struct UnevenExchange {
  const void* send;
  const size_t *send_counts, *send_offsets;
  const void* receive;
  const size_t *receive_counts, *receive_offsets;
  int datatype;
  Comm comm;
};

struct Message {
  const void* buffer;
  size_t count;
  int datatype, peer;
  Comm comm;
};

struct Init {
  Comm* created;
  int size;
  nccl::UniqueId id;
  int rank;
};

struct InitAll {
  Comm* created;
  int size;
  const int* devices;
};

struct Split {
  Comm comm;
  int color, key;
  Comm* created;
};

struct Handle {
  Comm comm;
};

struct Nothing {};

// clang-format off
#define HPCPROF_ROCM_RCCL_CALLS(X) \
  X(ncclAllGather, Exchange) \
  X(ncclAllToAll, Exchange) \
  X(ncclAllToAllv, UnevenExchange) \
  X(ncclAllReduce, Reduction) \
  X(ncclReduceScatter, Reduction) \
  X(ncclBroadcast, Rooted) \
  X(ncclGather, Rooted) \
  X(ncclScatter, Rooted) \
  X(ncclReduce, RootedReduction) \
  X(ncclSend, Message) \
  X(ncclRecv, Message) \
  X(ncclGroupStart, Nothing) \
  X(ncclGroupEnd, Nothing) \
  X(ncclCommInitRank, Init) \
  X(ncclCommInitRankConfig, Init) \
  X(ncclCommInitAll, InitAll) \
  X(ncclCommSplit, Split) \
  X(ncclCommFinalize, Handle) \
  X(ncclCommDestroy, Handle) \
  X(ncclCommAbort, Handle)
// clang-format on

// The result is the payload's last word, after a union that grows with each release of RCCL.
constexpr size_t kResultFromEnd = 8;

}  // namespace hpcprof::rocm::rccl
