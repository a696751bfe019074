// hpcprof's own annotations: the table that hpcprof.h, the Fortran module and the Python module look up.
#include "hpcprof.h"
#include "runtime/channels.hpp"
#include "runtime/containers.hpp"
#include "runtime/ranges.hpp"

namespace hpcprof::regions {
namespace {

static_assert(HPCPROF_THREAD == static_cast<int>(Scope::kThread) &&
              HPCPROF_PROCESS == static_cast<int>(Scope::kProcess) && HPCPROF_TASK == static_cast<int>(Scope::kTask));

// Programs that were built with an earlier header have these places in them.
static_assert(offsetof(hpcprof_table_v1, push) == 8 && offsetof(hpcprof_table_v1, resume) == 64);

constexpr MarkerSource kSource = MarkerSource::kHpcprof;
constexpr size_t kMaxTasks = 128 * 1024;

// A region's depth is the number that its thread, process or task had open, in all channels.
HPCPROF_THREAD_LOCAL int32_t pushed, begun;
std::atomic<int32_t> open_in_process;
HashMap<int32_t> open_in_task;
Mutex task_mutex;
pthread_once_t prepared = PTHREAD_ONCE_INIT;

int32_t count_in_task(uint64_t task, int32_t change) {
  KeepErrno keep;
  pthread_once(&prepared, [] {
    pthread_atfork([] { task_mutex.lock(); }, [] { task_mutex.unlock(); }, [] { task_mutex.unlock(); });
  });
  Lock lock(task_mutex);
  int32_t* open = open_in_task.insert(task, kMaxTasks);
  if (!open) return 0;
  const int32_t before = *open;
  if ((*open += change) <= 0) open_in_task.erase(task);
  return before;
}

Scope scope_of(int scope, uint64_t task) {
  return scope == HPCPROF_PROCESS ? Scope::kProcess : scope == HPCPROF_TASK && task ? Scope::kTask : Scope::kThread;
}

// Returns the count before the change.
int32_t count(Scope scope, uint64_t task, int32_t change) {
  if (scope == Scope::kTask) return count_in_task(task, change);
  if (scope == Scope::kProcess) return std::max(open_in_process.fetch_add(change, std::memory_order_relaxed), 0);
  const int32_t before = begun;
  begun = std::max(before + change, 0);
  return pushed + before;
}

void push(const char* name, size_t length) { pushed = ranges::push({kSource, nullptr, {name, length}}, begun) + 1; }

void pop() { pushed = std::max(ranges::pop(kSource, nullptr), 0); }

uint64_t begin(const char* name, size_t length, const char* channel, size_t channel_length, int asked, uint64_t task) {
  const Scope scope = scope_of(asked, task);
  return ranges::start({kSource, channels::named(channel, channel_length), {name, length}}, scope,
                       scope == Scope::kTask ? task : 0, count(scope, task, 1));
}

void end(uint64_t key, int scope, uint64_t task) {
  ranges::end(key);
  count(scope_of(scope, task), task, -1);
}

void mark(const char* name, size_t length, const char* channel, size_t channel_length) {
  Label* label = channels::named(channel, channel_length);
  // The core knows of the pushed ones, which are all in the default channel.
  ranges::mark({kSource, label, {name, length}}, begun + (label ? pushed : 0));
}

void mark_in_task(const char* name, size_t length, const char* channel, size_t channel_length, uint64_t task) {
  ranges::mark_in_task({kSource, channels::named(channel, channel_length), {name, length}}, task,
                       count_in_task(task, 0));
}

void switch_channel(const char* channel, size_t length, int on) {
  channels::turn(channels::named(channel, length), on);
}

void pause() { window::pause("hpcprof.pause"); }

}  // namespace

extern "C" __attribute__((visibility("default"))) const hpcprof_table_v1 hpcprof_api_v1 = {
    sizeof(hpcprof_table_v1), push, pop, begin, end, mark, switch_channel, pause, window::resume, mark_in_task};

}  // namespace hpcprof::regions
