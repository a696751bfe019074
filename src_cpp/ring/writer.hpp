// The application's end of a ring. One thread at a time; no lock, allocation or system call while there is room.
#pragma once

#include <algorithm>
#include <cstring>
#include <new>
#include <string_view>

#include "ring/clock.hpp"
#include "ring/format.hpp"

namespace hpcprof {

// The last eighth of a ring is kept for what gives events their meaning: names, communicators, devices.
enum class Priority { kEvent, kDescription };

struct RingPolicy {
  bool (*wake_collector)();     // false if there is none any more
  int64_t patience_ns;          // how long a full ring may hold up the application without the collector moving
  int64_t startup_patience_ns;  // the same before it has ever moved: thousands of recorders start at once
};

// All zeros is a writer without a ring, which counts what it is given as dropped.
class RingWriter {
 public:
  // `capacity` is in words, and a power of two.
  void attach(RingHeader* header, uint64_t capacity, const RingPolicy* policy) {
    header_ = header;
    capacity_ = capacity;
    policy_ = policy;
    header->dropped.store(dropped_, std::memory_order_relaxed);
  }

  // A ring of this process, if it has any, in which writers without one count their loss.
  static inline std::atomic<RingHeader*> host_of_orphans;

  bool attached() const { return header_ != nullptr; }

  template <class Row>
  void row(const Row& row, TimeUnit unit) {
    record(header_for<Row>(Op::kRow, unit, 1), Row::kHasIntervals ? Priority::kEvent : Priority::kDescription,
           [&](uint64_t* body) { put(body, row); }) ||
        drop();
  }

  // An event that may end on another thread, or never. `key` is unique in the process and the table.
  template <class Row>
  bool begin(uint64_t key, const Row& row, TimeUnit unit, Priority priority = Priority::kEvent) {
    return record(header_for<Row>(Op::kBegin, unit, 2), priority,
                  [&](uint64_t* body) {
                    body[0] = key;
                    put(body + 1, row);
                  }) ||
           drop();
  }

  // The event is discarded if it began at or after `paused_since`.
  void end(uint8_t table, uint64_t key, int64_t time, TimeUnit unit, int64_t paused_since = kNever) {
    record({4, Op::kEnd, table, static_cast<uint32_t>(unit)}, Priority::kDescription,
           [&](uint64_t* body) {
             body[0] = key;
             body[1] = static_cast<uint64_t>(time);
             body[2] = static_cast<uint64_t>(paused_since);
           }) ||
        drop();
  }

  bool text(uint32_t slot, std::string_view text, Priority priority) {
    const size_t length = std::min(text.size(), kMaxTextBytes);
    return record({static_cast<uint16_t>(2 + words_for(length)), Op::kText, 0, slot}, priority, [&](uint64_t* body) {
      body[0] = length;
      std::memcpy(body + 1, text.data(), length);
    });
  }

  // Shows the collector a call that has begun. Returns what `leave` needs.
  template <class Row>
  uint32_t enter(const Row& row, TimeUnit unit) {
    const uint32_t outer = depth_;
    if (header_ && outer < kMaxOpenCalls) {
      header_->open_calls[outer].header = header_for<Row>(Op::kRow, unit, 1);
      put(header_->open_calls[outer].row, row);
      header_->depth.store(++depth_, std::memory_order_release);
    }
    return outer;
  }

  void leave(uint32_t outer) {
    if (outer < depth_) header_->depth.store(depth_ = outer, std::memory_order_release);
  }

  // For another thread, which knows that calls are over before their own thread is told. That one still leaves them.
  void hide_calls_from(uint32_t outer) const {
    if (header_) header_->depth.store(outer, std::memory_order_release);
  }

  void abandon_open_calls() {
    drop(depth_);
    leave(0);
  }

  void count_unmatched_pop() {
    if (header_) header_->unmatched_pops.fetch_add(1, std::memory_order_relaxed);
  }

  // Counts events that were lost. Always false, to end a chain of attempts.
  __attribute__((noinline, cold)) bool drop(uint64_t count = 1) {
    if (RingHeader* host = header_ ? nullptr : host_of_orphans.load()) {
      host->orphaned.fetch_add(count, std::memory_order_relaxed);
      return false;
    }
    dropped_ += count;
    if (header_) header_->dropped.store(dropped_, std::memory_order_relaxed);
    return false;
  }

