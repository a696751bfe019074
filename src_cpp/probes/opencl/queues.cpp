#include "probes/opencl/queues.hpp"

namespace hpcprof::opencl {
namespace {

// OpenCL does not say when a queue dies, and its events can be asked for their times after its last release. So an
// entry stays until its address is used again.
constexpr size_t kMaxQueues = 64 * 1024;

struct QueueState {
  uint64_t number;
  Device device;
  bool in_order;
  bool timed;
  bool disguised;
  Disguise disguise;
};

HashMap<QueueState> queues;
uint64_t last_number;

QueueState remember(Queue queue, const Disguise* disguise) {
  const auto flags = query<Ulong>(library.clGetCommandQueueInfo, queue, kQueueProperties);
  QueueState state{0,
                   query<Device>(library.clGetCommandQueueInfo, queue, kQueueDevice),
                   !(flags & kQueueOutOfOrder),
                   (flags & kQueueProfiling) != 0,
                   disguise != nullptr,
                   disguise ? *disguise : Disguise{}};
  StateLock lock;
  if (QueueState* entry = queues.insert(key_of(queue), kMaxQueues)) {
    state.number = ++last_number;
    *entry = state;
  }
  return state;
}

}  // namespace

bool wants_profiling(Ulong flags) {
  StateLock lock;
  return !(flags & (kQueueProfiling | kQueueOnDevice)) && queues.size() < kMaxQueues;
}

bool wants_profiling(const Ulong* list, Disguise& disguise, PropertyList& with_profiling) {
  size_t length = 0;
  Ulong* flags = nullptr;
  for (; list && list[length]; length += 2) {
    if (length + 5 > PropertyList::kCapacity) return false;
    std::copy_n(list + length, 2, with_profiling.words + length);
    if (list[length] == kQueueProperties) flags = &with_profiling.words[length + 1];
  }
  if (!wants_profiling(flags ? *flags : 0)) return false;
  disguise = {true, {{}, list ? length + 1 : 0}};
  std::copy_n(list, disguise.list.count, disguise.list.words);
  if (flags) {
    *flags |= kQueueProfiling;
  } else {
    with_profiling.words[length++] = kQueueProperties;
    with_profiling.words[length++] = kQueueProfiling;
  }
  with_profiling.words[length] = 0;
  with_profiling.count = length + 1;
  return true;
}

void add_queue(Thread& thread, Queue queue, const Disguise* disguise) {
  find_device(thread, remember(queue, disguise).device);
}

Stream stream_of(Thread& thread, Queue queue) {
  QueueState state{};
  {
    StateLock lock;
    if (const QueueState* known = queues.find(key_of(queue))) state = *known;
  }
  if (!state.number) state = remember(queue, nullptr);
  return {state.number, find_device(thread, state.device), state.in_order && state.number, state.timed};
}

bool is_disguised(Queue queue, Disguise* disguise) {
  StateLock lock;
  const QueueState* state = queues.find(key_of(queue));
  if (state && disguise) *disguise = state->disguise;
  return state && state->disguised;
}

}  // namespace hpcprof::opencl
