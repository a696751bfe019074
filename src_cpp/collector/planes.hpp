// Prepares a column's chunk for ISA-L, so that the result is what HDF5's shuffle and deflate filters can read.
//
// Shuffled, a chunk is a plane of every value's first byte, then one of every second byte, and so on. Four fifths of
// the planes say nothing: they are constant, or repeat the plane below, as the signs of small numbers do. Those are
// never laid out. Only the planes below them go through the compressor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace hpcprof {

struct ColumnChunk {
  const void* values;
  size_t width;  // of a value: 1, 4 or 8 bytes
  size_t count;
  bool delta;         // store each value minus the one before
  const void* minus;  // or minus its row's value here, if not null
  size_t rows;        // at least `count`; the rest is `fill`
  uint64_t fill;
};

// A zlib stream is its two bytes of header, `leading` deflated in blocks that end on a byte and are not final, and
// `ending`.
struct Planes {
  std::string_view leading;  // until this thread's next call
  std::string ending;
  bool only_fill;
};

Planes split_planes(const ColumnChunk& chunk);

}  // namespace hpcprof
