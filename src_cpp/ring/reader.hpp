// The collector's end of a ring. A stray pointer in the application can write anything here, so nothing is trusted:
// every length is checked against the reader's own position and capacity, and read once.
#pragma once

#include <algorithm>
#include <cstring>
#include <optional>

#include "ring/format.hpp"

namespace hpcprof {

class RingReader {
 public:
  RingReader(RingHeader* header, uint64_t capacity) : header_(header), capacity_(capacity) {}

  uint64_t published() const { return header_->head.load(std::memory_order_acquire); }
  uint64_t dropped() const {
    return header_->dropped.load(std::memory_order_relaxed) + header_->orphaned.load(std::memory_order_relaxed);
  }
  uint64_t stalled_ns() const { return header_->stalled_ns.load(std::memory_order_relaxed); }
  uint64_t unmatched_pops() const { return header_->unmatched_pops.load(std::memory_order_relaxed); }
  bool has_sound_header() const {
    return header_->magic == kRingMagic && header_->depth.load(std::memory_order_relaxed) <= kMaxOpenCalls;
  }

  // Calls `accept(RecordHeader, const uint64_t* body)` for each record before `head`, a value of published().
  // False if the ring is damaged or `accept` refuses a record; the rest up to `head` is then passed over.
  template <class Accept>
  bool drain(uint64_t head, Accept accept) {
    bool intact = head - tail_ <= capacity_;
    // The writer's next record mends a head that was overwritten. But the reader may have followed a false one, or the
    // writer a false tail, and then the two would never meet again.
    if (!intact && (guessed_ || (stray_head_ && *stray_head_ != head))) tail_ = head, guessed_ = true;
    stray_head_ = intact ? std::nullopt : std::optional(head);
    const uint64_t *const words = header_->words(), capacity = capacity_;  // or they are read again after each record
    for (uint64_t tail = tail_; intact && tail != head;) {
      const uint64_t offset = tail & (capacity - 1);
      const uint64_t* at = words + offset;
      __builtin_prefetch(at + kPrefetchWords), __builtin_prefetch(at + kPrefetchWords + 8);
      RecordHeader record;
      std::memcpy(&record, at, sizeof record);
      std::atomic_signal_fence(std::memory_order_seq_cst);  // or the compiler may read it again after the check
      intact = record.words != 0 && record.words <= std::min(head - tail, capacity - offset) &&
               (record.op == Op::kSkip || accept(record, at + 1));
      tail += record.words;
    }
    if (!stray_head_) tail_ = head, guessed_ |= !intact;
    header_->tail.store(tail_, std::memory_order_release);
    return intact;
  }

  // Copies the calls that the thread is inside, outermost first. A thread that has moved since the last drain gives
  // none: the copy may be torn, and that thread is not stuck.
  uint32_t open_calls(OpenCall (&calls)[kMaxOpenCalls]) const {
    const uint64_t dropped_before = dropped();
    const uint32_t depth = header_->depth.load(std::memory_order_acquire);
    if (depth > kMaxOpenCalls) return 0;
    std::memcpy(calls, header_->open_calls, depth * sizeof(OpenCall));
    std::atomic_thread_fence(std::memory_order_acquire);
    return published() == tail_ && dropped() == dropped_before ? depth : 0;
  }

 private:
  RingHeader* header_;
  uint64_t capacity_;
  uint64_t tail_ = 0;
  bool guessed_ = false;  // `tail_` has been set from a head that no record led to
  std::optional<uint64_t> stray_head_;
};

}  // namespace hpcprof
