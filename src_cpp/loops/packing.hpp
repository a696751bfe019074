// Rows of integers as the merge's temporary files hold them: each field as its difference from the row before, in as
// few bytes as that takes. The bytes are for this kind of machine only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace hpcprof {

// A run is a count of rows, a count of bytes and those bytes. Runs decode alone, so any may follow any other.
class RowPacker {
 public:
  // A row is fields of these sizes, each of 1, 2, 4 or 8 bytes, with nothing between them.
  explicit RowPacker(const std::vector<size_t>& sizes);

  size_t row_bytes() const { return row_bytes_; }
  size_t most_bytes(size_t rows, size_t runs) const;

  // Writes one run, and returns its end.
  uint8_t* pack(const uint8_t* const* rows, size_t count, uint8_t* out) const;

  // These two throw std::length_error for what is not a row of whole runs.
  size_t count_rows(const uint8_t* data, size_t bytes) const;
  // With `field` not negative, keeps only the rows that have `value` there. Returns how many it wrote.
  size_t unpack(const uint8_t* data, size_t bytes, int field, uint64_t value, uint8_t* out) const;

  static constexpr size_t kSlack = 8;  // to allow after the last row of an `out`

 private:
  struct Field {
    size_t offset, size;
  };
  std::vector<Field> fields_;
  size_t row_bytes_ = 0;
};

}  // namespace hpcprof
