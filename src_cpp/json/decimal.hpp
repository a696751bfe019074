// Time stamps in microseconds have more digits than a double holds.
#pragma once

#include <cstdint>
#include <string_view>

namespace hpcprof {

constexpr int64_t kNotANumber = INT64_MIN;

// A JSON number, or a string of one, times 1,000 and rounded. kNotANumber for anything else, and from 2^62 on.
int64_t thousandths(std::string_view text);

}  // namespace hpcprof
