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

struct Cancel {
  uint64_t channel;
  int64_t posted, request;
};
constexpr uint64_t kCancelsKept = 4096;  // a message that stays pending through more is not matched
Cancel cancels[kCancelsKept];
uint64_t cancel_count;

uint64_t channel_of(const MpiRequestsRow& row) {
  return mix(mix(mix(row.comm, static_cast<uint64_t>(row.role)), static_cast<uint32_t>(row.peer)),
             static_cast<uint32_t>(row.tag));
}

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
  if (!request->persistent) note_start(*request);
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

void note_start(Request& request) {
  request.active = true;
  request.cancels_before = cancel_count;
}

void note_cancelled(const Request& request) {
  const MpiRequestsRow& row = request.row;
  if (row.seq == kNone || (row.role != Role::kSend && row.role != Role::kReceive)) return;
  request.communicator->take_back_message(row.role, row.peer, row.tag);
  cancels[cancel_count++ % kCancelsKept] = {channel_of(row), row.posted, row.request};
}

int64_t seq_after_cancels(const Request& request) {
  const MpiRequestsRow& row = request.row;
  if (request.cancels_before == cancel_count || row.seq == kNone || row.role > Role::kReceive) return row.seq;
  if (cancel_count - request.cancels_before > kCancelsKept) return kNone;
  const uint64_t channel = channel_of(row);
  int64_t seq = row.seq;
  for (uint64_t number = request.cancels_before; number < cancel_count; ++number) {
    const Cancel& cancel = cancels[number % kCancelsKept];
    const bool ahead = cancel.posted < row.posted || (cancel.posted == row.posted && cancel.request < row.request);
    seq -= cancel.channel == channel && ahead;
  }
  return seq;
}

}  // namespace hpcprof::mpi
