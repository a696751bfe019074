// A team's threads add up their waits, and the thread that leads it collects the sums when the region ends. So a region
// is one row however many threads it has. The leader also ends the others' last wait: libomp tells them that it is over
// only when the next region begins.
#include "probes/openmp/teams.hpp"

#include <new>

#include "runtime/containers.hpp"
#include "runtime/elf_object.hpp"
#include "runtime/loaded_objects.hpp"
#include "runtime/thread.hpp"

namespace hpcprof::openmp {
namespace {

Name parallel_name{"omp parallel"}, teams_name{"omp teams"};
Name barrier_name{"omp barrier"}, implicit_barrier_name{"omp implicit barrier"}, reduction_name{"omp reduction"};
Name taskwait_name{"omp taskwait"}, taskgroup_name{"omp taskgroup"};
Name loop_name{"omp for"}, sections_name{"omp sections"}, single_name{"omp single"}, scope_name{"omp scope"};
Name workshare_name{"omp workshare"}, distribute_name{"omp distribute"};

// Its items never move and are never freed, since other threads point to them. Each has cache lines of its own.
template <class Item>
class Stack {
 public:
  // Null if memory ran out, until that push has been popped.
  Item* top() const { return missing_ || !top_ ? nullptr : &top_->item; }

  // The item is as its last use left it.
  Item* push() {
    Node*& next = top_ ? top_->inner : first_;
    if (!next && !missing_) {
      KeepErrno keep;
      if (void* memory = aligned_alloc(alignof(Node), sizeof(Node))) next = new (memory) Node{{}, top_, nullptr};
    }
    if (next && !missing_) return &(top_ = next)->item;
    ++missing_;
    if (Thread* thread = Thread::current()) thread->ring().drop();
    return nullptr;
  }

  void pop() {
    if (missing_) {
      --missing_;
    } else if (top_) {
      top_ = top_->outer;
    }
  }

  void clear() { top_ = nullptr, missing_ = 0; }

