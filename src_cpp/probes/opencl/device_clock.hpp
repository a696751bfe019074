// Maps a device's time stamps to the node's clock. The device's clock may have any origin, and drifts.
//
// A command is stamped "queued" during the call that enqueues it, so every command bounds the offset between the clocks
// from both sides. The offset moves only as far as each new bound forces it to, and so follows drift.
#pragma once

#include <algorithm>
#include <cstdint>

namespace hpcprof::opencl {

struct Interval {
  int64_t start, end;
};

struct Timing {
  Interval call;                // on the node's clock, as are `seen` and `origin`
  int64_t seen;                 // when the command was found complete
  uint64_t queued, start, end;  // on the device's clock
  int64_t origin;               // `queued`, as DeviceClock placed it

  int64_t since_queued(uint64_t stamp) const { return static_cast<int64_t>(stamp - queued); }

  // Below 1 where the device's clock ran so fast that the command would end after it was seen to have ended.
  double greatest_rate() const {
    const int64_t claimed = since_queued(end), available = seen - origin;
    return claimed > available ? static_cast<double>(available) / static_cast<double>(claimed) : 1.0;
  }

  // `rate` is the node's nanoseconds for each of the device's.
  Interval on_node(double rate) const {
    const auto place = [&](uint64_t stamp) {
      return origin + static_cast<int64_t>(static_cast<double>(since_queued(stamp)) * rate);
    };
    return {place(start), place(end)};
  }
};

class DeviceClock {
 public:
  // Sets `timing.origin`.
  void place(Timing& timing) {
    // Without a credible stamp, all that is known is that the command ran between its call and being seen.
    const bool stamped = timing.queued != 0 && timing.queued <= timing.start;
    if (!stamped) timing.queued = timing.start;
    int64_t latest = timing.seen - timing.since_queued(timing.end);
    if (stamped) latest = std::min(latest, timing.call.end);
    const int64_t expected = known_ ? static_cast<int64_t>(timing.queued + offset_) : timing.call.start;
    timing.origin = std::max(timing.call.start, std::min(expected, latest));
    offset_ = static_cast<uint64_t>(timing.origin) - timing.queued;
    known_ = true;
  }

 private:
  uint64_t offset_ = 0;  // modulo 2^64
  bool known_ = false;
};

}  // namespace hpcprof::opencl
