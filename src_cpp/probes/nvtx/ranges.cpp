#include "probes/nvtx/ranges.hpp"

#include "runtime/containers.hpp"

namespace hpcprof::nvtx {
namespace {

constexpr size_t kMaxRecordedDepth = 4096;
constexpr size_t kMaxDomains = 4096;
constexpr uint64_t kKeysPerBlock = 1 << 16;

// `keys` may be shorter than `depth`: deeper ranges are only counted, so that each pop still meets its own push.
struct Stack {
  int32_t depth;
  Array<uint64_t> keys;
};

HPCPROF_THREAD_LOCAL HashMap<Stack> stacks;  // by domain
HPCPROF_THREAD_LOCAL uint64_t last_key;
std::atomic<uint64_t> last_block;
std::atomic<bool> warned_of_pop;
pthread_once_t prepared = PTHREAD_ONCE_INIT;
pthread_key_t exit_key;

// Threads take keys in blocks, so as not to contend for a counter.
uint64_t new_key() {
  if (last_key % kKeysPerBlock == 0) last_key = last_block.fetch_add(kKeysPerBlock, std::memory_order_relaxed);
  return ++last_key;
}

uint64_t key_of(const Label* domain) { return reinterpret_cast<uintptr_t>(domain) + 1; }

void release_stacks(void*) {
  stacks.for_each([](uint64_t, Stack stack) { stack.keys.release(); });
  stacks.release();
}

Stack* stack_for(const Label* domain) {
  if (Stack* stack = stacks.find(key_of(domain))) return stack;
  KeepErrno keep;
  static bool has_exit_key;
  pthread_once(&prepared, [] { has_exit_key = pthread_key_create(&exit_key, release_stacks) == 0; });
  if (has_exit_key) pthread_setspecific(exit_key, &stacks);
  return stacks.insert(key_of(domain), kMaxDomains);
}

MarkerApiRow row_for(Thread& thread, MarkerKind kind, Label* domain, Message message, int32_t depth) {
  MarkerApiRow row;
  row.name = text_of(thread, 0, message);
  row.domain = text_of(thread, 1, domain);
  row.tid = thread.id();
  row.kind = kind;
  row.depth = depth;
  row.start = row.end = now();
  return row;
}

void begin(uint64_t key, Label* domain, Message message, int32_t depth) {
  if (Thread* thread = wanted<MarkerApiRow>() ? Thread::current() : nullptr) {
    thread->ring().begin(key, row_for(*thread, MarkerKind::kRange, domain, message, depth), settings.unit);
  }
}

void count_as_dropped() {
  if (Thread* thread = Thread::current()) thread->ring().drop();
}

}  // namespace

void mark(Label* domain, Message message) {
  const Stack* stack = stacks.find(key_of(domain));
  if (Thread* thread = Thread::current()) {
    thread->write(row_for(*thread, MarkerKind::kMark, domain, message, stack ? stack->depth : 0));
  }
}

int push(Label* domain, Message message) {
  Stack* stack = stack_for(domain);
  if (!stack || stack->depth == INT32_MAX) {
    count_as_dropped();
    return -1;
  }
  const size_t recorded = stack->keys.size();
  if (recorded == static_cast<size_t>(stack->depth) && recorded < kMaxRecordedDepth && stack->keys.push(new_key())) {
    begin(stack->keys.back(), domain, message, stack->depth);
  } else {
    count_as_dropped();
  }
  return stack->depth++;
}

int pop(Label* domain) {
  Stack* stack = stacks.find(key_of(domain));
  if (!stack || stack->depth == 0) {
    if (Thread* thread = warned_of_pop.exchange(true) ? nullptr : Thread::current()) {
      thread->note("warning", "A range was popped where its thread and domain had none open; that was ignored.");
    }
    return -1;
  }
  if (stack->keys.size() == static_cast<size_t>(stack->depth)) {
    end(stack->keys.back());
    stack->keys.pop();
  }
  return --stack->depth;
}

uint64_t start(Label* domain, Message message) {
  const uint64_t key = new_key();
  begin(key, domain, message, 0);
  return key;
}

void end(uint64_t id) {
  if (Thread* thread = id && wanted<MarkerApiRow>() ? Thread::current() : nullptr)
    thread->ring().end(MarkerApiRow::kTable, id, now(), settings.unit);
}

}  // namespace hpcprof::nvtx
