// Nests one rank's ranges into a tree of paths, in one pass by start. docs/report.md defines the nesting.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <queue>
#include <tuple>
#include <unordered_map>
#include <vector>

namespace hpcprof {

// The structures that cross to Python hold only int64_t, and are the rows of a matrix there.
class RegionSweep {
 public:
  // `lane` has the pid in its upper half and the tid in its lower. A label stands for a name, and counts from 1.
  struct Range {
    int64_t start, end, lane, task, label, depth, scope, unfinished;
  };
  // From `time` on, what `lane` does belongs to `node`. Node 0 is the root: no region.
  struct Change {
    int64_t lane, time, node;
  };
  struct Sums {
    int64_t parent, label, count, unfinished, inclusive, exclusive, summed;
  };
  struct Pause {
    int64_t start, end;
  };

  static constexpr int64_t kOverflow = 0;  // the label of a node that takes the paths for which there is no room
  static constexpr int64_t kAllThreads = 0x80000000;  // the tid of a lane for the threads with no region of their own

  RegionSweep(std::vector<Pause> pauses, size_t most_paths, size_t most_depth);

  // Takes, in order of arrival, all the ranges that start before `until` and after those of earlier calls. Returns
  // each lane's state at the last `until`, and its changes up to this one.
  std::vector<Change> advance(std::vector<Range> ranges, int64_t until);

  std::vector<Sums> by_node() const { return sums(nodes_); }
  std::vector<Sums> by_label() const { return sums(labels_); }

 private:
  // Measures the time in which anything holds it.
  struct Stopwatch {
    int64_t holders = 0, total = 0;
    void change(int step, int64_t now);
  };
  struct Tally {
    int64_t parent = 0, label = 0, count = 0, unfinished = 0, summed = 0;
    size_t depth = 0;
    Stopwatch inclusive = {}, exclusive = {};
  };
  struct Thread;
  struct Open {
    Range range;
    int64_t order, node;
    Thread* thread;
    Open* parent;
    int64_t children = 0;
    bool exclusive = false;
  };
  // Open ranges by start, less those that a later one outlasts: they can never again be the latest to contain
  // anything. So the ends fall, and no operation depends on how many ranges overlap.
  struct Stack {
    std::vector<Open*> ranges;
    void push(Open* open);
    void expire(int64_t time);
    Open* latest_lasting_until(int64_t end) const;
  };
  struct Thread {
    Stack all, outside_tasks;
    std::unordered_map<int64_t, Stack> tasks;
    Open* latest = nullptr;
    int64_t node = 0, open = 0;
  };

  static std::vector<Sums> sums(const std::vector<Tally>& tallies);
  static Open* enclosing(const Thread& thread, const int64_t* task, int64_t end);
  void begin(const Range& range);
  void close_until(int64_t time);
  void close(Open* open);
  void move_to(int64_t time);
  int64_t node_for(int64_t parent, int64_t label);
  void count(const Open& open, int step);
  void update_exclusive(Open* open);
  void update_thread(int64_t lane, Thread& thread);
  void update_process(int64_t lane, Stack& stack);

  std::vector<Pause> pauses_;
  size_t most_paths_, most_depth_, next_pause_ = 0;
  int64_t time_ = 0, paused_ = 0, order_ = 0;
  int64_t recorded_ = 0;  // `time_` on a clock that stands still in pauses
  std::vector<Tally> nodes_, labels_;
  std::unordered_map<int64_t, int64_t> children_;  // by parent and label
  std::unordered_map<int64_t, Thread> threads_;
  std::unordered_map<int64_t, Stack> processes_;
  std::deque<Open> pool_;
  std::vector<Open*> unused_;
  std::priority_queue<std::tuple<int64_t, int64_t, Open*>> ends_;  // minus the end, and the order: inner ones first
  std::vector<Change> changes_;
};

}  // namespace hpcprof
