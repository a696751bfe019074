#include "probes/mpi/requests.hpp"

#include <new>

namespace hpcprof::mpi {
namespace {

constexpr size_t kMaxRequests = 256 * 1024;  // for programs that never wait for theirs: 36 MiB
constexpr int kMaxSearch = 64;

HashMap<Request*> newest_by_handle;
Request* spare;
size_t outstanding;
std::atomic<int64_t> last_number;

Request* allocate() {
  if (outstanding >= kMaxRequests) return nullptr;
  void* memory = spare ? spare : std::malloc(sizeof(Request));
  if (spare) spare = spare->older;
  return memory ? new (memory) Request : nullptr;
}

void recycle(Request* request) {
  request->older = spare;
  spare = request;
}

void unlink(Request* request) {
  Request** link = newest_by_handle.find(request->handle);
  if (*link == request && !request->older) return newest_by_handle.erase(request->handle);
  while (*link != request) link = &(*link)->older;
  *link = request->older;
}

}  // namespace

MpiRequestsRow operation_of(const MpiApiRow& call) {
  MpiRequestsRow row;
  row.role = call.role;
  row.bytes = call.bytes;
  row.comm = call.comm;
  row.seq = call.seq;
  row.peer = call.peer;
  row.root = call.root;
  row.tag = call.tag;
  row.posted = call.start;
  return row;
}

void track_request(Invocation& call, Communicator& communicator, const MpiRequestsRow& operation,
                   bool status_is_valid) {
  StateLock lock;
  call.row.request = last_number.load(std::memory_order_relaxed) + 1;
  last_number.store(call.row.request, std::memory_order_relaxed);
  const void* variable = call.pointer<void>(Arg::kRequest);
  Request* request = allocate();
  Request** newest = request ? newest_by_handle.insert(library.handle_at(variable)) : nullptr;
  if (!newest) {
    if (request) recycle(request);
    call.thread.ring().drop();  // the row for its completion
    return;
  }
  request->row = operation;
  request->row.request = call.row.request;
  request->name = &call.function.name;
  request->communicator = &communicator;
  request->variable = variable;
  request->handle = library.handle_at(variable);
  request->older = *newest;
  request->persistent = call.function.mode == Mode::kPersistent;
  request->active = !request->persistent;
  request->status_is_valid = status_is_valid;
  communicator.retain();
  *newest = request;
  ++outstanding;
}

int64_t latest_request() { return last_number.load(std::memory_order_relaxed); }

Request* find_request(Word handle, const void* variable, int64_t not_after) {
  Request** newest = newest_by_handle.find(handle);
  Request* first = newest ? *newest : nullptr;
  while (first && first->row.request > not_after) first = first->older;
  // A real receive has a handle to itself. Anything older under it was completed where we could not see it.
  if (!first || (first->row.role == Role::kReceive && first->row.peer != kNullProcess)) return first;
  int steps = 0;
  for (Request* request = first; request && steps < kMaxSearch; request = request->older, ++steps) {
    if (request->variable == variable) return request;
  }
  return first;
}

void forget_request(Request* request) {
  unlink(request);
  request->communicator->release();
  recycle(request);
  --outstanding;
}

void move_request(Request* request, Word handle) {
  if (!newest_by_handle.insert(handle)) return forget_request(request);
  unlink(request);
  Request** newest = newest_by_handle.find(handle);
  request->handle = handle;
  request->older = *newest;
  *newest = request;
}

template <class Row>
void take_back_seq(Communicator& communicator, const Row& message) {
  if (message.seq == kNone) return;
  communicator.take_back_message(message.role, message.peer, message.tag);
  newest_by_handle.for_each([&](uint64_t, Request* newest) {
    for (Request* request = newest; request; request = request->older) {
      MpiRequestsRow& row = request->row;
      const bool same_channel = request->communicator == &communicator && row.role == message.role &&
                                row.peer == message.peer && row.tag == message.tag;
      if (request->active && same_channel && row.seq > message.seq) --row.seq;
    }
  });
}
template void take_back_seq(Communicator&, const MpiApiRow&);
template void take_back_seq(Communicator&, const MpiRequestsRow&);

}  // namespace hpcprof::mpi
