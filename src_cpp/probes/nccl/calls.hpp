// Turns calls of NCCL or RCCL into rows of rccl_api, whichever route reports them: hooks, callbacks or NVTX.
#pragma once

#include <string_view>

#include "probes/nccl/api.hpp"

namespace hpcprof::nccl {

#define X(name, ...) name,
enum class Function : uint8_t { HPCPROF_NCCL_FUNCTIONS(X) kUnknown };
#undef X

// kUnknown for a function that is not recorded, such as "ncclCommCount".
Function function_named(std::string_view name);

// Those up to kOther put work on a communicator.
enum class Kind : uint8_t {
  kCollective,
  kMessage,
  kOther,
  kGroupStart,
  kGroupEnd,
  kInit,
  kInitAll,
  kSplit,
  kShrink,
  kGrow,
  kWindDown,
  kDestroy,
};

// Not for kUnknown.
Kind kind_of(Function function);
bool names_a_rank(Function function);  // a root or a peer

// Fill in those that the function has. What they point to must last until end_call().
struct Arguments {
  Comm comm = nullptr;                  // for a split, shrink or grow, the parent
  size_t count = 0;                     // `count`, `sendcount` or `recvcount`
  int datatype = -1;                    // ncclDataType_t
  int peer = -1;                        // or the root
  const size_t* send_counts = nullptr;  // ncclAllToAllv

  Comm* created = nullptr;       // where the library puts the new handle; for ncclCommInitAll, `size` of them
  const UniqueId* id = nullptr;  // read only in begin_call(), as an exception; the first, where there are several
  int size = 0;                  // `nranks` or `ndev`
  int rank = -1;
  int color = 0;
  int excluded_count = 0;
  const int* excluded = nullptr;  // ncclCommShrink
  const int* devices = nullptr;   // ncclCommInitAll

  const void* site = nullptr;     // the call's return address, if known
  const void* library = nullptr;  // an address in the library, if known

  // NVTX shows no handles and no types: `comm` is then the library's own id for it, and `count` is in bytes.
  bool from_nvtx = false;
};

// On the calling thread, before and after the library does the work, and always in pairs. Only the outermost pair of a
// thread is recorded. That leaves out a second route's report of the same call, and what the library calls in serving
// it. Report calls even where rccl_api is not wanted: kernels are tied to them through `current_collective`.
// A pair for Function::kUnknown does nothing.
void begin_call(Function function, const Arguments& arguments);
void end_call(Function function, Result result);

// Whether this thread is between the two.
bool in_call();

struct Member;

// For a route that learns only during a call which communicator it is about.
void describe_call(const Member& member);

}  // namespace hpcprof::nccl
