// Finds where a run of JSON values can be cut, so that a parser can be given a large array in slices.
#pragma once

#include <cstddef>
#include <string_view>

namespace hpcprof {

struct JsonBoundary {
  size_t place;  // of the last comma or closing bracket that was seen to follow a whole value; 0: none
  bool ran_out;
};

// `start` is that of a value. Stops at the first boundary from `enough` on, or at the bracket that closes the values'
// container. It gives up past `most_depth`, and where a stray quote has turned strings inside out.
JsonBoundary find_json_boundary(std::string_view text, size_t start, size_t enough, size_t most_depth);

}  // namespace hpcprof
