#include "collector/repeats.hpp"

#include <algorithm>
#include <array>

namespace hpcprof {
namespace {

constexpr unsigned kEndOfBlock = 256, kLongestSymbol = 285, kSymbols = 286;
constexpr size_t kLongest = 258;

// Half of the code is the longest repeat, a quarter the bytes, and a quarter the rest.
constexpr unsigned bits_of(unsigned symbol) {
  return symbol < kEndOfBlock ? 10 : symbol < kEndOfBlock + 3 ? 6 : symbol < kLongestSymbol ? 7 : 1;
}

// The canonical code for those lengths, reversed: deflate writes a code's highest bit first.
constexpr auto kCodes = [] {
  std::array<uint16_t, kSymbols> codes{};
  for (unsigned bits = 1, code = 0; bits <= 10; ++bits, code *= 2) {
    for (unsigned symbol = 0; symbol < kSymbols; ++symbol) {
      if (bits_of(symbol) != bits) continue;
      for (unsigned bit = 0; bit < bits; ++bit) codes[symbol] |= (code >> bit & 1) << (bits - 1 - bit);
      ++code;
    }
  }
  return codes;
}();

constexpr unsigned highest_bit(size_t value) { return 63 - static_cast<unsigned>(__builtin_clzll(value)); }

}  // namespace

RepeatsBlock::RepeatsBlock(size_t far) : far_extra_bits_(highest_bit(far - 1) - 1) {
  far_extra_ = static_cast<uint32_t>((far - 1) & ((size_t{1} << far_extra_bits_) - 1));
  const auto far_symbol = static_cast<unsigned>(2 * far_extra_bits_ + ((far - 1) >> far_extra_bits_));
  bytes_.reserve(1024);
  put(1, 1), put(2, 2);  // final, and with a code of its own
  put(kSymbols - 257, 5), put(far_symbol, 5), put(18 - 4, 4);
  // The lengths have a code too: "again" is 0, length 0 is 10, and lengths 1, 6, 7 and 10 are 1100 to 1111.
  for (unsigned bits : {1, 0, 0, 2, 0, 4, 0, 4, 4, 0, 0, 0, 0, 0, 0, 0, 0, 4}) put(bits, 3);
  const auto put_lengths = [&](unsigned length, unsigned count) {
    const auto one = [&] { length ? put(length == 1 ? 3 : length == 6 ? 11 : length == 7 ? 7 : 15, 4) : put(1, 2); };
    one();
    for (unsigned again; --count; count -= again - 1) {
      again = count < 3 ? 1 : std::min(count, 6u);
      again == 1 ? one() : put((again - 3) << 1, 3);
    }
  };
  for (unsigned first = 0, next = 0; first < kSymbols; first = next) {
    while (next < kSymbols && bits_of(next) == bits_of(first)) ++next;
    put_lengths(bits_of(first), next - first);
  }
  put_lengths(1, 1), put_lengths(0, far_symbol - 1), put_lengths(1, 1);  // the two distances
}

void RepeatsBlock::put(uint32_t bits, unsigned count) {
  waiting_ |= uint64_t{bits} << waiting_bits_;
  for (waiting_bits_ += count; waiting_bits_ >= 8; waiting_bits_ -= 8, waiting_ >>= 8) {
    bytes_.push_back(static_cast<char>(waiting_));
  }
}

void RepeatsBlock::put_symbol(unsigned symbol) { put(kCodes[symbol], bits_of(symbol)); }

void RepeatsBlock::repeat(size_t length, uint32_t distance, unsigned distance_bits) {
  for (; length == kLongest || length >= kLongest + kShortest; length -= kLongest) {
    put(kCodes[kLongestSymbol] | distance << 1, 1 + distance_bits);
  }
  for (size_t piece; length; length -= piece) {
    piece = length > kLongest ? length - kShortest : length;
    const size_t beyond = piece - kShortest;
    const unsigned extra_bits = beyond < 8 ? 0 : highest_bit(beyond) - 2;
    put_symbol(static_cast<unsigned>(kEndOfBlock + 1 + 4 * extra_bits + (beyond >> extra_bits)));
    put(static_cast<uint32_t>(beyond & ((1u << extra_bits) - 1)), extra_bits);
    put(distance, distance_bits);
  }
}

std::string RepeatsBlock::finish() {
  put_symbol(kEndOfBlock);
  put(0, 7);
  return std::move(bytes_);
}

}  // namespace hpcprof
