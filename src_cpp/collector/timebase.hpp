// Turns readings of the CPU's counter into the node's clock, by interpolating between moments at which both were read.
#pragma once

#include <algorithm>
#include <vector>

#include "ring/clock.hpp"

namespace hpcprof {

class Timebase {
 public:
  // `first` was read before the application started.
  explicit Timebase(ClockAnchor first)
      : segments_{{first, 0}}, earliest_ns_(first.ns - kMarginNs), latest_ns_(first.ns + kMarginNs) {}

  // Readings up to this anchor's can be converted.
  void extend(ClockAnchor anchor) {
    latest_ns_ = std::max(latest_ns_, anchor.ns + kMarginNs);
    Segment& last = segments_.back();
    if (anchor.ticks <= last.from.ticks || anchor.ns < last.from.ns) return;
    last.ns_per_tick = slope(last.from, anchor);
    segments_.push_back({anchor, last.ns_per_tick});
    if (segments_.size() > kMaxSegments) thin_out();
  }

  // Whether a probe can have read this time. The margin is for the clocks of devices.
  bool is_possible(int64_t ns) const { return ns >= earliest_ns_ && ns <= latest_ns_; }

  // Of all possible times. Nothing that is counted happens more than once in a nanosecond.
  uint64_t span_ns() const { return static_cast<uint64_t>(latest_ns_ - earliest_ns_); }

  // A reading far from all anchors gives a time that is not possible.
  int64_t to_ns(int64_t ticks) {
    if (__builtin_expect(static_cast<uint64_t>(ticks) - static_cast<uint64_t>(recent_.from.ticks) >= recent_ticks_,
                         false)) {
      if (ticks < segments_.front().from.ticks - kMarginTicks || ticks > segments_.back().from.ticks + kMarginTicks)
        return INT64_MIN;
      ticks = seek(ticks);
    }
    return recent_.from.ns +
           static_cast<int64_t>(static_cast<double>(ticks - recent_.from.ticks) * recent_.ns_per_tick);
  }

 private:
  struct Segment {
    ClockAnchor from;
    double ns_per_tick;
  };
  static constexpr size_t kMaxSegments = 512;
  static constexpr int64_t kMarginNs = 600 * kSecond, kMarginTicks = int64_t{1} << 40;

  static double slope(ClockAnchor from, ClockAnchor to) {
    return static_cast<double>(to.ns - from.ns) / static_cast<double>(to.ticks - from.ticks);
  }

  __attribute__((noinline)) int64_t seek(int64_t ticks) {
    // A call that is open may have begun just after the last anchor.
    ticks = std::clamp(ticks, segments_.front().from.ticks, segments_.back().from.ticks);
    const auto after = std::upper_bound(segments_.begin(), segments_.end(), ticks,
                                        [](int64_t t, const Segment& segment) { return t < segment.from.ticks; });
    recent_ = after[-1];
    recent_ticks_ = after == segments_.end() ? 0 : static_cast<uint64_t>(after->from.ticks - recent_.from.ticks);
    return ticks;
  }

  // Old anchors serve only the starts of long calls, and the clock is linear in the counter: half of them will do.
  void thin_out() {
    size_t kept = 1;
    for (size_t at = 1; at < segments_.size(); ++at) {
      if (at >= kMaxSegments / 2 || at % 2 == 0) {
        segments_[kept - 1].ns_per_tick = slope(segments_[kept - 1].from, segments_[at].from);
        segments_[kept++] = segments_[at];
      }
    }
    segments_.resize(kept);
  }

  std::vector<Segment> segments_;
  int64_t earliest_ns_, latest_ns_;
  Segment recent_{};  // most readings fall in the same one as the last
  uint64_t recent_ticks_ = 0;
};

}  // namespace hpcprof
