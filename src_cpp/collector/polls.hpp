// Folds one thread's run of empty polls into a row for each place that they were called from.
#pragma once

#include <type_traits>
#include <vector>

#include "collector/rows.hpp"
#include "ring/format.hpp"

namespace hpcprof {

template <class Row, class = void>
constexpr bool kMayPoll = false;
template <class Row>
constexpr bool kMayPoll<Row, std::void_t<decltype(Row::polls)>> = true;

class Polls {
 public:
  // `row` is one call, with its times on the node's clock.
  template <class Row>
  __attribute__((noinline)) void add(Row row, Rows& rows) {
    row.polls = 1, row.between_ns = 0;
    if (difference(row.start, last_end_) > kLongestGapNs || difference(row.end, first_start_) > kLongestRunNs)
      end(rows);
    last_end_ = row.end;
    for (Run& run : runs_) {
      if (run.table != Row::kTable) continue;
      Row folded;
      std::memcpy(static_cast<void*>(&folded), run.row, sizeof folded);
      if (folded.name != row.name || folded.site != row.site || folded.tid != row.tid) continue;
      if (row.start > folded.end) folded.between_ns += static_cast<uint32_t>(difference(row.start, folded.end));
      folded.end = std::max(folded.end, row.end);
      ++folded.polls;
      if constexpr (std::is_same_v<Row, MpiApiRow>) {
        if (folded.peer != row.peer) folded.peer = kAny;
        if (folded.tag != row.tag) folded.tag = kAny;
      }
      std::memcpy(run.row, &folded, sizeof folded);
      return;
    }
    if (runs_.size() == kMostPlaces) end(rows);
    if (runs_.empty()) first_start_ = row.start;
    runs_.push_back({Row::kTable, {}});
    std::memcpy(runs_.back().row, &row, sizeof row);
  }

  // At any other record of the thread, and at each flush.
  void end(Rows& rows) {
    if (__builtin_expect(!runs_.empty(), false)) write(rows);
  }

 private:
  static constexpr uint64_t kLongestGapNs = 1'000'000;
  static constexpr uint64_t kLongestRunNs = 2'000'000'000;  // so that `between_ns` holds it
  static constexpr size_t kMostPlaces = 8;

  struct Run {
    uint8_t table;
    unsigned char row[kMaxRowBytes];
  };

  // A ring may hold any times at all.
  static uint64_t difference(int64_t later, int64_t earlier) {
    return later > earlier ? static_cast<uint64_t>(later) - static_cast<uint64_t>(earlier) : 0;
  }

  __attribute__((noinline)) void write(Rows& rows) {
    for (const Run& run : runs_) rows.append(run.table, run.row);
    runs_.clear();
  }

  std::vector<Run> runs_;
  int64_t first_start_ = 0, last_end_ = 0;
};

}  // namespace hpcprof
