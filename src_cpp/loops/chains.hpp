// The merge's loops in which each step needs the one before, so that they cannot be array operations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace hpcprof {

// A wait of `rank` for `late`, as in hpcprof/reduce/replay.py.
struct Step {
  int64_t arrival, own, exposed, rank, late, joint;
};

struct Runner {
  int64_t gain, mended, has_gaps;
};

// Runs steps, which are in order of arrival, and updates the gains of `ranks`.
void replay(const Step* first, const Step* stop, Runner* ranks);

// A wait that passes on or is passed some charge, as in hpcprof/reduce/causes.py. It is at `position` in an index by
// rank and time, and hands its share to the waits from `first` up to `stop` there.
struct Relay {
  int64_t rank, position, charged, first, stop;
};

// The weight of each of `count` relays, which come latest first.
std::vector<double> weigh(const Relay* relays, const double* shares, size_t count, size_t positions, size_t ranks);

}  // namespace hpcprof
