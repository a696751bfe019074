// The node's clock, and the CPU counter that stands in for it on hot paths.
#pragma once

#include <time.h>

#include <cstdint>

namespace hpcprof {

constexpr int64_t kSecond = 1'000'000'000;

inline int64_t clock_ns(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

inline int64_t node_ns() { return clock_ns(CLOCK_MONOTONIC_RAW); }

// Only meaningful where the kernel's own clock runs on this counter: then it is steady and the same on all cores.
inline int64_t read_counter() {
#if defined(__x86_64__)
  return static_cast<int64_t>(__builtin_ia32_rdtsc());
#elif defined(__aarch64__)
  uint64_t ticks;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return static_cast<int64_t>(ticks);
#else
#error "hpcprof supports x86-64 and aarch64"
#endif
}

// The counter, or another clock, and the node's clock at one moment.
struct ClockAnchor {
  int64_t ticks;
  int64_t ns;
};

inline ClockAnchor read_anchor(int64_t (*read_other)() = read_counter) {
  ClockAnchor best{};
  int64_t narrowest = INT64_MAX;
  for (int attempt = 0; attempt < 5; ++attempt) {  // one of them may be interrupted
    const int64_t before = node_ns();
    const int64_t ticks = read_other();
    const int64_t width = node_ns() - before;
    if (width < narrowest) {
      narrowest = width;
      best = {ticks, before + width / 2};
    }
  }
  return best;
}

inline void sleep_ns(int64_t duration) {
  timespec left{duration / kSecond, duration % kSecond};
  while (clock_nanosleep(CLOCK_MONOTONIC, 0, &left, &left) != 0) {
  }
}

}  // namespace hpcprof
