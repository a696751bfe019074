// Turns one process's records into finished rows: times on the node's clock, texts as numbers, ranges paired up.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "collector/polls.hpp"
#include "collector/rows.hpp"
#include "collector/timebase.hpp"
#include "ring/reader.hpp"

namespace hpcprof {

// Numbers each distinct text, for all the processes of one recorder.
class Texts {
 public:
  static constexpr uint32_t kEmpty = 0, kLost = 1, kTooMany = 2;

  Texts();
  uint32_t intern(std::string_view text);
  // Those that were numbered since the last call, in order.
  std::vector<std::string> take_new();

 private:
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, uint32_t> numbers_;
  size_t bytes_ = 0;
  size_t taken_ = 0;
};

struct Ring {
  Ring(RingHeader* header, uint64_t capacity) : reader(header, capacity) {
    slots.fill(Texts::kLost), slots[kEmptySlot] = Texts::kEmpty;
  }

  RingReader reader;
  std::array<uint32_t, kSlotCount> slots;
  Polls polls;
  uint64_t head = 0;  // as far as the next drain goes
};

class Decoder {
 public:
  Decoder(Texts& texts, Timebase& timebase) : texts_(texts), timebase_(timebase) {}

  void drain(Ring& ring);

  // After each pass over all of the process's rings.
  void finish_pass();

  // Adds the calls and ranges that are open to `into`, as unfinished rows that end at `now_ns`.
  void add_open_calls(const Ring& ring, int64_t now_ns, Rows& into);
  void add_open_ranges(int64_t now_ns, Rows& into) const;

  Rows rows;
  uint64_t dropped = 0;
  bool damaged = false;  // a ring has held what no probe writes, and that was passed over

 private:
  using Key = std::pair<uint8_t, uint64_t>;
  using Row = std::array<unsigned char, kMaxRowBytes>;

  struct End {
    Key key;
    int64_t time_ns, paused_since_ns;
  };

  bool accept(Ring& ring, RecordHeader record, const uint64_t* body);
  // False for a row that no probe can have written.
  template <size_t kTable>
  bool resolve(const Ring& ring, uint32_t unit, const void* from, unsigned char* to);
  std::optional<Row> resolve(const Ring& ring, RecordHeader record, const void* from);
  template <size_t kTable>
  static bool add_row(Decoder& self, Ring& ring, RecordHeader record, const void* from);  // false: of the wrong length
  int64_t to_ns(int64_t time, uint32_t unit) {
    if (__builtin_expect(unit == static_cast<uint32_t>(TimeUnit::kCounter), true)) return timebase_.to_ns(time);
    return unit == static_cast<uint32_t>(TimeUnit::kNodeNs) ? time : INT64_MIN;
  }
  void refuse() { damaged = true, ++dropped; }
  void begin(Key key, const Row& row);
  bool end(const End& end);

  Texts& texts_;
  Timebase& timebase_;
  // Most ranges are the innermost when they end, so the newest few are kept where that needs no search or allocation.
  std::vector<std::pair<Key, Row>> newest_ranges_;
  std::map<Key, Row> open_ranges_;
  // A range may end on a thread whose ring is read before that of its beginning, or one pass earlier.
  std::vector<End> early_ends_, earlier_ends_;
};

}  // namespace hpcprof
