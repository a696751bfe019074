#include "collector/planes.hpp"

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "collector/repeats.hpp"

namespace hpcprof {
namespace {

#define INLINED __attribute__((always_inline)) inline  // into each clone for an instruction set

constexpr size_t kFewestRows = 8;

// What Adler-32 needs of a plane.
struct Sums {
  uint64_t bytes = 0;
  uint64_t weighted = 0;  // each byte times its distance from the plane's end, which is 1 for the last
};

INLINED Sums sums_of(const uint8_t* plane, size_t rows) {
  constexpr size_t kStretch = 2048;  // so that the products are of 16 bits, and their sum has 32
  Sums sums;
  for (size_t first = 0; first < rows; first += kStretch) {
    const auto count = static_cast<int16_t>(std::min(kStretch, rows - first));
    int32_t bytes = 0, weighted = 0;
    const uint8_t* byte = plane + first;
    for (int16_t weight = count; weight > 0; --weight, ++byte) {
      bytes += *byte;
      weighted += static_cast<int16_t>(*byte) * weight;
    }
    sums.bytes += static_cast<uint64_t>(bytes);
    sums.weighted += static_cast<uint64_t>(weighted) + static_cast<uint64_t>(bytes) * (rows - first - count);
  }
  return sums;
}

class Adler {
 public:
  void add(Sums plane, size_t rows) {
    high_ = (high_ + low_ * rows + plane.weighted) % kModulus;
    low_ = (low_ + plane.bytes) % kModulus;
  }
  void append_to(std::string& bytes) const {
    for (uint64_t byte : {high_ >> 8, high_, low_ >> 8, low_}) bytes.push_back(static_cast<char>(byte));
  }

 private:
  static constexpr uint64_t kModulus = 65521;
  uint64_t low_ = 1, high_ = 0;
};

// It only grows, so that nothing is cleared or paged in again.
template <class T>
T* room(std::vector<T>& scratch, size_t size) {
  if (scratch.size() < size) scratch.resize(size);
  return scratch.data();
}

// Bits, over all rows but the first: among differences, that is a whole value.
template <class T>
struct Stored {
  const T* values;
  T varying = 0, unlike_below = 0;  // from the second row's; from the same row's one plane down

  INLINED void note(T value, T second) {
    varying |= value ^ second;
    unlike_below |= value ^ static_cast<T>(value << 8);
  }
};

template <class T>
INLINED Stored<T> stored_values(const ColumnChunk& chunk) {
  const size_t count = chunk.count, rows = chunk.rows;
  Stored<T> stored{static_cast<const T*>(chunk.values)};
  size_t noted = 1;
  if (chunk.delta || chunk.minus || count < rows) {
    thread_local std::vector<T> scratch;
    const T* __restrict values = stored.values;
    T* __restrict into = room(scratch, rows);
    std::fill(into + count, into + rows, static_cast<T>(chunk.fill));
    if (count && (chunk.delta || chunk.minus)) {
      const T* minus = static_cast<const T*>(chunk.minus);
      into[0] = minus ? values[0] - minus[0] : values[0];
      const T* __restrict less = minus ? minus + 1 : values;  // for the second row on
      const T second = count > 1 ? values[1] - less[0] : 0;
      for (; noted < count; ++noted) stored.note(into[noted] = values[noted] - less[noted - 1], second);
    } else {
      std::copy_n(values, count, into);
    }
    stored.values = into;
  }
  for (size_t row = noted; row < rows; ++row) stored.note(stored.values[row], stored.values[1]);
  return stored;
}

template <class T>
INLINED void extract(const T* __restrict stored, size_t rows, unsigned shift, uint8_t* __restrict plane) {
  for (size_t row = 0; row < rows; ++row) plane[row] = static_cast<uint8_t>(stored[row] >> shift);
}

template <class T>
INLINED Planes split_as(const ColumnChunk& chunk) {
  const size_t rows = chunk.rows;
  const auto [stored, varying, unlike_below] = stored_values<T>(chunk);
  const auto byte_of = [](T value, size_t plane) { return static_cast<uint8_t>(value >> 8 * plane); };
  const bool in_reach = rows >= kFewestRows && rows <= RepeatsBlock::kFarthest;
  size_t leading = sizeof(T);
  while (leading && rows >= kFewestRows &&
         (!byte_of(varying, leading - 1) || (leading > 1 && in_reach && !byte_of(unlike_below, leading - 1)))) {
    --leading;
  }

  thread_local std::vector<uint8_t> scratch;
  uint8_t* planes = room(scratch, leading * rows);
  RepeatsBlock block(in_reach ? rows : kFewestRows);
  Adler adler;
  Sums sums;
  for (size_t plane = 0; plane < sizeof(T) && rows; adler.add(sums, rows), ++plane) {
    if (plane < leading) {
      extract(stored, rows, static_cast<unsigned>(8 * plane), planes + plane * rows);
      sums = sums_of(planes + plane * rows, rows);
      continue;
    }
    const uint64_t first = byte_of(stored[0], plane), second = byte_of(stored[1], plane);
    block.add_byte(static_cast<uint8_t>(first));
    if (byte_of(varying, plane)) {
      block.repeat_far(rows - 1);
      const uint64_t change = first - byte_of(stored[0], plane - 1);
      sums = {sums.bytes + change, sums.weighted + change * rows};
    } else {
      block.add_byte(static_cast<uint8_t>(second));
      block.repeat_last_byte(rows - 2);
      sums = {first + second * (rows - 1), first * rows + second * (rows * (rows - 1) / 2)};
    }
  }
  const auto is_fill = [&](T value) { return value == static_cast<T>(chunk.fill); };
  Planes result{{reinterpret_cast<const char*>(planes), leading * rows},
                block.finish(),
                !varying && std::all_of(stored, stored + std::min<size_t>(rows, 2), is_fill)};
  adler.append_to(result.ending);
  return result;
}

#if defined(__x86_64__)
__attribute__((target_clones("avx2", "default")))
#endif
Planes
split_by_width(const ColumnChunk& chunk) {
  return chunk.width == 1   ? split_as<uint8_t>(chunk)
         : chunk.width == 4 ? split_as<uint32_t>(chunk)
                            : split_as<uint64_t>(chunk);
}

}  // namespace

Planes split_planes(const ColumnChunk& chunk) {
  if (chunk.width != 1 && chunk.width != 4 && chunk.width != 8)
    throw std::invalid_argument("the values must have 1, 4 or 8 bytes");
  if (chunk.count > chunk.rows) throw std::invalid_argument("there are more values than rows");
  return split_by_width(chunk);
}

}  // namespace hpcprof