 private:
  struct alignas(128) Node {
    Item item;
    Node *outer, *inner;
  };
  Node *first_, *top_;
  size_t missing_;
};

struct Team;

// One thread's part in one region.
struct Member {
  // Twice the time waited. During a wait it is odd and less twice the start, so that one exchange takes it all.
  std::atomic<int64_t> account;
  Thread* thread;
  uint32_t outer_call;
  Name *wait_name, *work_name;
  OpenmpRow wait, work;
  OpenmpRow region;  // what its rows have in common
  Team* led;
  bool hidden;
};

struct Team {
  OpenmpRow row;
  Name* name;
  Array<Member*> members;
  uint32_t outer_call;
  bool hidden;  // the runtime's own
};

// A wait is set aside while its thread runs other tasks.
struct Wait {
  const Data* task;
  Name* name;
  const void* site;
  Member* member;  // null if it is not recorded
  bool active;
};

struct State {
  Stack<Team> teams;
  Stack<Member> members;
  Stack<Wait> waits;
  Member alone;  // outside any region
  State* next_idle;
};

HPCPROF_THREAD_LOCAL State* own_state;
pthread_key_t exit_key;
Mutex idle_mutex;
State* idle;
uintptr_t runtime_low, runtime_size;

void release(void* released) {
  auto* state = static_cast<State*>(released);
  own_state = nullptr;
  state->teams.clear(), state->members.clear(), state->waits.clear();
  Lock lock(idle_mutex);
  state->next_idle = idle;
  idle = state;
}

State* current_state() {
  if (__builtin_expect(own_state != nullptr, true)) return own_state;
  KeepErrno keep;
  {
    Lock lock(idle_mutex);
    if ((own_state = idle)) idle = idle->next_idle;
  }
  if (!own_state) own_state = static_cast<State*>(std::calloc(1, sizeof(State)));
  pthread_setspecific(exit_key, own_state);
  return own_state;
}

Member& innermost(State& state) { return state.members.top() ? *state.members.top() : state.alone; }

bool each_thread_wanted() { return wanted<OpenmpRow>(kRuntimeCall); }

void write(Thread& thread, OpenmpRow row, Name& name, int64_t end) {
  row.name = thread.name(name);
  row.end = end;
  thread.write(row);
}

void start_row(OpenmpRow& row, const Member& member, Thread& thread, OpenmpKind kind, const void* site) {
  row = member.region;
  row.kind = kind;
  row.tid = thread.id();
  if (site) row.site = reinterpret_cast<uintptr_t>(site);
  window::is_open();
  row.start = now();
}

void end_work(Member& member) {
  if (Thread* thread = member.work_name ? Thread::current() : nullptr) {
    write(*thread, member.work, *member.work_name, now());
  }
  member.work_name = nullptr;
}

void start_waiting(Wait& wait) {
  Thread* thread = wait.member && !wait.active ? Thread::current() : nullptr;
  if (!thread) return;
  Member& member = *wait.member;
  wait.active = true;
  member.thread = thread;
  member.wait_name = wait.name;
  start_row(member.wait, member, *thread, OpenmpKind::kWait, wait.site);
  member.wait.name = thread->name(*wait.name);
  member.outer_call = thread->ring().enter(member.wait, settings.unit);
  const int64_t waited = member.account.load(std::memory_order_relaxed);
  member.account.store(waited - 2 * member.wait.start + 1, std::memory_order_release);
}

void stop_waiting(Wait& wait) {
  if (!wait.active) return;
  wait.active = false;
  Member& member = *wait.member;
  member.thread->ring().leave(member.outer_call);
  int64_t account = member.account.load(std::memory_order_relaxed);
  if (!(account & 1)) return;  // the leader has ended it
  const int64_t end = now();
  if (member.account.compare_exchange_strong(account, account - 1 + 2 * end) && each_thread_wanted()) {
    write(*member.thread, member.wait, *wait.name, end);
  }
}

// By the leader, once all have arrived and before any can join another team.
void settle(Team& team, Thread& thread) {
  const int64_t end = team.row.end = now();
  int64_t waited = 0;
  for (size_t index = 0; index < std::min<size_t>(team.row.threads, team.members.size()); ++index) {
    Member* member = team.members[index];
    if (!member || member->region.correlation != team.row.correlation) continue;
    const int64_t account = member->account.exchange(0, std::memory_order_acquire);
    waited += (account >> 1) + (account & 1 ? end : 0);
    if (!(account & 1)) continue;
    member->thread->ring().hide_calls_from(member->outer_call);
    if (each_thread_wanted()) write(thread, member->wait, *member->wait_name, end);
  }
  const double whole = static_cast<double>(end - team.row.start) * team.row.threads;
  if (whole > 0) team.row.wait_ppm = static_cast<uint32_t>(std::clamp(waited / whole, 0.0, 1.0) * 1e6 + 0.5);
}

void on_parallel_begin(Data*, const void*, Data* parallel, unsigned requested, int flags, const void* site) {
  parallel->pointer = nullptr;
  State* state = current_state();
  Thread* thread = Thread::current();
  Team* team = state && thread ? state->teams.push() : nullptr;
  if (!team) return;
  parallel->pointer = team;
  const Member* outer = state->members.top();
  // libomp opens regions for its helper threads and inside each team of a league. A nested region of the program's can
  // have its return address in the runtime too, after a tail call.
  team->hidden = (!site && outer) || (!outer && reinterpret_cast<uintptr_t>(site) - runtime_low < runtime_size);
  team->name = flags & kLeague ? &teams_name : &parallel_name;
  if (const size_t known = team->members.size(); known < requested) {
    KeepErrno keep;
    if (team->members.resize(requested)) std::fill(team->members.begin() + known, team->members.end(), nullptr);
  }
  OpenmpRow& row = team->row = {};
  row.correlation = next_correlation();
  row.depth = outer ? outer->region.depth : 0;
  row.site = reinterpret_cast<uintptr_t>(site);
  row.threads = requested;
  if (team->hidden) return;
  row.kind = OpenmpKind::kRegion;
  row.name = thread->name(*team->name);
  row.tid = thread->id();
  window::is_open();
  row.start = now();
  team->outer_call = thread->ring().enter(row, settings.unit);
}

void on_parallel_end(Data*, Data*, int, const void*) {
  State* state = own_state;
  if (!state) return;
  Team* team = state->teams.top();
  if (Thread* thread = team && !team->hidden ? Thread::current() : nullptr) {
    thread->ring().leave(team->outer_call);
    write(*thread, team->row, *team->name, team->row.end ? team->row.end : now());
  }
  state->teams.pop();
}

void join(State& state, Team* team, unsigned size, unsigned index) {
  Member* member = state.members.push();
  if (!member) return;
  member->account.store(0, std::memory_order_relaxed);
  member->work_name = nullptr;
  member->hidden = !team || team->hidden;
  member->led = team == state.teams.top() ? team : nullptr;
  member->region = {};
  if (!team) return;
  member->region.correlation = team->row.correlation;
  member->region.site = team->row.site;
  member->region.depth = team->row.depth + !team->hidden;
  if (member->led) team->row.threads = size;
  if (index >= team->members.size()) {
    if (Thread* thread = member->hidden ? nullptr : Thread::current()) thread->ring().drop();
    member->hidden = true;
  } else if (team->members[index] != member) {  // the same threads usually come again, and these share cache lines
    team->members[index] = member;
  }
}

void on_implicit_task(Endpoint endpoint, Data* parallel, Data*, unsigned size, unsigned index, int flags) {
  if (endpoint == kBegin) {
    auto* team = static_cast<Team*>(parallel ? parallel->pointer : nullptr);
    if (State* state = team || !(flags & kInitialTask) ? current_state() : nullptr) join(*state, team, size, index);
  } else if (State* state = own_state) {
    if (Member* member = state->members.top()) {
      end_work(*member);
      if (Thread* thread = member->led && !member->hidden ? Thread::current() : nullptr) settle(*member->led, *thread);
    }
    state->members.pop();
  }
}

Name& name_of(Sync kind) {
  switch (kind) {
    case kExplicitBarrier:
      return barrier_name;
    case kTaskwait:
      return taskwait_name;
    case kTaskgroup:
      return taskgroup_name;
    case kReduction:
      return reduction_name;
    default:
      return implicit_barrier_name;
  }
}

void on_wait(Sync kind, Endpoint endpoint, Data*, Data* task, const void* site) {
  State* state = current_state();
  if (!state) return;
  if (endpoint == kBegin) {
    Member& member = innermost(*state);
    const bool for_tasks = kind == kTaskwait || kind == kTaskgroup;
    if (!for_tasks) end_work(member);  // in code from GCC, nothing marks the end of `single`
    if (Wait* outer = state->waits.top()) stop_waiting(*outer);
    Wait* wait = state->waits.push();
    if (!wait) return;
    const bool recorded = for_tasks || (&member != &state->alone && !member.hidden);
    *wait = {task, &name_of(kind), site, recorded ? &member : nullptr, false};
    start_waiting(*wait);
  } else if (endpoint == kEnd) {
    if (Wait* wait = state->waits.top()) stop_waiting(*wait);
    state->waits.pop();
  }
}

void on_task_schedule(Data* prior, int, Data* next) {
  Wait* wait = own_state && next ? own_state->waits.top() : nullptr;
  if (wait && next == wait->task) {
    start_waiting(*wait);
  } else if (wait && prior == wait->task) {
    stop_waiting(*wait);
  }
}

Name& name_of(Work kind) {
  switch (kind) {
    case kSections:
      return sections_name;
    case kSingleExecutor:
      return single_name;
    case kWorkshare:
      return workshare_name;
    case kDistribute:
      return distribute_name;
    case kScope:
      return scope_name;
    default:  // OpenMP 5.2 has a kind for each schedule
      return loop_name;
  }
}

void on_work(Work kind, Endpoint endpoint, Data*, Data*, uint64_t, const void* site) {
  State* state = kind == kTaskloop ? nullptr : current_state();  // which only creates tasks
  if (!state) return;
  Member& member = innermost(*state);
  end_work(member);  // these do not nest within one region
  if (Thread* thread = endpoint == kBegin && kind != kSingleOther ? Thread::current() : nullptr) {
    member.work_name = &name_of(kind);
    start_row(member.work, member, *thread, OpenmpKind::kWork, site);
  }
}

void find_runtime(const void* inside) {
  for_each_object([&](const dl_phdr_info& info) {
    const ElfObject object(info);
    // Linked into the executable, it cannot be told from the program.
    if (object.contains(inside) && *info.dlpi_name)
      runtime_low = object.low(), runtime_size = object.high() - object.low();
    return true;
  });
}

}  // namespace

const char* trace_teams(SetCallback set) {
  pthread_key_create(&exit_key, release);
  pthread_atfork(nullptr, nullptr, [] { idle = nullptr, idle_mutex.reset(); });
  find_runtime(reinterpret_cast<const void*>(set));
  const auto always = [&](Callback which, auto* callback) {
    if (set(which, reinterpret_cast<Function>(callback)) == kAlways) return true;
    set(which, nullptr);  // beginnings and ends must pair up
    return false;
  };
  if (!always(kParallelBegin, on_parallel_begin) || !always(kParallelEnd, on_parallel_end) ||
      !always(kImplicitTask, on_implicit_task)) {
    for (Callback which : {kParallelBegin, kParallelEnd}) set(which, nullptr);
    return "parallel regions";
  }
  const bool waits = always(kTaskSchedule, on_task_schedule) && always(kSyncRegionWait, on_wait);
  const bool work = !each_thread_wanted() || always(kWork, on_work);
  return waits ? (work ? nullptr : "work sharing") : work ? "waits" : "waits or work sharing";
}

}  // namespace hpcprof::openmp
