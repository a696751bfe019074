#include "collector/decoder.hpp"

namespace hpcprof {
namespace {

constexpr size_t kMaxTextMemory = size_t{64} << 20;
constexpr size_t kTextOverhead = 96;
constexpr size_t kMaxOpenRanges = 128 * 1024;

template <class T>
T load(const unsigned char* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <class T>
void store(unsigned char* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

// Where a table's special columns are, so that a row needs no pass over the others.
struct Places {
  std::vector<size_t> times, texts;
  size_t start = 0, end = 0, unfinished = 0;
};

const std::array<Places, kTableCount> kPlaces = [] {
  std::array<Places, kTableCount> all;
  for (size_t table = 0; table < kTableCount; ++table) {
    for (size_t index = 0; index < kTables[table].column_count; ++index) {
      const ColumnLayout& column = kTables[table].columns[index];
      const std::string_view name = column.name;
      if (column.time) all[table].times.push_back(column.offset);
      if (column.text) all[table].texts.push_back(column.offset);
      if (name == "start") all[table].start = column.offset;
      if (name == "end") all[table].end = column.offset;
      if (name == "unfinished") all[table].unfinished = column.offset;
    }
  }
  return all;
}();

unsigned char* append(TableRows& rows, uint8_t table, const void* row) {
  const auto* bytes = static_cast<const unsigned char*>(row);
  return &*rows[table].insert(rows[table].end(), bytes, bytes + kTables[table].size);
}

// A thread that moves between cores can read the counter a few ticks out of order.
void set_end(unsigned char* row, uint8_t table, int64_t end_ns) {
  store(row + kPlaces[table].end, std::max(end_ns, load<int64_t>(row + kPlaces[table].start)));
}

void mark_unfinished(unsigned char* row, uint8_t table, int64_t now_ns) {
  set_end(row, table, now_ns);
  row[kPlaces[table].unfinished] = 1;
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

bool Decoder::drain(Ring& ring) {
  return ring.reader.drain(ring.head,
                           [&](RecordHeader record, const uint64_t* body) { return accept(ring, record, body); });
}

bool Decoder::accept(Ring& ring, RecordHeader record, const uint64_t* body) {
  switch (record.op) {
    case Op::kRow: {
      if (!holds_row(record, 1)) return false;
      resolve(ring, record, append(rows, record.table, body));
      return true;
    }
    case Op::kBegin: {
      if (!holds_row(record, 2) || !kTables[record.table].has_intervals) return false;
      Row row;
      std::memcpy(row.data(), body + 1, kTables[record.table].size);
      resolve(ring, record, row.data());
      begin({record.table, body[0]}, row);
      return true;
    }
    case Op::kEnd: {
      if (record.words != 3) return false;
      const Key key{record.table, body[0]};
      const int64_t end_ns = to_ns(static_cast<int64_t>(body[1]), record.argument);
      if (!end(key, end_ns)) early_ends_.emplace_back(key, end_ns);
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

void Decoder::resolve(const Ring& ring, RecordHeader record, unsigned char* row) {
  const Places& places = kPlaces[record.table];
  for (size_t at : places.times) store(row + at, to_ns(load<int64_t>(row + at), record.argument));
  for (size_t at : places.texts) {
    const auto slot = load<uint32_t>(row + at);
    store(row + at, slot < kSlotCount ? ring.slots[slot] : Texts::kLost);
  }
  if (kTables[record.table].has_intervals) set_end(row, record.table, load<int64_t>(row + places.end));
}

int64_t Decoder::to_ns(int64_t time, uint32_t unit) {
  return unit == static_cast<uint32_t>(TimeUnit::kCounter) ? timebase_.to_ns(time) : time;
}

void Decoder::begin(Key key, const Row& row) {
  if (open_ranges_.size() >= kMaxOpenRanges || !open_ranges_.emplace(key, row).second) ++dropped;
}

bool Decoder::end(Key key, int64_t end_ns) {
  const auto found = open_ranges_.find(key);
  if (found == open_ranges_.end()) return false;
  set_end(append(rows, key.first, found->second.data()), key.first, end_ns);
  open_ranges_.erase(found);
  return true;
}

void Decoder::finish_pass() {
  // What is still unpaired after this lost its beginning, which was counted then.
  for (const auto& [key, end_ns] : earlier_ends_) end(key, end_ns);
  earlier_ends_.clear();
  for (const auto& early : early_ends_) {
    if (!end(early.first, early.second)) earlier_ends_.push_back(early);
  }
  early_ends_.clear();
}

void Decoder::add_open_calls(const Ring& ring, int64_t now_ns, TableRows& into) {
  OpenCall calls[kMaxOpenCalls];
  const uint32_t depth = ring.reader.open_calls(calls);
  for (const OpenCall* call = calls; call != calls + depth; ++call) {
    if (!holds_row(call->header, 1) || !kTables[call->header.table].has_intervals) return;
    unsigned char* row = append(into, call->header.table, call->row);
    resolve(ring, call->header, row);
    mark_unfinished(row, call->header.table, now_ns);
  }
}

void Decoder::add_open_ranges(int64_t now_ns, TableRows& into) const {
  for (const auto& [key, row] : open_ranges_) mark_unfinished(append(into, key.first, row.data()), key.first, now_ns);
}

}  // namespace hpcprof
