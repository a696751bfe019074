// Sends, receives and probes; and the transfers that nothing is matched with: one-sided and file calls.
#include "probes/mpi/requests.hpp"

namespace hpcprof::mpi {
namespace {

// A message takes its seq before the call, so that one which never returns is still matched.
template <class Row>
Communicator& address(Invocation& call, Row& row, Role role, Arg peer, Arg tag) {
  StateLock lock;
  Communicator& communicator = call.communicator();
  row.comm = communicator.id;
  row.role = role;
  row.peer = communicator.peer(call.integer(peer));
  row.tag = call.tag(tag);
  if (role != Role::kNone && call.function.mode != Mode::kPersistent) {
    row.seq = communicator.next_message(role, row.peer, row.tag);
  }
  return communicator;
}

// A call that failed moved no message, unless it failed because the message was too long for its buffer.
template <class Row>
void withdraw(Invocation& call, Row& row, Communicator& communicator) {
  if (!library.is_error(call.result, library.truncated)) {
    StateLock lock;
    if (row.seq != kNone) communicator.take_back_message(row.role, row.peer, row.tag);
  }
  row.role = Role::kNone;
  row.seq = kNone;
}

void hand_to_request(Invocation& call, Communicator& communicator) {
  track_request(call, communicator, operation_of(call.row));
  if (call.function.mode == Mode::kPersistent) call.row.role = Role::kNone;  // nothing moves until it is started
}

}  // namespace

void handlers::send(Invocation& call) {
  Communicator& communicator = address(call, call.row, Role::kSend, Arg::kPeer, Arg::kTag);
  if (!call.proceed()) return withdraw(call, call.row, communicator);
  call.row.bytes = payload_bytes(call, communicator);
  if (call.function.mode != Mode::kBlocking) hand_to_request(call, communicator);
}

void handlers::receive(Invocation& call) {
  Communicator& communicator = address(call, call.row, Role::kReceive, Arg::kSource, Arg::kReceiveTag);
  int spare[kMaxStatusInts];
  const int* status = call.has(Arg::kStatus) ? call.demand_status(Arg::kStatus, spare) : nullptr;
  if (!call.proceed()) return withdraw(call, call.row, communicator);
  if (status) {
    StateLock lock;
    note_received(call.row, communicator, status);
  } else {
    if (call.row.peer != kNullProcess) call.row.bytes = payload_bytes(call, communicator);
    hand_to_request(call, communicator);
  }
}

void handlers::send_and_receive(Invocation& call) {
  MpiRequestsRow received;
  Communicator& communicator = address(call, call.row, Role::kSend, Arg::kPeer, Arg::kTag);
  address(call, received, Role::kReceive, Arg::kSource, Arg::kReceiveTag);
  int spare[kMaxStatusInts];
  const int* status = call.has(Arg::kStatus) ? call.demand_status(Arg::kStatus, spare) : nullptr;
  if (!call.proceed()) {
    withdraw(call, received, communicator);
    return withdraw(call, call.row, communicator);
  }
  call.row.bytes = payload_bytes(call, communicator);
  received.posted = call.row.start;
  if (status) {
    {
      StateLock lock;
      note_received(received, communicator, status);
    }
    received.start = call.row.start;
    received.end = call.row.end;
    received.name = call.row.name;
    received.tid = call.row.tid;
    received.state = RequestState::kCompleted;
    return call.thread.write(received);
  }
  // Libraries leave the status of MPI_Isendrecv empty, so the size of the buffer is all that we learn.
  const bool one_buffer = !call.has(Arg::kReceiveCount);
  if (received.peer != kNullProcess) {
    received.bytes = library.bytes(call.count(one_buffer ? Arg::kCount : Arg::kReceiveCount),
                                   call.handle(one_buffer ? Arg::kType : Arg::kReceiveType));
  }
  track_request(call, communicator, received, /*status_is_valid=*/false);
}

void handlers::probe(Invocation& call) {
  Communicator& communicator = address(call, call.row, Role::kNone, Arg::kSource, Arg::kReceiveTag);
  int spare[kMaxStatusInts];
  const int* status = call.demand_status(Arg::kStatus, spare);
  if (!call.proceed()) return;
  if ((call.row.polls = call.has(Arg::kFlag) && !*call.pointer<int>(Arg::kFlag))) return;
  StateLock lock;
  note_received(call.row, communicator, status);
  call.row.role = call.function.role;
  if (call.row.role == Role::kReceive) {
    call.row.seq = communicator.next_message(Role::kReceive, call.row.peer, call.row.tag);
  } else if (call.row.role == Role::kProbe) {
    call.row.seq = communicator.peek_message(Role::kReceive, call.row.peer, call.row.tag);
  }
}

void handlers::transfer(Invocation& call) {
  Communicator* communicator;
  {
    StateLock lock;
    communicator = &call.communicator();
  }
  if (call.has(Arg::kPeer)) call.row.peer = communicator->peer(call.integer(Arg::kPeer));
  if (call.has(Arg::kTag)) call.row.tag = call.tag(Arg::kTag);
  if (!proceed_with_payload(call, *communicator)) return;
  if (call.function.mode != Mode::kBlocking) hand_to_request(call, *communicator);
}

}  // namespace hpcprof::mpi
