// What the probe remembers about each communicator handle. No function here calls the library.
#pragma once

#include "probes/nccl/api.hpp"

namespace hpcprof::nccl {

// One rank of a communicator. A process has one for each GPU that it drives.
struct Member {
  uint64_t id = 0;  // the same for every rank; 0: not known
  int32_t rank = -1;
  int32_t size = 0;
  int32_t device = -1;
  bool countable = true;  // false if the handle may stand for several ranks
};

// False for a handle that the library has not been seen to make or accept.
bool find_member(Comm comm, Member& member);

void add_member(Comm comm, const Member& member);     // a new handle, whose counters start from 0
void update_member(Comm comm, const Member& member);  // keeps the counters
void remove_member(Comm comm);

// For a handle that the library will write to `place` after the call has returned.
void expect_member(Comm* place, const Member& member);

// Takes up those that have been written. Cheap where none is expected.
void collect_expected_members();

enum class Counter : uint8_t { kCollectives, kSends, kReceives, kSplits, kShrinks };

// Adds `step` to one of a handle's counters, and returns what it was; -1 if it cannot be kept.
// `detail` tells apart the counters of one kind, such as by peer.
int64_t count(Comm comm, Counter counter, uint64_t detail = 0, int step = 1);

// The id of the communicator that `rank` joins with a unique id.
uint64_t id_from(const UniqueId& unique, int size, int rank);

// The id of one whose ranks are all in this process.
uint64_t local_id();

// For the child of a fork, in which the handles mean nothing.
void forget_members();

}  // namespace hpcprof::nccl
