#include "probes/nccl/own_ranges.hpp"

#include "probes/nccl/calls.hpp"
#include "probes/nccl/library.hpp"
#include "probes/nvtx/message.hpp"
#include "runtime/containers.hpp"

namespace hpcprof::nccl {
namespace {

// Payloads as of NCCL 2.25. `hash` is its id for a communicator, the same on every rank. Before that version a
// transfer's payload starts at `bytes`.
struct Transfer {
  uint64_t hash;
  size_t bytes;
  int peer;  // or the root; absent from an all-gather and an all-to-all
};

struct Signal {
  uint64_t hash;
  int peer;
};

struct Membership {
  uint64_t hash;
  int size, rank, device;
};

struct LocalMembership {
  uint64_t hash;
  int size;
};

struct Offspring {
  uint64_t hash;
  Membership parent;
};

template <class Fields>
bool read(const nvtx::Payload* payload, Fields& fields) {
  const bool fits = payload && payload->data && payload->size >= sizeof fields;
  if (fits) std::memcpy(&fields, payload->data, sizeof fields);
  return fits;
}

struct OpenRanges {
  int depth;
  bool recorded;  // the outermost
  Function function;
  Result result;
};
HPCPROF_THREAD_LOCAL OpenRanges ranges;

// What the ranges of the functions that make communicators have said.
struct Announcements {
  Mutex mutex;
  int device = -1;
  bool several_devices = false;
  bool warned = false;
  // A communicator that is made in a group, or without blocking, has no hash yet when its range ends.
  size_t hashless_count = 0;
  Member hashless;
} announcements;

Comm handle_for(uint64_t hash) { return reinterpret_cast<Comm>(hash); }
Member member_from(const Membership& fields) { return {fields.hash, fields.rank, fields.size, fields.device}; }

// The ranks that one process has in a communicator share its hash, so nothing says whose a call is.
Member shared(uint64_t hash, int size) {
  if (Thread* thread = announcements.warned ? nullptr : Thread::current()) {
    announcements.warned = true;
    thread->note("warning",
                 "A process drives several GPUs through a statically linked NCCL, which does not say whose each call "
                 "is. Those calls are not matched across ranks; link NCCL dynamically to match them.");
  }
  return {hash, kNone, size, kNone, false};
}

void announce(const Member& member, int local_ranks = 1) {
  Lock lock(announcements.mutex);
  if (local_ranks > 1 || (announcements.device >= 0 && member.device >= 0 && announcements.device != member.device)) {
    announcements.several_devices = true;
  }
  if (member.device >= 0) announcements.device = member.device;
  if (!member.id) {
    announcements.hashless = announcements.hashless_count++ ? Member{} : member;
    return;
  }
  Member earlier;
  const bool again = find_member(handle_for(member.id), earlier) &&
                     (!earlier.countable || earlier.rank != member.rank || earlier.device != member.device);
  add_member(handle_for(member.id), again || local_ranks > 1 ? shared(member.id, member.size) : member);
}

// A hash that no range has announced belongs to a communicator that was announced without one.
void meet(uint64_t hash) {
  Member member;
  if (find_member(handle_for(hash), member)) return;
  Lock lock(announcements.mutex);
  if (find_member(handle_for(hash), member)) return;
  if (announcements.hashless_count == 1) member = announcements.hashless;
  const bool certain = member.device >= 0;
  if (announcements.hashless_count) --announcements.hashless_count;
  announcements.hashless = {};
  member.id = hash;
  add_member(handle_for(hash), announcements.several_devices && !certain ? shared(hash, 0) : member);
}

bool has_third_field(Function function) {
  return function != Function::ncclAllGather && function != Function::ncclAllGatherConfig &&
         function != Function::ncclAlltoAll && function != Function::ncclAlltoAllConfig;
}

// False where the payload shows a null communicator, which is the one failure that a range lets on.
bool read_transfer(Function function, const nvtx::Payload& payload, Arguments& arguments) {
  Transfer fields{};
  bool has_hash = true;
  if (Signal signal{}; function == Function::ncclSignal || function == Function::ncclWaitSignal) {
    read(&payload, signal);
    fields = {signal.hash, 0, signal.peer};
  } else {
    has_hash = payload.size >= (has_third_field(function) ? sizeof fields : offsetof(Transfer, peer));
    const size_t skipped = has_hash ? 0 : offsetof(Transfer, bytes);
    std::memcpy(reinterpret_cast<char*>(&fields) + skipped, payload.data,
                std::min(payload.size, sizeof fields - skipped));
  }
  arguments.count = fields.bytes;
  if (names_a_rank(function)) arguments.peer = fields.peer;
  arguments.comm = handle_for(fields.hash);
  if (fields.hash) meet(fields.hash);
  return fields.hash || !has_hash;
}

// The payload of a function that makes or ends a communicator.
void read_lifetime(Function function, const nvtx::Payload* payload) {
  const Kind kind = kind_of(function);
  Membership fields;
  if (LocalMembership local; kind == Kind::kInitAll && read(payload, local)) {
    describe_call({local.hash, kNone, local.size});
    announce({local.hash, 0, local.size}, local.size);
  } else if (Offspring child; (kind == Kind::kSplit || kind == Kind::kGrow) && read(payload, child)) {
    // The rank and size are the parent's in a split, and not yet settled in a grow.
    if (kind == Kind::kSplit) describe_call(member_from(child.parent));
    announce({child.hash, kNone, 0, child.parent.device});
  } else if (kind != Kind::kInitAll && read(payload, fields)) {
    describe_call(member_from(fields));
    if (kind == Kind::kInit) announce(member_from(fields));
    if (kind == Kind::kShrink) announce({0, kNone, 0, fields.device});
    if (kind == Kind::kDestroy) remove_member(handle_for(fields.hash));
  } else if (uint64_t hash; function == Function::ncclCommFinalize && read(payload, hash)) {
    Member member{hash};
    find_member(handle_for(hash), member);
    describe_call(member);
  }
}

std::string_view name_in(const nvtx::Attributes* attributes) {
  const Text message = nvtx::message_in(attributes);
  if (!message.value) return {};
  if (message.form == Text::kLabel) return static_cast<const Label*>(message.value)->name.text;
  return message.form == Text::kBytes ? static_cast<const char*>(message.value) : "";
}

const nvtx::Payload* payload_in(const nvtx::Attributes& attributes) {
  if (attributes.payload_type != nvtx::kExtendedPayload) return nullptr;
  const auto* payload = reinterpret_cast<const nvtx::Payload*>(attributes.payload);
  return payload && payload->data ? payload : nullptr;
}

void begin(Function function, const nvtx::Payload* payload) {
  KeepErrno keep;
  Arguments arguments;
  arguments.from_nvtx = true;
  const bool transfers = kind_of(function) <= Kind::kOther;
  ranges.recorded = true;
  ranges.function = function;
  ranges.result = payload && transfers && !read_transfer(function, *payload, arguments) ? kInvalidArgument : kSuccess;
  if (Thread* thread = payload ? Thread::current() : nullptr) note_hidden_library(*thread);
  begin_call(function, arguments);
  if (!transfers) read_lifetime(function, payload);
}

}  // namespace

int push_range(const nvtx::Attributes* attributes) {
  if (ranges.depth++ == 0 && !in_call()) {
    const Function function = function_named(name_in(attributes));
    if (function != Function::kUnknown) begin(function, payload_in(*attributes));
  }
  return ranges.depth - 1;
}

int pop_range(const nvtx::Payload* payload) {
  if (ranges.depth == 0) return -1;
  if (ranges.depth == 1 && ranges.recorded) {
    KeepErrno keep;
    if (kind_of(ranges.function) > Kind::kOther) read_lifetime(ranges.function, payload);
    end_call(ranges.function, ranges.result);
    ranges.recorded = false;
  }
  return --ranges.depth;
}

void forget_announcements() { announcements = {}; }

}  // namespace hpcprof::nccl
