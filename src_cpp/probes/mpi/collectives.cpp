// Collectives, and the calls that make and free communicators, windows and files, which are collectives too.
#include "probes/mpi/requests.hpp"

namespace hpcprof::mpi {
namespace {

// Takes the call's place in the communicator's order before the call, so that one which never returns has it.
Communicator& arrive(Invocation& call) {
  StateLock lock;
  Communicator& communicator = call.communicator();
  // The making of a persistent collective counts as one, and so does each start.
  call.row.seq = communicator.next_collective();
  const bool loose = communicator.is_inter() || call.function.mode == Mode::kPersistent;
  call.row.role = loose ? Role::kLoose : call.function.role;
  if (call.has(Arg::kRoot)) call.row.root = communicator.peer(call.integer(Arg::kRoot));
  return communicator;
}

struct Created {
  Owner owner;
  Word handle;
};

Created created_by(const Invocation& call) {
  const Owner owner = call.has(Arg::kNewComm)     ? Owner::kComm
                      : call.has(Arg::kNewWindow) ? Owner::kWindow
                                                  : Owner::kFile;
  const Arg variable = owner == Owner::kComm     ? Arg::kNewComm
                       : owner == Owner::kWindow ? Arg::kNewWindow
                                                 : Arg::kNewFile;
  if (!call.word(variable)) return {owner, 0};
  return {owner,
          owner == Owner::kFile ? *call.pointer<Word>(variable) : library.handle_at(call.pointer<void>(variable))};
}

}  // namespace

void handlers::collective(Invocation& call) {
  Communicator& communicator = arrive(call);
  if (!proceed_with_payload(call, communicator)) {
    call.row.role = Role::kLoose;
    return;
  }
  // With nothing to move, a library may return at once. Only counts that are the same on all ranks can tell.
  const bool empty = call.function.payload != Payload::kNone && !call.row.bytes && !call.has(Arg::kCounts);
  const Role role = empty || communicator.is_inter() ? Role::kLoose : call.function.role;
  if (call.function.mode != Mode::kPersistent) call.row.role = role;
  if (call.function.mode == Mode::kBlocking) return;
  MpiRequestsRow operation = operation_of(call.row);
  operation.role = role;
  if (call.function.mode == Mode::kPersistent) {
    // Ranks may start their persistent collectives in different orders, so each counts its starts by itself.
    Communicator& own = add_private_duplicate(call.thread, call.function.name, communicator, call.row.seq);
    operation.comm = own.id;
    track_request(call, own, operation);
    StateLock lock;
    own.release();
  } else {
    track_request(call, communicator, operation);
  }
}

void handlers::duplicate(Invocation& call) {
  Communicator& parent = arrive(call);
  if (!call.proceed()) return;
  const Created created = created_by(call);
  add_duplicate(call.thread, call.function.name, created.owner, created.handle, parent, call.row.seq);
  if (call.function.mode != Mode::kBlocking) track_request(call, parent, operation_of(call.row));
}

void handlers::create_from_parent(Invocation& call) {
  const Communicator& parent = arrive(call);
  if (call.proceed()) add_child(call.thread, call.function.name, created_by(call).handle, parent, call.row.seq);
}

void handlers::create_from_members(Invocation& call) {
  uint64_t tag = 0;
  if (call.has(Arg::kComm)) {
    StateLock lock;
    tag = mix(call.communicator().id, static_cast<uint32_t>(call.integer(Arg::kTag)));
  }
  if (!call.proceed()) return;
  if (call.has(Arg::kStringTag) && call.word(Arg::kStringTag)) tag = hash_text(call.pointer<char>(Arg::kStringTag));
  add_by_members(call.thread, call.function.name, created_by(call).handle, tag);
}

void handlers::destroy(Invocation& call) {
  // Forgotten first: once the library has freed the handle, another thread may be given it.
  const Created target = created_by(call);
  Communicator* communicator;
  {
    StateLock lock;
    communicator = &forget_communicator(target.owner, target.handle);
    call.row.comm = communicator->id;
    call.row.role = call.function.role;
    if (call.row.role != Role::kNone) call.row.seq = communicator->next_collective();
  }
  const bool freed = call.proceed();
  StateLock lock;
  freed ? communicator->release() : remember_communicator(target.owner, target.handle, *communicator);
}

}  // namespace hpcprof::mpi
