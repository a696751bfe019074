#include "collector/decoder.hpp"

namespace hpcprof {
namespace {

constexpr size_t kMaxTextMemory = size_t{64} << 20;
constexpr size_t kTextOverhead = 96;
constexpr size_t kMaxOpenRanges = 128 * 1024;
constexpr size_t kNewestRanges = 16;

template <class T>
T load(const unsigned char* at) {
  T value;
  std::memcpy(static_cast<void*>(&value), at, sizeof value);
  return value;
}

template <class T>
void store(unsigned char* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

constexpr size_t offset_of(size_t table, std::string_view name) {
  for (size_t index = 0; index < kTables[table].column_count; ++index) {
    if (name == kTables[table].columns[index].name) return kTables[table].columns[index].offset;
  }
  return 0;
}

constexpr size_t kStart = offsetof(MpiApiRow, start), kEnd = offsetof(MpiApiRow, end);  // in every table of events

// A thread that moves between cores can read the counter a few ticks out of order.
void set_end(unsigned char* row, int64_t end_ns) { store(row + kEnd, std::max(end_ns, load<int64_t>(row + kStart))); }

template <class Row>
void add_unfinished(Rows& into, uint8_t table, Row row, int64_t now_ns) {
  set_end(row.data(), now_ns);
  row[offset_of(table, "unfinished")] = 1;
  into.append(table, row.data());
}

bool holds_row(RecordHeader record, size_t leading_words) {
  return record.table < kTableCount && record.words == leading_words + kTables[record.table].size / 8;
}

}  // namespace

Texts::Texts() {
  for (const char* text : {"", "(name lost)", "(too many distinct names)"}) intern(text);
}

uint32_t Texts::intern(std::string_view text) {
  if (const auto found = numbers_.find(text); found != numbers_.end()) return found->second;
  if (bytes_ > kMaxTextMemory) return kTooMany;
  bytes_ += text.size() + kTextOverhead;
  const auto number = static_cast<uint32_t>(texts_.size());
  numbers_.emplace(texts_.emplace_back(text), number);
  return number;
}

std::vector<std::string> Texts::take_new() {
  std::vector<std::string> fresh(texts_.begin() + static_cast<ptrdiff_t>(taken_), texts_.end());
  taken_ = texts_.size();
  return fresh;
}

template <size_t kTable>
__attribute__((always_inline)) inline bool Decoder::resolve(const Ring& ring, uint32_t unit, const void* from,
                                                            unsigned char* to) {
  bool possible = true;
  unroll<kTables[kTable].column_count>([&](auto number) {
    constexpr ColumnLayout column = kTables[kTable].columns[number];
    const unsigned char* value = static_cast<const unsigned char*>(from) + column.offset;
    if constexpr (column.time) {
      const int64_t time = *reinterpret_cast<const volatile int64_t*>(value);
      // Only the start is always known: an open call has no end, and a blocking one was never posted.
      const bool unknown = column.offset != kStart && time == 0;
      const int64_t ns = unknown ? 0 : to_ns(time, unit);
      possible &= unknown || timebase_.is_possible(ns);
      store(to + column.offset, ns);
    } else if constexpr (column.text) {
      const uint32_t slot = *reinterpret_cast<const volatile uint32_t*>(value);
      possible &= slot < kSlotCount;
      store(to + column.offset, slot < kSlotCount ? ring.slots[slot] : Texts::kLost);
    } else {
      std::memcpy(to + column.offset, value, column.size);
    }
  });
  if constexpr (kTables[kTable].has_intervals) {
    static_assert(offset_of(kTable, "start") == kStart && offset_of(kTable, "end") == kEnd);
    set_end(to, load<int64_t>(to + kEnd));
  }
  return possible;
}

std::optional<Decoder::Row> Decoder::resolve(const Ring& ring, RecordHeader record, const void* from) {
  Row row{};
  bool possible = false;
  unroll<kTableCount>([&](auto table) {
    if (table == record.table) possible = resolve<table>(ring, record.argument, from, row.data());
  });
  return possible ? std::optional(row) : std::nullopt;
}

template <size_t kTable>
__attribute__((flatten)) bool Decoder::add_row(Decoder& self, Ring& ring, RecordHeader record, const void* from) {
  using Typed = std::tuple_element_t<kTable, RowTypes>;
  if (record.words != 1 + sizeof(Typed) / 8) return false;
  unsigned char row[sizeof(Typed)];
  if (__builtin_expect(!self.resolve<kTable>(ring, record.argument, from, row), false)) return self.refuse(), true;
  if constexpr (kMayPoll<Typed>) {
    if (load<uint32_t>(row + offsetof(Typed, polls))) return ring.polls.add(load<Typed>(row), self.rows), true;
  }
  ring.polls.end(self.rows);
  self.rows.append<kTable>(row);
  return true;
}

void Decoder::drain(Ring& ring) {
  static const auto adders = [] {
    std::array<decltype(&add_row<0>), kTableCount> each{};
    unroll<kTableCount>([&](auto table) { each[table] = add_row<table>; });
    return each;
  }();
  const bool intact = ring.reader.drain(ring.head, [&](RecordHeader record, const uint64_t* body) {
    if (record.op != Op::kRow) return accept(ring, record, body);
    return record.table < kTableCount && adders[record.table](*this, ring, record, body);
  });
  damaged |= !intact;
}

__attribute__((noinline)) bool Decoder::accept(Ring& ring, RecordHeader record, const uint64_t* body) {
  ring.polls.end(rows);
  switch (record.op) {
    case Op::kBegin: {
      if (!holds_row(record, 2) || !kTables[record.table].has_intervals) return false;
      const auto row = resolve(ring, record, body + 1);
      row ? begin({record.table, body[0]}, *row) : refuse();
      return true;
    }
    case Op::kEnd: {
      if (record.words != 4) return false;
      const auto time = static_cast<int64_t>(body[1]), paused_since = static_cast<int64_t>(body[2]);
      const End found{{record.table, body[0]},
                      to_ns(time, record.argument),
                      paused_since == kNever ? kNever : to_ns(paused_since, record.argument)};
      if (!timebase_.is_possible(found.time_ns)) {
        refuse();
      } else if (!end(found)) {
        early_ends_.push_back(found);
      }
      return true;
    }
    case Op::kText: {
      if (record.words < 2 || record.argument < kFirstScratchSlot || record.argument >= kSlotCount) return false;
      const uint64_t length = *static_cast<const volatile uint64_t*>(body);
      if (length > kMaxTextBytes || words_for(length) + 2 != record.words) return false;
      ring.slots[record.argument] = texts_.intern({reinterpret_cast<const char*>(body + 1), length});
      return true;
    }
    default:
      return false;
  }
}

void Decoder::begin(Key key, const Row& row) {
  if (open_ranges_.size() + newest_ranges_.size() >= kMaxOpenRanges) {
    ++dropped;
    return;
  }
  if (newest_ranges_.size() == kNewestRanges) {
    for (const auto& range : newest_ranges_) dropped += !open_ranges_.insert(range).second;
    newest_ranges_.clear();
  }
  newest_ranges_.emplace_back(key, row);
}

bool Decoder::end(const End& end) {
  const auto finish = [&](Row& row) {
    set_end(row.data(), end.time_ns);
    if (load<int64_t>(row.data() + kStart) < end.paused_since_ns) rows.append(end.key.first, row.data());
  };
  for (auto range = newest_ranges_.end(); range != newest_ranges_.begin();) {
    if ((--range)->first != end.key) continue;
    finish(range->second);
    newest_ranges_.erase(range);
    return true;
  }
  const auto found = open_ranges_.find(end.key);
  if (found == open_ranges_.end()) return false;
  finish(found->second);
  open_ranges_.erase(found);
  return true;
}

void Decoder::finish_pass() {
  // What is still unpaired after this lost its beginning, which was counted then.
  for (const End& earlier : earlier_ends_) end(earlier);
  earlier_ends_.clear();
  for (const End& early : early_ends_) {
    if (!end(early)) earlier_ends_.push_back(early);
  }
  early_ends_.clear();
}

void Decoder::add_open_calls(const Ring& ring, int64_t now_ns, Rows& into) {
  OpenCall calls[kMaxOpenCalls];
  const uint32_t depth = ring.reader.open_calls(calls);
  for (const OpenCall* call = calls; call != calls + depth; ++call) {
    if (!holds_row(call->header, 1) || !kTables[call->header.table].has_intervals) return;
    // The thread may be writing this very row, so one that is not possible is no sign of damage.
    if (const auto row = resolve(ring, call->header, call->row)) add_unfinished(into, call->header.table, *row, now_ns);
  }
}

void Decoder::add_open_ranges(int64_t now_ns, Rows& into) const {
  for (const auto& [key, row] : open_ranges_) add_unfinished(into, key.first, row, now_ns);
  for (const auto& [key, row] : newest_ranges_) add_unfinished(into, key.first, row, now_ns);
}

}  // namespace hpcprof
