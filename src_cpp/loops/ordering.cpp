#include "loops/ordering.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace hpcprof {
namespace {

// Quick for a few sorted pieces laid end to end.
void sort_runs(int64_t* first, int64_t* stop) {
  std::vector<int64_t*> edges{first};
  while (edges.back() != stop) edges.push_back(std::is_sorted_until(edges.back(), stop));
  const size_t runs = edges.size() - 1;
  if (runs > 64) return std::stable_sort(first, stop);
  for (size_t width = 1; width < runs; width *= 2) {
    for (size_t run = 0; run + width < runs; run += 2 * width) {
      std::inplace_merge(edges[run], edges[run + width], edges[std::min(run + 2 * width, runs)]);
    }
  }
}

}  // namespace

std::vector<int64_t> order_by_owner(const int64_t* owners, size_t count, int64_t* rows) {
  if (!count) return {0};
  const auto [least, greatest] = std::minmax_element(owners, owners + count);
  if (*least < 0) throw std::out_of_range("an owner is negative");
  std::vector<int64_t> firsts(*greatest + 3);
  for (size_t row = 0; row < count; ++row) ++firsts[owners[row] + 2];
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  for (size_t row = 0; row < count; ++row) rows[firsts[owners[row] + 1]++] = row;
  firsts.pop_back();
  return firsts;
}

OwnedTimes::OwnedTimes(const int64_t* owners, const int64_t* times, size_t count) : rows_(count), times_(count) {
  firsts_ = order_by_owner(owners, count, rows_.data());
  const auto gather = [&](int64_t from, int64_t to) {
    for (int64_t at = from; at < to; ++at) times_[at] = times[rows_[at]];
  };
  gather(0, count);
  for (size_t owner = 0; owner + 1 < firsts_.size(); ++owner) {
    const int64_t from = firsts_[owner], to = firsts_[owner + 1];
    if (std::is_sorted(times_.begin() + from, times_.begin() + to)) continue;
    std::stable_sort(rows_.begin() + from, rows_.begin() + to,
                     [&](int64_t a, int64_t b) { return times[a] < times[b]; });
    gather(from, to);
  }
}

int64_t OwnedTimes::after(int64_t owner, int64_t time) const {
  if (owner < 0 || static_cast<size_t>(owner) + 1 >= firsts_.size()) return owner < 0 ? 0 : times_.size();
  int64_t first = firsts_[owner], left = firsts_[owner + 1] - first;
  for (; left > 1; left -= left / 2) first += times_[first + left / 2 - 1] <= time ? left / 2 : 0;  // without a branch
  return first + (left && times_[first] <= time);
}

int64_t OwnedTimes::latest(int64_t owner, int64_t time, int64_t otherwise) const {
  if (owner < 0 || static_cast<size_t>(owner) + 1 >= firsts_.size()) return otherwise;
  const int64_t position = after(owner, time);
  return position > firsts_[owner] ? times_[position - 1] : otherwise;
}

// Starts and ends can be sorted apart: the time covered does not depend on which end belongs to which start.
size_t unite(int64_t* starts, int64_t* ends, size_t count) {
  if (!count) return 0;
  sort_runs(starts, starts + count);
  sort_runs(ends, ends + count);
  size_t last = 0;
  for (size_t next = 1; next < count; ++next) {
    if (starts[next] > ends[last]) starts[++last] = starts[next];
    ends[last] = ends[next];
  }
  return last + 1;
}

}  // namespace hpcprof
