// The calls that act on requests: start, wait, test, cancel and free.
#include "probes/mpi/requests.hpp"

namespace hpcprof::mpi {
namespace {

// On the stack for the usual few requests.
template <class T, size_t kInline>
class Scratch {
 public:
  ~Scratch() {
    if (heap_.begin()) heap_.release();
  }
  T* get(size_t size) { return size <= kInline ? inline_ : heap_.resize(size) ? heap_.begin() : nullptr; }

 private:
  T inline_[kInline];
  Array<T> heap_;
};

// The handles as they were before the call, which overwrites those that it completes.
class Handles {
 public:
  explicit Handles(const Invocation& call)
      : variables_(call.pointer<char>(Arg::kRequests)), not_after_(latest_request()) {
    const int length = call.has(Arg::kLength) ? call.integer(Arg::kLength) : 1;
    if (!variables_ || length <= 0 || !(copy_ = scratch_.get(static_cast<size_t>(length)))) return;
    size_ = length;
    for (int index = 0; index < length; ++index) copy_[index] = library.handle_at(variables_, index);
  }

  int size() const { return size_; }
  bool changed(int index) const { return library.handle_at(variables_, index) != copy_[index]; }

  // Needs the StateLock.
  Request* find(int index) const {
    if (index < 0 || index >= size_) return nullptr;
    return find_request(copy_[index], variables_ + index * library.handle_bytes, not_after_);
  }

 private:
  const char* variables_;
  int64_t not_after_;
  Scratch<Word, 32> scratch_;
  Word* copy_ = nullptr;
  int size_ = 0;
};

void write(Invocation& call, const Request& request, MpiRequestsRow row, RequestState state) {
  row.start = call.row.start;
  row.end = call.row.end;
  row.tid = call.row.tid;
  row.name = call.thread.name(*request.name);
  row.state = state;
  call.thread.write(row);
  if (!call.has(Arg::kLength)) call.row.request = row.request;
}

// `status` is null where the operation failed, and what it received is not known.
void finish(Invocation& call, Request* request, const int* status) {
  if (!request || !request->active) return;
  request->active = false;
  MpiRequestsRow row = request->row;
  int cancelled = 0;
  if (request->cancelling && status) library.test_cancelled(status, &cancelled);
  if (!cancelled) row.seq = seq_after_cancels(*request);
  if (cancelled) {
    note_cancelled(*request);
  } else if (!status) {
    row.role = Role::kNone;
  } else if (row.role == Role::kReceive && request->status_is_valid) {
    note_received(row, *request->communicator, status);
  }
  write(call, *request, row, cancelled ? RequestState::kCancelled : RequestState::kCompleted);
  request->cancelling = false;
  if (!request->persistent) forget_request(request);
}

void finish_completed(Invocation& call, const Handles& handles, const int* statuses) {
  const auto status = [&](int index) { return statuses + index * library.status_ints; };
  call.row.polls = call.has(Arg::kFlag) ? !*call.pointer<int>(Arg::kFlag)
                                        : call.has(Arg::kDone) && *call.pointer<int>(Arg::kDone) == 0;
  if (call.row.polls) return;
  if (call.has(Arg::kIndex)) {
    finish(call, handles.find(*call.pointer<int>(Arg::kIndex)), statuses);
  } else if (call.has(Arg::kIndices)) {
    const int done = *call.pointer<int>(Arg::kDone);  // negative where no request was active
    for (int at = 0; at < done; ++at) finish(call, handles.find(call.pointer<int>(Arg::kIndices)[at]), status(at));
  } else {
    for (int index = 0; index < handles.size(); ++index) finish(call, handles.find(index), status(index));
  }
}

// After an error only the handles tell for certain which requests are gone.
void finish_after_error(Invocation& call, const Handles& handles, const int* statuses) {
  const bool one_status_each =
      call.has(Arg::kStatuses) && !call.has(Arg::kIndices) && library.is_error(call.result, library.error_in_status);
  for (int index = 0; index < handles.size(); ++index) {
    const int* status = one_status_each ? statuses + index * library.status_ints : nullptr;
    const bool succeeded = status && status[library.error_at] == 0;
    if (succeeded || handles.changed(index)) finish(call, handles.find(index), succeeded ? status : nullptr);
  }
}

}  // namespace

void handlers::complete(Invocation& call) {
  const Handles handles(call);
  const bool several = call.has(Arg::kStatuses);
  Scratch<int, 32 * kMaxStatusInts> scratch;
  int* spare = scratch.get(static_cast<size_t>(several ? handles.size() : 1) * library.status_ints);
  if (!handles.size() || !spare) return plain(call);
  const int* statuses = call.demand_status(several ? Arg::kStatuses : Arg::kStatus, spare);
  const bool succeeded = call.proceed();
  StateLock lock;
  succeeded ? finish_completed(call, handles, statuses) : finish_after_error(call, handles, statuses);
}

void handlers::start(Invocation& call) {
  const Handles handles(call);
  if (!call.proceed()) return;
  StateLock lock;
  for (int index = 0; index < handles.size(); ++index) {
    Request* request = handles.find(index);
    if (!request) continue;
    MpiRequestsRow& row = request->row;
    if (row.role == Role::kSend || row.role == Role::kReceive) {
      row.seq = request->communicator->next_message(row.role, row.peer, row.tag);
    } else if (row.role != Role::kNone) {
      row.seq = request->communicator->next_collective();
    }
    row.posted = call.row.start;
    note_start(*request);
    write(call, *request, row, RequestState::kStarted);
    if (handles.changed(index)) move_request(request, library.handle_at(call.pointer<void>(Arg::kRequests), index));
  }
}

void handlers::cancel(Invocation& call) {
  const Handles handles(call);
  {
    StateLock lock;  // first, since another thread may be waiting for this request
    if (Request* request = handles.find(0)) {
      request->cancelling = true;
      call.row.request = request->row.request;
    }
  }
  call.proceed();
}

void handlers::free_request(Invocation& call) {
  const Handles handles(call);
  if (!call.proceed()) return;
  StateLock lock;
  Request* request = handles.find(0);
  if (!request) return;
  MpiRequestsRow row = request->row;
  // Whether the cancel worked can no longer be learned. A receive that a program gives up on has as a rule not come.
  const bool cancelled = request->active && request->cancelling && row.role == Role::kReceive;
  if (cancelled) {
    note_cancelled(*request);
  } else if (request->active) {
    row.seq = seq_after_cancels(*request);
  }
  if (request->active) write(call, *request, row, cancelled ? RequestState::kCancelled : RequestState::kFreed);
  call.row.request = row.request;
  forget_request(request);
}

}  // namespace hpcprof::mpi
