// The shared memory between one thread of the application and the collector: a RingHeader, then `capacity` words.
// A record is a RecordHeader and the words after it. It never wraps: a kSkip record fills the end of the buffer.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "generated/records.hpp"
#include "ring/variables.hpp"

namespace hpcprof {

constexpr size_t kMaxDescriptionBytes = 32 * 1024;  // what a process says about itself beside each ring

constexpr uint64_t kRingMagic = uint64_t{0x68706331} << 32 | kLayoutChecksum;
constexpr size_t kMinRingBytes = 256 * 1024;
constexpr size_t kMaxRingBytes = size_t{1} << 30;
constexpr size_t kMaxTextBytes = 16 * 1024;
constexpr size_t kMaxRowBytes = 120;
constexpr uint32_t kMaxOpenCalls = 8;
constexpr int64_t kNever = INT64_MAX;

enum class Op : uint8_t {
  kSkip,
  kRow,    // a row of `table`; `argument` is its TimeUnit
  kBegin,  // a key, then a row whose end comes later
  kEnd,    // the key, the end time, and the time from which a beginning is not worth keeping
  kText,   // a length, then the bytes that text slot `argument` stands for from now on
};

enum class TimeUnit : uint32_t { kNodeNs, kCounter };

struct RecordHeader {
  uint16_t words;  // this one included
  Op op;
  uint8_t table;
  uint32_t argument;
};
static_assert(sizeof(RecordHeader) == sizeof(uint64_t));

// In a ring, a text column holds one of these slots. The collector replaces it by the text's number.
constexpr uint32_t kEmptySlot = 0;
constexpr uint32_t kLostSlot = 1;  // there was no room for the text
constexpr uint32_t kFirstScratchSlot = 2;
constexpr uint32_t kScratchSlots = 4;
constexpr uint32_t kFirstNameSlot = kFirstScratchSlot + kScratchSlots;
constexpr uint32_t kSlotCount = 8192;

struct alignas(8) OpenCall {
  RecordHeader header;
  unsigned char row[kMaxRowBytes];
};

// Each side writes to cache lines of its own (128 bytes on some Arm cores).
struct RingHeader {
  uint64_t magic;
  uint64_t image;  // differs after an exec, where the pid does not

  alignas(128) std::atomic<uint64_t> head;  // words published since the start
  std::atomic<uint64_t> dropped;
  std::atomic<uint64_t> orphaned;  // dropped by threads that could not get a ring
  std::atomic<uint64_t> stalled_ns;
  std::atomic<uint64_t> unmatched_pops;
  std::atomic<uint32_t> depth;  // the calls that the thread is inside
  OpenCall open_calls[kMaxOpenCalls];

  alignas(128) std::atomic<uint64_t> tail;  // words consumed

  uint64_t* words() { return reinterpret_cast<uint64_t*>(this + 1); }
};
static_assert(std::atomic<uint64_t>::is_always_lock_free);

// How far ahead of its place each end of a ring asks for memory. Past the end of the buffer that does no harm.
constexpr size_t kPrefetchWords = 256;

inline void prefetch_for_writing(const void* at) {
#if defined(__x86_64__)
  asm("prefetchw %a0" : : "p"(at));  // the builtin gives this only where -march allows
#else
  __builtin_prefetch(at, 1);
#endif
}

constexpr size_t words_for(size_t bytes) { return (bytes + 7) / 8; }

}  // namespace hpcprof
