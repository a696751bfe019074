// The requests that are outstanding. They get numbers of our own, since a library gives one handle to all the
// operations that it completed at once, and reuses the others.
#pragma once

#include "probes/mpi/invocation.hpp"

namespace hpcprof::mpi {

struct Request {
  MpiRequestsRow row;  // the operation; start, end, name and tid are filled in when it is written
  Name* name = nullptr;
  Communicator* communicator = nullptr;
  const void* variable = nullptr;  // where the library put the handle
  Word handle = 0;
  Request* older = nullptr;     // with the same handle
  uint64_t cancels_before = 0;  // in the process, when it was started
  bool persistent = false;
  bool active = false;
  bool cancelling = false;
  bool status_is_valid = true;
};

// The operation in a call's row, for a row of mpi_requests.
MpiRequestsRow operation_of(const MpiApiRow& call);

// Numbers the request that `call` has just made, and keeps `operation` until it completes.
void track_request(Invocation& call, Communicator& communicator, const MpiRequestsRow& operation,
                   bool status_is_valid = true);

// The number of the latest request. Read before a call, it tells that call's requests from later ones which another
// thread made with the same handles.
int64_t latest_request();

// These need the StateLock.
Request* find_request(Word handle, const void* variable, int64_t not_after);
void forget_request(Request* request);
void move_request(Request* request, Word handle);  // Open MPI's MPI_Start may hand out another handle

// A cancelled message gives its seq back, and those behind it in its channel move up when they complete.
void note_start(Request& request);
void note_cancelled(const Request& request);
int64_t seq_after_cancels(const Request& request);

// Fills in what a receive got. One with a wildcard can only now take its place in a channel. Needs the StateLock.
template <class Row>
void note_received(Row& row, Communicator& communicator, const int* status) {
  if (row.peer == kNullProcess) {
    row.bytes = 0;
    return;
  }
  row.bytes = library.received_bytes(status);
  if (row.peer != kAny && row.tag != kAny) return;
  row.peer = communicator.peer(status[library.source_at]);
  row.tag = status[library.tag_at];
  if (row.role == Role::kReceive) row.seq = communicator.next_message(Role::kReceive, row.peer, row.tag);
}

}  // namespace hpcprof::mpi
