// Turns readings of the CPU's counter into the node's clock, by interpolating between moments at which both were read.
#pragma once

#include <algorithm>
#include <vector>

#include "ring/clock.hpp"

namespace hpcprof {

class Timebase {
 public:
  // `first` was read before the application started.
  explicit Timebase(ClockAnchor first) : segments_{{first, 0}} {}

  // Readings up to this anchor's can be converted.
  void extend(ClockAnchor anchor) {
    Segment& last = segments_.back();
    if (anchor.ticks <= last.from.ticks || anchor.ns < last.from.ns) return;
    last.ns_per_tick = slope(last.from, anchor);
    segments_.push_back({anchor, last.ns_per_tick});
    if (segments_.size() > kMaxSegments) thin_out();
  }

  int64_t to_ns(int64_t ticks) {
    // Only a damaged record lies outside, but it must not overflow the arithmetic.
    ticks = std::clamp(ticks, segments_.front().from.ticks, segments_.back().from.ticks);
    if (ticks < segments_[recent_].from.ticks ||
        (recent_ + 1 < segments_.size() && ticks >= segments_[recent_ + 1].from.ticks)) {
      const auto after = std::upper_bound(segments_.begin(), segments_.end(), ticks,
                                          [](int64_t t, const Segment& segment) { return t < segment.from.ticks; });
      recent_ = static_cast<size_t>(after - segments_.begin()) - 1;
    }
    const Segment& segment = segments_[recent_];
    return segment.from.ns +
           static_cast<int64_t>(static_cast<double>(ticks - segment.from.ticks) * segment.ns_per_tick);
  }

 private:
  struct Segment {
    ClockAnchor from;
    double ns_per_tick;
  };
  static constexpr size_t kMaxSegments = 512;

  static double slope(ClockAnchor from, ClockAnchor to) {
    return static_cast<double>(to.ns - from.ns) / static_cast<double>(to.ticks - from.ticks);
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
    recent_ = 0;
  }

  std::vector<Segment> segments_;
  size_t recent_ = 0;
};

}  // namespace hpcprof
