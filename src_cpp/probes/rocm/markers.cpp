#include "probes/rocm/markers.hpp"

#include <iterator>

#include "probes/rocm/subscriptions.hpp"
#include "runtime/hooks.hpp"
#include "runtime/ranges.hpp"
#include "runtime/warnings.hpp"

namespace hpcprof::rocm {
namespace {

constexpr size_t kMaxStartedRanges = 1 << 20;

// clang-format off
#define HPCPROF_ROCTX_FUNCTIONS(X) \
  X(MarkA) X(RangePushA) X(RangePop) X(RangeStartA) X(RangeStop) X(ProfilerPause) X(ProfilerResume) \
  X(NameOsThread) X(NameHipDevice) X(NameHipStream)
// clang-format on

#define X(name) k##name,
enum Function : uint8_t { HPCPROF_ROCTX_FUNCTIONS(X) kFunctionCount };
#undef X
#define X(name) "roctx" #name,
constexpr const char* kNames[] = {HPCPROF_ROCTX_FUNCTIONS(X)};
#undef X

// Each may lead to a library of its own, and both libraries count their ranges from 1.
enum Route { kHook, kSdk };
HashMap<uint64_t> started[2];  // our key of a range, by ROCTx's id plus one

HPCPROF_THREAD_LOCAL bool in_hook;

Marker marker(const MarkerData& data) { return {MarkerSource::kRoctx, nullptr, data.message}; }

void start(Route route, const MarkerData& data) {
  const uint64_t key = ranges::start(marker(data));
  {
    Lock lock(state_mutex());
    if (uint64_t* entry = started[route].insert(data.started_id + 1, kMaxStartedRanges)) return void(*entry = key);
  }
  if (Thread* thread = Thread::current()) thread->ring().drop();  // its end
}

uint64_t take_started(Route route, uint64_t id) {
  Lock lock(state_mutex());
  auto& ranges = started[started[route].find(id + 1) ? route : 1 - route];
  const uint64_t* found = ranges.find(id + 1);
  const uint64_t key = found ? *found : 0;
  ranges.erase(id + 1);
  return key;
}

void stop(Route route, uint64_t id) {
  const uint64_t key = take_started(route, id);
  key ? ranges::end(key) : ranges::count_unmatched_pop();
}

// ROCTx lets a program pause one thread. AMD's own profiler pauses them all, so programs are written for that.
void pause(uint64_t thread) {
  static std::atomic<bool> reported;
  if (thread && !reported.exchange(true)) {
    report("roctxProfilerPause named one thread, but a pause holds for all the threads of a process.");
  }
  window::pause(kNames[kProfilerPause]);
}

// What ends is recorded before the library's work and what begins after it: its first call may start the SDK.
void before(Function function, Route route, const MarkerData& data) {
  if (function == kRangePop) ranges::pop(MarkerSource::kRoctx, nullptr);
  if (function == kRangeStop) stop(route, data.id);
  if (function == kProfilerPause) pause(data.id);
}

void after(Function function, Route route, const MarkerData& data) {
  if (function == kMarkA) ranges::mark(marker(data));
  if (function == kRangePushA) ranges::push(marker(data));
  if (function == kRangeStartA) start(route, data);
  if (function == kProfilerResume) window::resume();
  if (function == kNameOsThread) {
    if (Thread* thread = Thread::current()) ranges::give_name(Named::kThread, thread->id(), data.message);
  }
  if (function == kNameHipDevice) {
    ranges::give_name(Named::kDevice, static_cast<uint32_t>(data.second_argument), data.message);
  }
  if (function == kNameHipStream) ranges::give_name(Named::kStream, data.second_argument, data.message);
}

extern Hook hooks[kFunctionCount];

// Every function takes at most two machine words and returns at most one.
template <Function kFunction>
uint64_t wrapper(uint64_t first, uint64_t second) {
  auto* next = hooks[kFunction].next_as<uint64_t(uint64_t, uint64_t)>();
  if (in_hook) return next(first, second);
  MarkerData data{};
  data.id = first, data.second_argument = second;
  {
    KeepErrno keep;
    before(kFunction, kHook, data);
  }
  in_hook = true;
  data.started_id = next(first, second);
  in_hook = false;
  KeepErrno keep;
  after(kFunction, kHook, data);
  return data.started_id;
}

#define X(name) {kNames[k##name], reinterpret_cast<void*>(wrapper<k##name>)},
Hook hooks[] HPCPROF_HOOK_TABLE = {HPCPROF_ROCTX_FUNCTIONS(X)};
#undef X

// Whatever --trace says: pauses, names and --region bear on every category.
bool choose(std::string_view name, uint8_t& meaning) {
  meaning = static_cast<uint8_t>(std::find(std::begin(kNames), std::end(kNames), name) - kNames);
  return meaning < kFunctionCount;
}

void on_call(Thread&, const Event& event) {
  if (in_hook) return;
  (event.phase == kEnter ? before : after)(Function{event.operation.meaning}, kSdk, event.data<MarkerData>());
}

}  // namespace

void hook_markers() { add_hooks(hooks, std::size(hooks)); }

void trace_markers() {
  subscribe(kMarkerApi, "ROCTx markers", choose, on_call);
  subscribe(kMarkerControlApi, "ROCTx pauses", choose, on_call);
  subscribe(kMarkerNameApi, "ROCTx names", choose, on_call);
}

}  // namespace hpcprof::rocm
