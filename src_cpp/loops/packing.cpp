#include "loops/packing.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

namespace hpcprof {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

constexpr size_t kMostFields = 32;
constexpr size_t kWord = sizeof(uint64_t);

// After it, each row has half a byte for each field, which is that field's length, and then the fields. A word of
// padding ends the run, so that any field can be moved as a whole word.
struct RunHeader {
  uint64_t rows, bytes;
};

template <class Value>
Value load(const uint8_t* from) {
  Value value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

uint64_t load_field(const uint8_t* from, size_t size) {
  if (size == 8) return load<uint64_t>(from);
  if (size == 4) return load<uint32_t>(from);
  return size == 2 ? load<uint16_t>(from) : *from;
}

uint64_t zigzag(uint64_t difference) { return difference << 1 ^ -(difference >> 63); }
uint64_t unzigzag(uint64_t folded) { return folded >> 1 ^ -(folded & 1); }

constexpr std::array<uint64_t, 16> kMasks = [] {
  std::array<uint64_t, 16> masks{};
  for (size_t length = 1; length < masks.size(); ++length) masks[length] = masks[length - 1] << 8 | 0xff;
  return masks;
}();

RunHeader header_at(const uint8_t* at, const uint8_t* end) {
  const size_t left = end - at;
  if (left >= sizeof(RunHeader)) {
    const auto header = load<RunHeader>(at);
    if (header.bytes <= left - sizeof header && header.rows + kWord <= header.bytes) return header;
  }
  throw std::length_error("a temporary file is damaged");
}

}  // namespace

RowPacker::RowPacker(const std::vector<size_t>& sizes) {
  if (sizes.empty() || sizes.size() > kMostFields) throw std::invalid_argument("too few or too many fields");
  for (const size_t size : sizes) {
    if (size != 1 && size != 2 && size != 4 && size != 8) throw std::invalid_argument("a field is not an integer");
    fields_.push_back({row_bytes_, size});
    row_bytes_ += size;
  }
}

size_t RowPacker::most_bytes(size_t rows, size_t runs) const {
  return rows * (row_bytes_ + 2 * fields_.size()) + runs * (sizeof(RunHeader) + kWord);
}

uint8_t* RowPacker::pack(const uint8_t* const* rows, size_t count, uint8_t* out) const {
  const size_t fields = fields_.size();
  Field layout[kMostFields];  // a local, which the stores below cannot alias
  std::copy(fields_.begin(), fields_.end(), layout);
  uint64_t before[kMostFields] = {};
  uint8_t* at = out + sizeof(RunHeader);
  for (size_t number = 0; number < count; ++number) {
    const uint8_t* row = rows[number];
    uint8_t* lengths = at;
    at += (fields + 1) / 2;
    unsigned pair = 0;
    for (size_t field = 0; field < fields; ++field) {
      const uint64_t value = load_field(row + layout[field].offset, layout[field].size);
      const uint64_t folded = zigzag(value - before[field]);
      const unsigned length = (71 - __builtin_clzll(folded | 1)) / 8 - !folded;
      before[field] = value;
      pair = field % 2 ? pair | length << 4 : length;
      lengths[field / 2] = pair;
      std::memcpy(at, &folded, kWord);
      at += length;
    }
  }
  at = std::fill_n(at, kWord, 0);
  const RunHeader header{count, at - out - sizeof(RunHeader)};
  std::memcpy(out, &header, sizeof header);
  return at;
}

size_t RowPacker::count_rows(const uint8_t* data, size_t bytes) const {
  size_t rows = 0;
  for (const uint8_t *at = data, *end = data + bytes; at != end;) {
    const RunHeader header = header_at(at, end);
    rows += header.rows;
    at += sizeof header + header.bytes;
  }
  return rows;
}

size_t RowPacker::unpack(const uint8_t* data, size_t bytes, int wanted, uint64_t value, uint8_t* out) const {
  const size_t fields = fields_.size(), row_bytes = row_bytes_;
  if (wanted >= static_cast<int>(fields)) throw std::out_of_range("no such field");
  size_t offsets[kMostFields], kept = 0;
  for (size_t field = 0; field < fields; ++field) offsets[field] = fields_[field].offset;
  for (const uint8_t *run = data, *end = data + bytes; run != end;) {
    const RunHeader header = header_at(run, end);
    const uint8_t* at = run + sizeof header;
    run = at + header.bytes;
    const uint8_t* const last = run - kWord;
    uint64_t values[kMostFields] = {};
    for (size_t number = 0; number < header.rows; ++number) {
      const uint8_t* lengths = at;
      uint8_t* row = out + kept * row_bytes;
      at += (fields + 1) / 2;
      for (size_t field = 0; field < fields; ++field) {
        if (at > last) throw std::length_error("a temporary file is damaged");
        const unsigned length = lengths[field / 2] >> field % 2 * 4 & 15;
        values[field] += unzigzag(load<uint64_t>(at) & kMasks[length]);
        std::memcpy(row + offsets[field], &values[field], kWord);  // the next field overwrites the excess
        at += length;
      }
      kept += wanted < 0 || values[wanted] == value;
    }
  }
  return kept;
}

}  // namespace hpcprof
