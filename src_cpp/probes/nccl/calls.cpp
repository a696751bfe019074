#include "probes/nccl/calls.hpp"

#include <iterator>
#include <new>

#include "probes/nccl/library.hpp"
#include "runtime/containers.hpp"
#include "runtime/launch.hpp"

namespace hpcprof::nccl {
namespace {

struct Traits {
  Name name;
  Kind kind;
  Role role;
};

#define X(name, kind, role, ...) {{#name}, Kind::kind, Role::role},
Traits functions[] = {HPCPROF_NCCL_FUNCTIONS(X)};
#undef X

struct Datatype {
  Name name;
  size_t size;
};

#define X(constant, name, size) {{name}, size},
Datatype datatypes[] = {HPCPROF_NCCL_DATATYPES(X)};
#undef X

// As in the library, a group belongs to a thread.
struct Group {
  uint32_t depth;
  int64_t correlation;
};
HPCPROF_THREAD_LOCAL Group group;

// One outermost call, from its beginning to its end.
class Invocation {
 public:
  Invocation(Thread& thread, Traits& traits, const Arguments& arguments)
      : call_(thread, traits.name, arguments.site), kind_(traits.kind), arguments_(arguments) {
    if (!arguments.from_nvtx) load_library(thread, arguments.library);
    row().role = traits.role;
    row().correlation = group.depth ? group.correlation : next_correlation();
    if (kind_ == Kind::kGroupStart && group.depth++ == 0) group.correlation = row().correlation;
    describe_data();
    identify();
    current_collective = row().correlation;
    call_.begin();
  }

  void end(Result result) {
    call_.end();
    current_collective = 0;
    if (kind_ == Kind::kGroupEnd && group.depth && --group.depth == 0) collect_expected_members();
    if (result != kSuccess && result != kInProgress) return reject();
    if (!known_ && arguments_.comm && uses_communicator()) adopt();
    if (arguments_.send_counts) average_bytes();
    if (arguments_.created) add_created(result == kSuccess && !group.depth);
  }

  void describe(const Member& member) {
    member_ = member;
    row().comm = member.id;
    row().comm_rank = member.rank;
    row().comm_size = member.size;
    row().device = member.device;
  }

 private:
  RcclApiRow& row() { return call_.row; }
  bool uses_communicator() const { return kind_ <= Kind::kOther; }

  Datatype* datatype() const {
    const auto index = static_cast<size_t>(arguments_.datatype);
    return index < std::size(datatypes) ? &datatypes[index] : nullptr;
  }

  void set_bytes(size_t count) {
    const size_t size = arguments_.from_nvtx ? 1 : datatype() ? datatype()->size : 0;
    if (__builtin_mul_overflow(count, size, &row().bytes)) row().bytes = 0;
  }

  void describe_data() {
    if (datatype()) row().datatype = call_.thread.name(datatype()->name);
    set_bytes(arguments_.count);
    if (arguments_.peer >= 0) (kind_ == Kind::kCollective ? row().root : row().peer) = arguments_.peer;
  }

  // Like ncclAllToAll's, the figure is per peer.
  void average_bytes() {
    if (member_.size <= 0) return;
    size_t total = 0;
    for (int peer = 0; peer < member_.size; ++peer) total += arguments_.send_counts[peer];
    set_bytes(total);
    row().bytes /= member_.size;
  }

  // Before the call, so that one that hangs is on record with its communicator and its number.
  void identify() {
    if (kind_ == Kind::kInit && arguments_.id) {
      describe({id_from(*arguments_.id, arguments_.size, arguments_.rank), arguments_.rank, arguments_.size});
    }
    if (kind_ == Kind::kInitAll && arguments_.created) describe({local_id(), kNone, arguments_.size});
    // A place that is about to be used again may still hold a handle that came late.
    if (arguments_.created) collect_expected_members();
    if (!arguments_.comm) return;
    if (!(known_ = find_member(arguments_.comm, member_))) {
      collect_expected_members();
      known_ = find_member(arguments_.comm, member_);
    }
    if (!known_) return;
    if (uses_communicator()) complete(arguments_.comm, member_);
    describe(member_);
    row().seq = advance(1);
    // Now, because another thread may be given the same address before this call returns.
    if (kind_ == Kind::kDestroy) remove_member(arguments_.comm);
  }

  void complete(Comm comm, Member& member) const {
    if (member.device < 0 && !arguments_.from_nvtx && ask_library(comm, member)) update_member(comm, member);
  }

