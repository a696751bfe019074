// Turns the SDK's times, which are on CLOCK_BOOTTIME, into the node's. NTP steers that clock and not ours, by up to
// half a millisecond a second, so times are interpolated between moments at which both were read.
#pragma once

#include <algorithm>

#include "ring/clock.hpp"

namespace hpcprof::rocm {

inline int64_t boot_ns() { return clock_ns(CLOCK_BOOTTIME); }

class BootClock {
 public:
  void sample() {
    const auto [boot, node] = read_anchor(boot_ns);
    const Anchor best{boot, node};
    if (count_ && (best.boot <= anchors_[count_ - 1].boot || best.node <= anchors_[count_ - 1].node)) return;
    if (count_ == kCapacity) thin();
    anchors_[count_++] = best;
  }

  // Only after a sample.
  int64_t on_node(uint64_t time) const {
    const auto boot = static_cast<int64_t>(time);
    const Anchor* end = anchors_ + count_;
    const Anchor* after =
        std::upper_bound(anchors_, end, boot, [](int64_t wanted, const Anchor& each) { return wanted < each.boot; });
    if (after == anchors_) return after->node + (boot - after->boot);
    const Anchor& before = after[-1];
    if (after == end) return before.node + (boot - before.boot);
    const double rate = static_cast<double>(after->node - before.node) / static_cast<double>(after->boot - before.boot);
    return before.node + static_cast<int64_t>(static_cast<double>(boot - before.boot) * rate);
  }

 private:
  struct Anchor {
    int64_t boot, node;
  };
  static constexpr size_t kCapacity = 4096;

  // Halves the older half, which only the start of a long kernel still needs.
  void thin() {
    count_ = 0;
    for (size_t at = 0; at < kCapacity; at += at < kCapacity / 2 ? 2 : 1) anchors_[count_++] = anchors_[at];
  }

  Anchor anchors_[kCapacity] = {};
  size_t count_ = 0;
};

}  // namespace hpcprof::rocm
