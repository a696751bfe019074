#include "runtime/ranges.hpp"

#include "generated/options.hpp"
#include "runtime/channels.hpp"
#include "runtime/containers.hpp"

namespace hpcprof::ranges {
namespace {

constexpr size_t kMaxRecordedDepth = 4096;
constexpr size_t kMaxStacks = 4096;
constexpr uint64_t kKeysPerBlock = 1 << 16;
// Bits of a key: --region selects this instance; its channel was off when it began.
constexpr uint64_t kSelected = uint64_t{1} << 62, kUnrecorded = uint64_t{1} << 61;

// `keys` may be shorter than `depth`: deeper ranges are only counted, so that each pop still meets its own push.
struct Stack {
  int32_t depth;
  Array<uint64_t> keys;
};

HPCPROF_THREAD_LOCAL HashMap<Stack> stacks;  // by source and channel
HPCPROF_THREAD_LOCAL uint64_t last_key;
std::atomic<uint64_t> last_block;
pthread_once_t prepared = PTHREAD_ONCE_INIT;
pthread_key_t exit_key;

std::string_view selected_name;
const char* selected_instances;
std::atomic<uint64_t> instances_seen;

// Threads take keys in blocks, so as not to contend for a counter.
uint64_t new_key() {
  if (last_key % kKeysPerBlock == 0) last_key = last_block.fetch_add(kKeysPerBlock, std::memory_order_relaxed);
  return ++last_key;
}

uint64_t stack_key(MarkerSource source, const Label* channel) {
  return (reinterpret_cast<uintptr_t>(channel) << 3) + static_cast<uint64_t>(source) + 1;
}

void release_stacks(void*) {
  stacks.for_each([](uint64_t, Stack stack) { stack.keys.release(); });
  stacks.release();
}

Stack* stack_for(uint64_t key) {
  if (Stack* stack = stacks.find(key)) return stack;
  KeepErrno keep;
  static bool has_exit_key;
  pthread_once(&prepared, [] { has_exit_key = pthread_key_create(&exit_key, release_stacks) == 0; });
  if (has_exit_key) pthread_setspecific(exit_key, &stacks);
  return stacks.insert(key, kMaxStacks);
}

// In a list such as "2-4,9".
bool is_listed(uint64_t number, const char* list) {
  for (char* rest; *list; list = rest + (*rest != '\0')) {
    const uint64_t first = std::strtoull(list, &rest, 10);
    const uint64_t last = *rest == '-' ? std::strtoull(rest + 1, &rest, 10) : first;
    if (first <= number && number <= last) return true;
  }
  return false;
}

bool is_selected(Text name) {
  if (selected_name.empty() || !(name == selected_name)) return false;
  const uint64_t instance = ++instances_seen;
  return !selected_instances || is_listed(instance, selected_instances);
}

Thread* thread_for(const Marker& marker) {
  return wanted<MarkerApiRow>() && channels::is_on(marker.channel) ? Thread::current() : nullptr;
}

MarkerApiRow row_for(Thread& thread, const Marker& marker, int32_t depth) {
  MarkerApiRow row;
  row.name = text_of(thread, 0, marker.name);
  row.domain = text_of(thread, 1, marker.channel);
  row.category = text_of(thread, 2, marker.category);
  row.tid = thread.id();
  row.kind = marker.kind;
  row.source = marker.source;
  row.depth = depth;
  row.color = marker.color;
  row.payload_type = marker.payload_type;
  row.payload = marker.payload;
  window::is_open();
  row.start = row.end = now();
  return row;
}

void count_as_dropped() {
  if (Thread* thread = Thread::current()) thread->ring().drop();
}

}  // namespace

void configure() {
  hold_labels_across_fork();
  channels::configure();
  const char* name = variable(kRegionVariable);
  if (!name || !(name = strdup(name))) return;
  selected_name = name;
  if (const char* list = variable(kInstancesVariable)) selected_instances = strdup(list);
}

void mark(const Marker& marker, int32_t outer) {
  if (Echo::is_on()) return;
  Thread* thread = thread_for(marker);
  if (!thread) return;
  const Stack* stack = stacks.find(stack_key(marker.source, marker.channel));
  MarkerApiRow row = row_for(*thread, marker, outer + (stack ? stack->depth : 0));
  row.kind = MarkerKind::kMark;
  thread->write(row);
}

void mark_in_task(const Marker& marker, uint64_t task, int32_t depth) {
  Thread* thread = Echo::is_on() ? nullptr : thread_for(marker);
  if (!thread) return;
  MarkerApiRow row = row_for(*thread, marker, depth);
  row.kind = MarkerKind::kMark;
  row.scope = Scope::kTask;
  row.task = task;
  thread->write(row);
}

int push(const Marker& marker, int32_t outer) {
  if (Echo::is_on()) return 0;
  Stack* stack = stack_for(stack_key(marker.source, marker.channel));
  if (!stack || stack->depth == INT32_MAX) {
    count_as_dropped();
    return -1;
  }
  const size_t recorded = stack->keys.size();
  if (recorded == static_cast<size_t>(stack->depth) && recorded < kMaxRecordedDepth && stack->keys.push(0)) {
    stack->keys.back() = start(marker, Scope::kThread, 0, outer + stack->depth);
  } else {
    count_as_dropped();
  }
  return stack->depth++;
}

int pop(MarkerSource source, Label* channel) {
  if (Echo::is_on()) return 0;
  Stack* stack = stacks.find(stack_key(source, channel));
  if (!stack || stack->depth == 0) {
    count_unmatched_pop();
    return -1;
  }
  if (stack->keys.size() == static_cast<size_t>(stack->depth)) {
    end(stack->keys.back());
    stack->keys.pop();
  }
  return --stack->depth;
}

uint64_t start(const Marker& marker, Scope scope, uint64_t task, int32_t depth) {
  uint64_t key = new_key();
  if (Echo::is_on()) return key | kUnrecorded;
  if (is_selected(marker.name)) key |= kSelected, window::enter_region();
  Thread* thread = thread_for(marker);
  if (!thread) return key | kUnrecorded;
  MarkerApiRow row = row_for(*thread, marker, depth);
  row.scope = scope;
  row.task = task;
  thread->begin(key, row);
  return key;
}

void end(uint64_t key) {
  if (Thread* thread = key && !(key & kUnrecorded) ? Thread::current() : nullptr) thread->end<MarkerApiRow>(key);
  if (key & kSelected) window::leave_region();
}

void count_unmatched_pop() {
  if (Thread* thread = wanted<MarkerApiRow>() ? Thread::current() : nullptr) thread->ring().count_unmatched_pop();
}

void give_name(Named named, uint64_t id, Text name) {
  if (Thread* thread = Thread::current()) {
    GivenNamesRow row;
    row.named = named;
    row.id = id;
    row.name = text_of(*thread, 0, name);
    thread->write(row);
  }
}

}  // namespace hpcprof::ranges
