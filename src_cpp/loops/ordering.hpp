// Sorting and searching that numpy would do in several passes, or with a call for each small array.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace hpcprof {

// Stable. Writes the rows in order of their owners, who count from 0, and returns where each owner's begin and end.
std::vector<int64_t> order_by_owner(const int64_t* owners, size_t count, int64_t* rows);

// Rows ordered by an owner and then by time.
class OwnedTimes {
 public:
  OwnedTimes(const int64_t* owners, const int64_t* times, size_t count);

  const std::vector<int64_t>& rows() const { return rows_; }
  // The position in `rows` that follows all of the owner's up to and including `time`.
  int64_t after(int64_t owner, int64_t time) const;
  // The time of the last of those, or `otherwise`.
  int64_t latest(int64_t owner, int64_t time, int64_t otherwise) const;

 private:
  std::vector<int64_t> rows_, times_, firsts_;
};

// Turns intervals into sorted ones that cover the same time and do not touch. Returns how many those are.
size_t unite(int64_t* starts, int64_t* ends, size_t count);

}  // namespace hpcprof
