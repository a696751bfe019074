// A final deflate block (RFC 1951) of nothing but single bytes and long repeats, in a code that is fixed beforehand.
// It costs two bits for 258 equal bytes, and no look at them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace hpcprof {

class RepeatsBlock {
 public:
  static constexpr size_t kFarthest = 32768, kShortest = 3;

  // Repeats reach back by 1 or by `far`, which is from 5 to kFarthest.
  explicit RepeatsBlock(size_t far);

  void add_byte(uint8_t byte) { put_symbol(byte); }
  void repeat_last_byte(size_t length) { repeat(length, 0, 1); }
  void repeat_far(size_t length) { repeat(length, 1 | far_extra_ << 1, 1 + far_extra_bits_); }
  std::string finish();

 private:
  void put(uint32_t bits, unsigned count);
  void put_symbol(unsigned symbol);
  void repeat(size_t length, uint32_t distance, unsigned distance_bits);

  std::string bytes_;
  uint64_t waiting_ = 0;
  unsigned waiting_bits_ = 0;
  uint32_t far_extra_;
  unsigned far_extra_bits_;
};

}  // namespace hpcprof
