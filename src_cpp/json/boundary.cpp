#include "json/boundary.hpp"

#include <cstdint>
#include <cstring>

namespace hpcprof {
namespace {

constexpr uint64_t kOnes = 0x0101010101010101;

// The top bit of the first byte that equals `byte` is the lowest one set.
uint64_t matches(uint64_t word, char byte) {
  const uint64_t difference = word ^ (kOnes * byte);
  return (difference - kOnes) & ~difference & (kOnes << 7);
}

size_t next_quote_or_backslash(std::string_view text, size_t at) {
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
  for (uint64_t word; at + sizeof word <= text.size(); at += sizeof word) {
    std::memcpy(&word, text.data() + at, sizeof word);
    if (const uint64_t found = matches(word, '"') | matches(word, '\\')) return at + __builtin_ctzll(found) / 8;
  }
#endif
  while (at < text.size() && text[at] != '"' && text[at] != '\\') ++at;
  return at;
}

size_t closing_quote(std::string_view text, size_t at) {
  for (;; at += 2) {
    at = next_quote_or_backslash(text, at);
    if (at >= text.size() || text[at] == '"') return at;
  }
}

bool may_follow_string(unsigned char byte) {
  return byte == ':' || byte == ',' || byte == '}' || byte == ']' || byte <= ' ';
}

}  // namespace

JsonBoundary find_json_boundary(std::string_view text, size_t start, size_t enough, size_t most_depth) {
  size_t place = 0, depth = 0;
  for (size_t at = start; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '"') {
      at = closing_quote(text, at + 1);
      if (at + 1 < text.size() && !may_follow_string(text[at + 1])) return {place, false};
    } else if (byte == '{' || byte == '[') {
      if (++depth > most_depth) return {place, false};
    } else if (byte == '}' || byte == ']') {
      if (depth-- == 0) return {at, false};
    } else if (depth == 0 && byte == ',') {
      place = at;
      if (at >= enough) return {at, false};
    }
  }
  return {place, true};
}

}  // namespace hpcprof
