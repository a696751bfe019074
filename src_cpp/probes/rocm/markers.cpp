#include "probes/rocm/markers.hpp"

#include <iterator>

#include "probes/rocm/subscriptions.hpp"
#include "runtime/ranges.hpp"

namespace hpcprof::rocm {
namespace {

constexpr size_t kMaxStartedRanges = 1 << 20;

enum Meaning : uint8_t { kMark, kPush, kPop, kStart, kStop };
constexpr std::string_view kNames[] = {"roctxMarkA", "roctxRangePushA", "roctxRangePop", "roctxRangeStartA",
                                       "roctxRangeStop"};

HashMap<uint64_t> started;  // our id of a range, by ROCTx's plus one

Marker marker(const MarkerData& data) { return {MarkerSource::kRoctx, nullptr, data.message}; }

bool choose(std::string_view name, uint8_t& meaning) {
  meaning = static_cast<uint8_t>(std::find(std::begin(kNames), std::end(kNames), name) - kNames);
  return meaning < std::size(kNames) && wanted<MarkerApiRow>();
}

uint64_t take_started(uint64_t id) {
  Lock lock(state_mutex());
  const uint64_t* found = started.find(id + 1);
  const uint64_t key = found ? *found : 0;
  started.erase(id + 1);
  return key;
}

void start(Thread& thread, const MarkerData& data) {
  const uint64_t key = ranges::start(marker(data));
  Lock lock(state_mutex());
  if (uint64_t* entry = started.insert(data.started_id + 1, kMaxStartedRanges)) {
    *entry = key;
  } else {
    thread.ring().drop();  // its end
  }
}

void on_marker(Thread& thread, const Event& event) {
  const auto& data = event.data<MarkerData>();
  const uint8_t meaning = event.operation.meaning;
  if (event.phase == kEnter) {
    if (meaning == kMark) ranges::mark(marker(data));
    if (meaning == kPop) ranges::pop(MarkerSource::kRoctx, nullptr);
    if (meaning == kStop) ranges::end(take_started(data.id));
  } else {
    if (meaning == kPush) ranges::push(marker(data));
    if (meaning == kStart) start(thread, data);
  }
}

}  // namespace

void trace_markers() { subscribe(kMarkerApi, "ROCTx markers", choose, on_marker); }

}  // namespace hpcprof::rocm
