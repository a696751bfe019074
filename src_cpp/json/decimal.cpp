#include "json/decimal.hpp"

#include <algorithm>
#include <charconv>

namespace hpcprof {

int64_t thousandths(std::string_view text) {
  if (text.size() >= 2 && text.front() == '"') text = text.substr(1, text.size() - 2);
  const bool negative = !text.empty() && text.front() == '-';
  if (negative) text.remove_prefix(1);

  int16_t exponent = 0;
  const size_t length = std::find_if(text.begin(), text.end(), [](char c) { return (c | 32) == 'e'; }) - text.begin();
  if (length < text.size()) {
    const char *first = text.data() + length + 1, *last = text.data() + text.size();
    const auto [end, error] = std::from_chars(first + (first < last && *first == '+'), last, exponent);
    if (error != std::errc() || end != last) return kNotANumber;
    text = text.substr(0, length);
  }
  if (text.empty()) return kNotANumber;

  constexpr int64_t kMost = (int64_t{1} << 62) / 10 - 1;
  const size_t point = std::min(text.find('.'), text.size());
  int64_t value = 0, wanted = static_cast<int64_t>(point) + exponent + 3;  // digits before the rounding
  for (size_t at = 0; at < text.size(); ++at) {
    if (at == point) continue;
    const int digit = text[at] - '0';
    if (digit < 0 || digit > 9 || (wanted > 0 && value > kMost)) return kNotANumber;
    if (wanted > 0) value = value * 10 + digit;
    if (wanted-- == 0) value += digit >= 5;
  }
  for (; wanted > 0 && value; --wanted, value *= 10) {
    if (value > kMost) return kNotANumber;
  }
  return negative ? -value : value;
}

}  // namespace hpcprof
