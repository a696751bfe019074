#include "probes/mpi/communicators.hpp"

#include <unistd.h>

#include <new>

namespace hpcprof::mpi {
namespace {

// A program that gives every message its own tag must not fill memory: 16 MiB for a communicator at most.
constexpr size_t kMaxChannels = 512 * 1024;
constexpr uint64_t kWorldId = 1;

HashMap<Communicator*> by_handle[3];
HashMap<uint64_t> creations;  // by members and tag
Communicator unknown;

uint64_t channel_key(Role direction, int peer, int tag) {
  return uint64_t{1} << 63 | uint64_t{static_cast<uint32_t>(peer)} << 32 | uint64_t{direction == Role::kSend} << 31 |
         static_cast<uint32_t>(tag);
}

Communicator* allocate() {
  void* memory = std::malloc(sizeof(Communicator));
  return memory ? new (memory) Communicator : nullptr;
}

bool copy(Members& to, const Members& from) {
  if (!to.runs.resize(from.runs.size())) return false;
  std::copy(from.runs.begin(), from.runs.end(), to.runs.begin());
  to.size = from.size;
  return true;
}

bool read_members(Members& members, Word comm, int (*get_group)(Word, Word*)) {
  Word group = 0, world = 0;
  int size = 0;
  get_group(comm, &group);
  library.comm_group(library.world, &world);
  library.group_size(group, &size);
  Array<int> ranks;
  bool whole = ranks.resize(2 * static_cast<size_t>(size));
  if (whole) {
    int* translated = ranks.begin() + size;
    for (int rank = 0; rank < size; ++rank) ranks[rank] = rank;
    library.group_translate_ranks(group, size, ranks.begin(), world, translated);
    for (int at = 0; whole && at < size; ++at) whole = members.add(translated[at] < 0 ? kOutside : translated[at]);
  }
  ranks.release();
  library.group_free(&group);
  library.group_free(&world);
  return whole;
}

Communicator* inspect(Word handle) {
  Communicator* created = handle == library.null_comm ? nullptr : allocate();
  if (!created) return nullptr;
  int inter = 0;
  if (library.comm_rank(handle, &created->own_rank) == 0 && library.comm_test_inter(handle, &inter) == 0 &&
      read_members(created->local, handle, library.comm_group) &&
      (!inter || read_members(created->remote, handle, library.comm_remote_group))) {
    return created;
  }
  StateLock lock;
  created->release();
  return nullptr;
}

// The two sides of an intercommunicator see its groups in opposite order.
uint64_t members_hash(const Communicator& communicator) {
  return communicator.local.hash() + communicator.remote.hash();
}

void describe(Thread& thread, Name& call, const Communicator& communicator) {
  for (const Members* members : {&communicator.local, &communicator.remote}) {
    for (const Members::Run& run : members->runs) {
      CommunicatorMembersRow row;
      row.comm = communicator.id;
      row.remote = members == &communicator.remote;
      row.first = run.first;
      row.stride = run.stride;
      row.count = run.count;
      thread.write(row);
    }
  }
  CommunicatorsRow row;
  row.comm = communicator.id;
  row.name = thread.name(call);
  row.rank = communicator.own_rank;
  row.size = communicator.local.size;
  row.remote_size = communicator.remote.size;
  thread.write(row);
}

void add(Thread& thread, Name& call, Word handle, Communicator& communicator, uint64_t id) {
  communicator.id = id;
  if (id) describe(thread, call, communicator);
  StateLock lock;
  remember_communicator(Owner::kComm, handle, communicator);
}

uint64_t child_id(const Communicator& parent, int64_t seq, const Communicator& child) {
  return parent.id ? mix(mix(parent.id, static_cast<uint64_t>(seq)), members_hash(child)) : 0;
}

uint64_t id_by_members(const Communicator& communicator, uint64_t tag) {
  const uint64_t key = mix(members_hash(communicator), tag);
  StateLock lock;
  uint64_t* count = creations.insert(key);
  return count ? mix(key, (*count)++) : 0;
}

}  // namespace

bool Members::add(int rank) {
  Run* last = runs.empty() ? nullptr : &runs.back();
  if (last && last->count == 1) last->stride = rank - last->first;
  if (last && rank == last->first + last->count * last->stride) {
    ++last->count;
  } else if (!runs.push({size, rank, 1, 1})) {
    return false;
  }
  ++size;
  return true;
}

uint64_t Members::hash() const {
  uint64_t hash = 0;
  for (const Run& run : runs) {
    for (int value : {run.first, run.stride, run.count}) hash = mix(hash, static_cast<uint32_t>(value));
  }
  return hash;
}

int64_t Communicator::next_message(Role direction, int peer, int tag) {
  int64_t* count = is_counted() && peer >= 0 && tag >= 0
                       ? messages.insert(channel_key(direction, peer, tag), kMaxChannels)
                       : nullptr;
  return count ? (*count)++ : kNone;
}

int64_t Communicator::peek_message(Role direction, int peer, int tag) const {
  if (!is_counted() || peer < 0 || tag < 0) return kNone;
  const int64_t* count = messages.find(channel_key(direction, peer, tag));
  return count ? *count : 0;
}

void Communicator::take_back_message(Role direction, int peer, int tag) {
  if (int64_t* count = messages.find(channel_key(direction, peer, tag))) --*count;
}

void Communicator::destroy() {
  if (this == &unknown) return;
  local.runs.release();
  remote.runs.release();
  messages.release();
  std::free(this);
}

Communicator& find_communicator(Owner owner, Word handle) {
  Communicator** found = by_handle[static_cast<int>(owner)].find(handle);
  return found ? **found : unknown;
}

Communicator& forget_communicator(Owner owner, Word handle) {
  Communicator& communicator = find_communicator(owner, handle);
  by_handle[static_cast<int>(owner)].erase(handle);
  return communicator;
}

void remember_communicator(Owner owner, Word handle, Communicator& communicator) {
  forget_communicator(owner, handle).release();  // one that was freed where we could not see it
  if (Communicator** entry = by_handle[static_cast<int>(owner)].insert(handle)) {
    *entry = &communicator;
  } else {
    communicator.release();
  }
}

void add_world_and_self(Thread& thread) {
  static Name world_name{"MPI_COMM_WORLD"}, self_name{"MPI_COMM_SELF"};
  int rank = 0, size = 0;
  library.comm_rank(library.world, &rank);
  library.comm_size(library.world, &size);
  if (Communicator* world = allocate(); world && world->local.runs.push({0, 0, 1, size})) {
    world->own_rank = rank;
    world->local.size = size;
    add(thread, world_name, library.world, *world, kWorldId);
  }
  if (Communicator* self = allocate(); self && self->local.add(rank)) {
    add(thread, self_name, library.self, *self, members_hash(*self));
  }
}

Communicator& add_private_duplicate(Thread& thread, Name& call, const Communicator& parent, int64_t seq) {
  // From the parent, because nothing may be asked of the result of MPI_Comm_idup yet.
  Communicator* created = allocate();
  if (!created || !copy(created->local, parent.local) || !copy(created->remote, parent.remote)) return unknown;
  created->own_rank = parent.own_rank;
  created->id = child_id(parent, seq, *created);
  if (created->id) describe(thread, call, *created);
  return *created;
}

void add_duplicate(Thread& thread, Name& call, Owner owner, Word handle, const Communicator& parent, int64_t seq) {
  Communicator& created = add_private_duplicate(thread, call, parent, seq);
  StateLock lock;
  remember_communicator(owner, handle, created);
}

void add_child(Thread& thread, Name& call, Word handle, const Communicator& parent, int64_t seq) {
  if (Communicator* created = inspect(handle)) {
    add(thread, call, handle, *created, child_id(parent, seq, *created));
  }
}

void add_by_members(Thread& thread, Name& call, Word handle, uint64_t tag) {
  if (Communicator* created = inspect(handle)) add(thread, call, handle, *created, id_by_members(*created, tag));
}

void adopt(Thread& thread, Word handle, bool in_step) {
  static Name name{"(made before the recording)"};
  Communicator* found;
  {
    StateLock lock;
    found = &find_communicator(Owner::kComm, handle);
  }
  if (found == &unknown) {
    Communicator* created = inspect(handle);
    if (!created) return;
    created->adopted = true;
    StateLock lock;
    if (&find_communicator(Owner::kComm, handle) == &unknown) {
      remember_communicator(Owner::kComm, handle, *created);
    } else {
      created->release();  // another thread was first
    }
    found = &find_communicator(Owner::kComm, handle);
  }
  // Collectives on several threads have no common order.
  if (!in_step || found->id || !found->adopted || thread.id() != getpid()) return;
  found->id = id_by_members(*found, hash_text(name.text));
  if (found->id) describe(thread, name, *found);
}

}  // namespace hpcprof::mpi
