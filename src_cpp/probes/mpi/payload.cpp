// A call's bytes. MPI ignores some arguments on some ranks, and those may hold anything: none of them is read.
#include "probes/mpi/invocation.hpp"

namespace hpcprof::mpi {
namespace {

struct Side {
  Arg buffer, count, counts, type, types;
};
constexpr Side kSent{Arg::kBuffer, Arg::kCount, Arg::kCounts, Arg::kType, Arg::kTypes};
constexpr Side kReceived{Arg::kReceiveBuffer, Arg::kReceiveCount, Arg::kReceiveCounts, Arg::kReceiveType,
                         Arg::kReceiveTypes};

// What one side of the call has for the ranks from `first` up to `last`.
int64_t blocks(const Invocation& call, const Side& side, int first, int last) {
  if (call.has(side.count)) return library.bytes(call.count(side.count) * (last - first), call.handle(side.type));
  int64_t elements = 0, bytes = 0;
  for (int rank = first; rank < last; ++rank) {
    const int64_t count =
        call.function.large ? call.pointer<int64_t>(side.counts)[rank] : call.pointer<int>(side.counts)[rank];
    elements += count;
    if (call.has(side.types) && count)
      bytes += library.bytes(count, library.handle_at(call.pointer<void>(side.types), rank));
  }
  return call.has(side.types) ? bytes : library.bytes(elements, call.handle(side.type));
}

bool in_place(const Invocation& call, const Side& side) { return call.word(side.buffer) == library.in_place; }

}  // namespace

int64_t payload_bytes(const Invocation& call, const Communicator& communicator) {
  const Payload payload = call.function.payload;
  // On an intercommunicator, the root's group gives no block of its own.
  const bool roots_side = call.has(Arg::kRoot) && call.integer(Arg::kRoot) < 0;
  if (payload == Payload::kCount) {
    // With MPI_PROC_NULL nothing moves, and the type need not have been checked.
    const auto is_null = [&](Arg rank) { return call.has(rank) && call.integer(rank) == library.null_process; };
    if (is_null(Arg::kPeer) || is_null(Arg::kRoot)) return 0;
    return library.bytes(call.has(Arg::kCount) ? call.count(Arg::kCount) : 1, call.handle(Arg::kType));
  }
  if (payload == Payload::kPartitioned) {
    return library.bytes(call.integer(Arg::kPartitions) * static_cast<int64_t>(call.word(Arg::kCount)),
                         call.handle(Arg::kType));
  }
  if (roots_side || !communicator.local.size) return 0;
  const int own = communicator.own_rank;
  switch (payload) {
    case Payload::kGathered:
      return blocks(call, in_place(call, kSent) ? kReceived : kSent, own, own + 1);
    case Payload::kScattered:
      return blocks(call, in_place(call, kReceived) ? kSent : kReceived, own, own + 1);
    case Payload::kToEach:
      return blocks(call, in_place(call, kSent) ? kReceived : kSent, 0, communicator.peers().size);
    case Payload::kReduced:
      return blocks(call, kSent, 0, communicator.local.size);
    case Payload::kToNeighbors:
      return blocks(call, kSent, 0, library.out_degree(call.handle(Arg::kComm), own));
    default:
      return 0;
  }
}

bool proceed_with_payload(Invocation& call, const Communicator& communicator) {
  int spare[kMaxStatusInts] = {};
  const int* status = call.has(Arg::kStatus) ? call.demand_status(Arg::kStatus, spare) : nullptr;
  if (!call.proceed()) return false;
  call.row.bytes = payload_bytes(call, communicator);
  if (status && call.row.bytes) call.row.bytes = std::min(int64_t{call.row.bytes}, library.received_bytes(status));
  return true;
}

}  // namespace hpcprof::mpi