 private:
  // Not memcpy, which would take the row's address, and so keep it and the call around it out of registers.
  template <class Row>
  static void put(void* at, const Row& row) {
    new (at) Row(row);
  }

  template <class Row>
  static constexpr RecordHeader header_for(Op op, TimeUnit unit, size_t leading_words) {
    static_assert(sizeof(Row) <= kMaxRowBytes);
    return {static_cast<uint16_t>(leading_words + sizeof(Row) / 8), op, Row::kTable, static_cast<uint32_t>(unit)};
  }

  template <class Fill>
  __attribute__((always_inline)) bool record(RecordHeader header, Priority priority, Fill fill) {
    if (__builtin_expect(busy_, false)) return false;  // a signal handler, in the middle of a record
    busy_ = true;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const bool room = __builtin_expect(head_ + header.words <= limit_, true) || make_room(header.words, priority);
    if (room) {
      uint64_t* at = header_->words() + (head_ & (capacity_ - 1));
      // The collector's core was the last to hold these lines, and most records touch two.
      prefetch_for_writing(at + kPrefetchWords), prefetch_for_writing(at + kPrefetchWords + 8);
      std::memcpy(at, &header, sizeof header);
      fill(at + 1);
      header_->head.store(head_ += header.words, std::memory_order_release);
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
    busy_ = false;
    return room;
  }

  // Reached at the end of the buffer, and every eighth of it to see how full it is.
  __attribute__((noinline)) bool make_room(uint64_t words, Priority priority) {
    if (!header_) return false;
    const uint64_t to_end = capacity_ - (head_ & (capacity_ - 1));
    const uint64_t skipped = words > to_end ? to_end : 0;
    const uint64_t event_capacity = capacity_ - capacity_ / 8;
    const uint64_t usable = priority == Priority::kEvent ? event_capacity : capacity_;
    uint64_t tail = header_->tail.load(std::memory_order_acquire);
    while (head_ + skipped + words - tail > usable) {
      if (!wait_for_collector(tail)) return false;
    }
    if (skipped) {
      const RecordHeader skip{static_cast<uint16_t>(skipped), Op::kSkip, 0, 0};
      std::memcpy(header_->words() + (head_ & (capacity_ - 1)), &skip, sizeof skip);
      head_ += skipped;
    }
    if (head_ - tail >= capacity_ / 2 && woken_at_ != tail + 1) {
      woken_at_ = tail + 1;
      policy_->wake_collector();
    }
    limit_ = std::min({(head_ | (capacity_ - 1)) + 1, tail + event_capacity, head_ + capacity_ / 8});
    return true;
  }

  // True once `tail` has moved. After one wait in vain it does not wait again until the collector shows life.
  bool wait_for_collector(uint64_t& tail) {
    header_->head.store(head_, std::memory_order_release);  // a stray write may have hidden it from the collector
    const uint64_t before = tail;
    if (gave_up_at_ == before + 1) return false;
    const int64_t start = node_ns();
    const int64_t patience = before ? policy_->patience_ns : policy_->startup_patience_ns;
    if (policy_->wake_collector()) {
      while ((tail = header_->tail.load(std::memory_order_acquire)) == before && node_ns() - start < patience) {
        sleep_ns(100'000);
      }
    }
    header_->stalled_ns.fetch_add(static_cast<uint64_t>(node_ns() - start), std::memory_order_relaxed);
    if (tail == before) gave_up_at_ = before + 1;
    return tail != before;
  }

  RingHeader* header_ = nullptr;
  uint64_t head_ = 0;
  uint64_t limit_ = 0;  // up to here, records need no check
  uint64_t capacity_ = 0;
  uint32_t depth_ = 0;
  bool busy_ = false;
  uint64_t dropped_ = 0;
  uint64_t woken_at_ = 0;  // these two hold a tail plus one, so that 0 means never
  uint64_t gave_up_at_ = 0;
  const RingPolicy* policy_ = nullptr;
};

}  // namespace hpcprof