  int64_t advance(int step) {
    if (kind_ == Kind::kCollective) return count(arguments_.comm, Counter::kCollectives, 0, step);
    if (kind_ != Kind::kMessage || arguments_.peer < 0) return kNone;
    return count(arguments_.comm, row().role == Role::kSend ? Counter::kSends : Counter::kReceives, arguments_.peer,
                 step);
  }

  // No other rank has a counterpart to a call that failed.
  void reject() {
    if (row().seq != kNone) advance(-1);
    row().seq = kNone;
    row().role = Role::kNone;
  }

  // A handle that was made out of the probe's sight has a rank and a size, but no id.
  void adopt() {
    add_member(arguments_.comm, member_);
    complete(arguments_.comm, member_);
    describe(member_);
    row().seq = advance(1);
  }

  uint64_t child_id(Counter counter, uint64_t counted_by, uint64_t detail) const {
    const int64_t number = count(arguments_.comm, counter, counted_by);
    if (!member_.id || number < 0) return 0;
    return mix(mix(mix(member_.id, static_cast<uint64_t>(counter)), number), detail);
  }

  // Excluded ranks make no call, so only shrinks that exclude the same ranks can be counted together.
  uint64_t shrunk_id() const {
    uint64_t excluded = 0;
    for (int index = 0; arguments_.excluded && index < arguments_.excluded_count; ++index) {
      excluded += mix(0, arguments_.excluded[index]);
    }
    return child_id(Counter::kShrinks, excluded, excluded);
  }

  void add_created(bool ready) {
    if (kind_ == Kind::kInitAll) {
      for (int rank = 0; rank < arguments_.size; ++rank) {
        const int device = arguments_.devices ? arguments_.devices[rank] : rank;
        add_handle(arguments_.created + rank, {member_.id, rank, arguments_.size, device}, ready);
      }
    } else if (kind_ == Kind::kInit) {
      describe(add_handle(arguments_.created, member_, ready));
    } else if (kind_ == Kind::kSplit) {
      const uint64_t id = child_id(Counter::kSplits, 0, arguments_.color);
      if (arguments_.color != kNoColor) add_handle(arguments_.created, {id}, ready);
    } else {
      // The old and the new ranks of a grown communicator pass nothing in common from which to make an id.
      add_handle(arguments_.created, {kind_ == Kind::kShrink ? shrunk_id() : 0}, ready);
    }
  }

  Member add_handle(Comm* place, Member member, bool ready) const {
    if (Comm comm = __atomic_load_n(place, __ATOMIC_ACQUIRE)) {
      add_member(comm, member);
      if (ready) complete(comm, member);
    } else {
      expect_member(place, member);
    }
    return member;
  }

  Call<RcclApiRow> call_;
  const Kind kind_;
  const Arguments arguments_;
  Member member_;
  bool known_ = false;
};

// Not on the stack, because callbacks return between the beginning and the end.
HPCPROF_THREAD_LOCAL uint32_t depth;
HPCPROF_THREAD_LOCAL Invocation* open_call;
alignas(Invocation) HPCPROF_THREAD_LOCAL unsigned char storage[sizeof(Invocation)];

}  // namespace

Function function_named(std::string_view name) {
  size_t index = 0;
  while (index < std::size(functions) && name != functions[index].name.text) ++index;
  return static_cast<Function>(index);
}

Kind kind_of(Function function) { return functions[static_cast<size_t>(function)].kind; }

bool names_a_rank(Function function) {
  const Role role = functions[static_cast<size_t>(function)].role;
  return (role != Role::kNone && role != Role::kAllToAll && role != Role::kLoose) ||
         function == Function::ncclPutSignal || function == Function::ncclSignal;
}

void begin_call(Function function, const Arguments& arguments) {
  if (function == Function::kUnknown || depth++) return;
  KeepErrno keep;
  if (Thread* thread = Thread::current()) {
    open_call = new (storage) Invocation(*thread, functions[static_cast<size_t>(function)], arguments);
  }
}

void end_call(Function function, Result result) {
  if (function == Function::kUnknown || !depth) return;
  if (depth == 1 && open_call) {
    KeepErrno keep;
    open_call->end(result);
    open_call->~Invocation();
    open_call = nullptr;
  }
  --depth;
}

bool in_call() { return depth; }

void describe_call(const Member& member) {
  if (open_call) open_call->describe(member);
}

}  // namespace hpcprof::nccl
