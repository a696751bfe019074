#include "runtime/window.hpp"

#include <cstdio>

#include "generated/options.hpp"
#include "runtime/containers.hpp"
#include "runtime/thread.hpp"

namespace hpcprof::window {
namespace {

// The bits of `state`. The recorder knows the deadlines itself, so only the first two leave a row in `pauses`.
constexpr uint32_t kByProgram = 1, kOutsideRegion = 2, kOutsideDeadlines = 4, kDeadlineAhead = 8, kNoCollection = 16;
constexpr uint32_t kToAnnounce = kByProgram | kOutsideRegion, kClosed = kToAnnounce | kOutsideDeadlines | kNoCollection;

Mutex mutex;
int64_t from_ns, until_ns = kNever;
std::atomic<int64_t> next_deadline_ns{kNever};
std::atomic<int64_t> closed_at[2];  // by TimeUnit
bool ignores_pauses;
int64_t open_regions;

const char* cause;
int64_t pause_start_ns;
uint64_t last_key;
bool announced;

// With the mutex held.
void update_row(Thread* thread) {
  const bool paused = state & kToAnnounce;
  if (!thread || paused == announced) return;
  if ((announced = paused)) {
    PausesRow row;
    row.start = row.end = pause_start_ns;
    row.name = thread->text(0, cause, Priority::kDescription);
    thread->ring().begin(++last_key, row, TimeUnit::kNodeNs, Priority::kDescription);
  } else {
    thread->ring().end(PausesRow::kTable, last_key, node_ns(), TimeUnit::kNodeNs);
  }
}

// With the mutex held.
void change(uint32_t bits, bool set, const char* by = nullptr) {
  const uint32_t before = state, after = set ? before | bits : before & ~bits;
  if (!(before & kClosed) && (after & kClosed)) {
    closed_at[static_cast<int>(TimeUnit::kNodeNs)] = node_ns();
    if (settings.unit == TimeUnit::kCounter) closed_at[static_cast<int>(TimeUnit::kCounter)] = read_counter();
  }
  if (!(before & kToAnnounce) && (after & kToAnnounce)) cause = by, pause_start_ns = node_ns();
  state = after;
}

void pass_deadlines() {
  const int64_t now_ns = node_ns();
  // A call that the whole window fell into has begun before this, and so is kept.
  if (now_ns >= from_ns) change(kOutsideDeadlines, false);
  if (now_ns < from_ns || now_ns >= until_ns) change(kOutsideDeadlines, true);
  next_deadline_ns = now_ns < from_ns ? from_ns : now_ns < until_ns ? until_ns : kNever;
  change(kDeadlineAhead, next_deadline_ns != kNever);
}

template <class Change>
void on_request(Change make) {
  Thread* thread = Thread::current();  // first: its first ring announces the state before the change
  if (!thread) return;
  KeepErrno keep;
  is_open();
  Lock lock(mutex);
  make();
  update_row(thread);
}

bool is_on(const char* name) { return variable(name) && *variable(name) == '1'; }

}  // namespace

void configure() {
  ignores_pauses = is_on(kIgnorePausesVariable);
  if (is_on(kStartPausedVariable)) change(kByProgram, true, "--start-paused");
  if (variable(kRegionVariable)) change(kOutsideRegion, true, "--region");
  long long from, until;
  if (variable(kWindowVariable) && std::sscanf(variable(kWindowVariable), "%lld %lld", &from, &until) == 2) {
    from_ns = from, until_ns = until;
    pass_deadlines();
  }
  pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
}

int64_t look(TimeUnit unit) {
  if ((state & kDeadlineAhead) && node_ns() >= next_deadline_ns) {
    Lock lock(mutex);
    if (node_ns() >= next_deadline_ns) pass_deadlines();
  }
  return state & kClosed ? closed_at[static_cast<int>(unit)].load() : kNever;
}

void pause(const char* by) {
  if (!ignores_pauses) on_request([&] { change(kByProgram, true, by); });
}

void resume() {
  on_request([] { change(kByProgram, false); });
}

void enter_region() {
  on_request([] { ++open_regions, change(kOutsideRegion, false); });
}

void leave_region() {
  on_request([] {
    if (open_regions && !--open_regions) change(kOutsideRegion, true, "--region");
  });
}

void begin_collection(bool paused) {
  resume();
  if (paused) on_request([] { change(kByProgram, true, "start_paused"); });
  Lock lock(mutex);
  change(kNoCollection, false);
}

void end_collection() {
  Lock lock(mutex);
  change(kNoCollection, true);
}

bool between_collections() { return state.load(std::memory_order_relaxed) & kNoCollection; }

void announce() {
  Lock lock(mutex);
  update_row(Thread::current());
}

void forget_after_fork() { announced = false; }

}  // namespace hpcprof::window
