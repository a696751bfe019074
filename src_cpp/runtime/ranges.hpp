// Marks and ranges, whichever interface they came through. A range's beginning is written at once, so that one still
// open at a crash is on record.
#pragma once

#include "runtime/labels.hpp"

namespace hpcprof {

struct Marker {
  MarkerSource source;
  Label* channel;  // null: the default one
  Text name;
  MarkerKind kind = MarkerKind::kRange;
  Text category = {};
  uint32_t color = 0;
  PayloadType payload_type = PayloadType::kNone;
  int64_t payload = 0;
};

namespace ranges {

// From the environment, once.
void configure();

// `outer`, here and below, is added to the recorded depth: the ranges that the caller has open through start().
void mark(const Marker& marker, int32_t outer = 0);
void mark_in_task(const Marker& marker, uint64_t task, int32_t depth);

// On a stack for each thread, source and channel. Both return the range's depth, from 0, or -1 where there is none.
// A pop with none open is counted.
int push(const Marker& marker, int32_t outer = 0);
int pop(MarkerSource source, Label* channel);

// For a caller that pairs the two itself. Any thread may end a range. The key is never 0, and end(0) does nothing.
uint64_t start(const Marker& marker, Scope scope = Scope::kDetached, uint64_t task = 0, int32_t depth = 0);
void end(uint64_t key);

void count_unmatched_pop();

// Held while a library that may repeat a recorded range through another interface handles it. What this thread marks,
// pushes, pops or starts meanwhile is ignored.
class Echo {
 public:
  explicit Echo(bool on = true) : before_(on_) { on_ |= on; }
  ~Echo() { on_ = before_; }
  static bool is_on() { return on_; }

 private:
  static inline HPCPROF_THREAD_LOCAL bool on_ = false;
  bool before_;
};

// A row of `given_names`.
void give_name(Named named, uint64_t id, Text name);

}  // namespace ranges
}  // namespace hpcprof
