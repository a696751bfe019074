// Gives each communicator, window and file an identity and counters that are the same on all its members, without
// any communication.
#pragma once

#include "probes/mpi/library.hpp"
#include "runtime/containers.hpp"
#include "runtime/thread.hpp"

namespace hpcprof::mpi {

// Guards the probe's tables, where the application may call MPI from several threads at once.
class StateLock : Lock {
 public:
  StateLock() : Lock(mutex, needed) {}
  static inline Mutex mutex;
  static inline bool needed = false;
};

// Ranks of MPI_COMM_WORLD in a group's order. Most groups are one run.
struct Members {
  struct Run {
    int at, first, stride, count;
  };

  bool add(int rank);
  uint64_t hash() const;

  int world_rank(int rank) const {
    if (rank < 0 || rank >= size) return kNone;
    const Run* run = runs.begin();
    if (runs.size() > 1)
      run = std::upper_bound(run, run + runs.size(), rank, [](int r, Run x) { return r < x.at; }) - 1;
    return run->first + (rank - run->at) * run->stride;
  }

  Array<Run> runs;
  int size = 0;
};

struct Communicator {
  bool is_inter() const { return remote.size != 0; }
  bool is_counted() const { return id || adopted; }
  const Members& peers() const { return is_inter() ? remote : local; }

  // A rank, source or root argument as the rank file holds it.
  int peer(int rank) const {
    if (rank >= 0) return peers().world_rank(rank);
    if (rank == library.root) return local.world_rank(own_rank);
    return rank == library.any_source ? kAny : rank == library.null_process ? kNullProcess : kNone;
  }

  // The rest needs the StateLock.
  int64_t next_collective() { return is_counted() ? collectives++ : kNone; }
  int64_t next_message(Role direction, int peer, int tag);
  int64_t peek_message(Role direction, int peer, int tag) const;
  void take_back_message(Role direction, int peer, int tag);
  void retain() { ++references; }
  void release() {
    if (--references == 0) destroy();
  }
  __attribute__((noinline, cold)) void destroy();

  uint64_t id = 0;       // 0: made by a call that we did not see, so nothing on it is matched
  bool adopted = false;  // made before the first hpcprof.Collector; it may get an id yet
  int own_rank = 0;
  Members local, remote;
  int64_t collectives = 0;
  HashMap<int64_t> messages;  // by direction, peer and tag
  int references = 1;         // requests may outlive their communicator
};

enum class Owner { kComm, kWindow, kFile };

// These three need the StateLock. Where the handle is not known they give a communicator whose id is 0.
Communicator& find_communicator(Owner owner, Word handle);
Communicator& forget_communicator(Owner owner, Word handle);  // the caller then holds its reference
void remember_communicator(Owner owner, Word handle, Communicator& communicator);

// Each of these describes the result in the thread's ring, under the name of the call that made it.
void add_world_and_self(Thread& thread);
void add_duplicate(Thread& thread, Name& call, Owner owner, Word handle, const Communicator& parent, int64_t seq);
// One that no handle names. The caller holds its reference.
Communicator& add_private_duplicate(Thread& thread, Name& call, const Communicator& parent, int64_t seq);
void add_child(Thread& thread, Name& call, Word handle, const Communicator& parent, int64_t seq);
// For calls that are not collective over one parent: the members, `tag` and a count of such calls name the result.
void add_by_members(Thread& thread, Name& call, Word handle, uint64_t tag);

// For one that may have been made before the probe was loaded. Several may have the same members, and only the order
// of their first blocking collectives is sure to be the same on all of those: so it has no id until `in_step`.
void adopt(Thread& thread, Word handle, bool in_step);

}  // namespace hpcprof::mpi
