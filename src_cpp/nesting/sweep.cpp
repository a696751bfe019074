#include "nesting/sweep.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "generated/records.hpp"

namespace hpcprof {
namespace {

constexpr int64_t kEarliest = std::numeric_limits<int64_t>::min();

bool has_scope(const RegionSweep::Range& range, Scope scope) { return range.scope == static_cast<int64_t>(scope); }

int64_t process_lane(int64_t lane) { return (lane & ~int64_t{0xffffffff}) | RegionSweep::kAllThreads; }

}  // namespace

void RegionSweep::Stopwatch::change(int step, int64_t now) {
  if (holders == 0) total -= now;
  holders += step;
  if (holders == 0) total += now;
}

void RegionSweep::Stack::push(Open* open) {
  expire(open->range.end - 1);
  ranges.push_back(open);
}

void RegionSweep::Stack::expire(int64_t time) {
  while (!ranges.empty() && ranges.back()->range.end <= time) ranges.pop_back();
}

RegionSweep::Open* RegionSweep::Stack::latest_lasting_until(int64_t end) const {
  const auto lasts = [end](const Open* open) { return open->range.end >= end; };
  const auto after = std::partition_point(ranges.begin(), ranges.end(), lasts);
  return after == ranges.begin() ? nullptr : after[-1];
}

RegionSweep::RegionSweep(std::vector<Pause> pauses, size_t most_paths, size_t most_depth)
    : pauses_(std::move(pauses)), most_paths_(most_paths), most_depth_(most_depth), nodes_(1) {}

std::vector<RegionSweep::Change> RegionSweep::advance(std::vector<Range> ranges, int64_t until) {
  for (const auto& [lane, thread] : threads_) changes_.push_back({lane, kEarliest, thread.node});
  for (const auto& [lane, stack] : processes_) changes_.push_back({lane, kEarliest, stack.ranges.back()->node});
  // Of two that are alike in all this, the one that arrived later ended later, and so is the outer one.
  std::reverse(ranges.begin(), ranges.end());
  std::stable_sort(ranges.begin(), ranges.end(), [](const Range& a, const Range& b) {
    return std::tie(a.start, b.end, a.depth) < std::tie(b.start, a.end, b.depth);
  });
  for (const Range& range : ranges) {
    close_until(range.start);
    begin(range);
  }
  close_until(until);
  return std::exchange(changes_, {});
}

std::vector<RegionSweep::Sums> RegionSweep::sums(const std::vector<Tally>& tallies) {
  std::vector<Sums> rows;
  for (const Tally& t : tallies) {
    rows.push_back({t.parent, t.label, t.count, t.unfinished, t.inclusive.total, t.exclusive.total, t.summed});
  }
  return rows;
}

// For what lasts until `end`. Without `task`, it is taken to be a task's only where no other task has a range open.
RegionSweep::Open* RegionSweep::enclosing(const Thread& thread, const int64_t* task, int64_t end) {
  Open* outer = thread.outside_tasks.latest_lasting_until(end);
  const auto found = task ? thread.tasks.find(*task) : thread.tasks.begin();
  if (found == thread.tasks.end() || (!task && thread.tasks.size() > 1)) return outer;
  Open* inner = found->second.latest_lasting_until(end);
  return inner && (!outer || inner->order > outer->order) ? inner : outer;
}

void RegionSweep::begin(const Range& range) {
  move_to(range.start);
  const bool in_task = has_scope(range, Scope::kTask);
  Open* parent = nullptr;
  if (const auto found = threads_.find(range.lane); found != threads_.end()) {
    parent = enclosing(found->second, in_task ? &range.task : nullptr, range.end);
  }
  if (const auto found = processes_.find(process_lane(range.lane)); !parent && found != processes_.end()) {
    parent = found->second.latest_lasting_until(range.end);
  }
  const int64_t node = node_for(parent ? parent->node : 0, range.label);
  if (labels_.size() <= static_cast<size_t>(range.label)) labels_.resize(range.label + 1);
  for (Tally* tally : {&nodes_[node], &labels_[range.label]}) {
    ++tally->count;
    tally->unfinished += range.unfinished != 0;
  }
  if (range.end <= range.start) return;

  if (unused_.empty()) unused_.push_back(&pool_.emplace_back());
  Open* open = unused_.back();
  unused_.pop_back();
  Thread& thread = threads_[range.lane];
  *open = {range, ++order_, node, &thread, parent};
  ends_.emplace(-range.end, open->order, open);
  count(*open, +1);
  thread.all.push(open);
  (in_task ? thread.tasks[range.task] : thread.outside_tasks).push(open);
  update_thread(range.lane, thread);
  if (has_scope(range, Scope::kProcess)) {
    Stack& stack = processes_[process_lane(range.lane)];
    stack.push(open);
    update_process(process_lane(range.lane), stack);
  }
}

void RegionSweep::close_until(int64_t time) {
  while (!ends_.empty() && -std::get<0>(ends_.top()) <= time) {
    Open* open = std::get<2>(ends_.top());
    ends_.pop();
    close(open);
    unused_.push_back(open);
  }
}

void RegionSweep::close(Open* open) {
  const Range& range = open->range;
  Thread& thread = *open->thread;
  move_to(range.end);
  count(*open, -1);
  thread.all.expire(time_);
  thread.outside_tasks.expire(time_);
  if (const auto task = thread.tasks.find(range.task); task != thread.tasks.end()) {
    task->second.expire(time_);
    if (task->second.ranges.empty()) thread.tasks.erase(task);
  }
  update_thread(range.lane, thread);
  if (thread.open == 0) threads_.erase(range.lane);
  if (!has_scope(range, Scope::kProcess)) return;
  if (const auto process = processes_.find(process_lane(range.lane)); process != processes_.end()) {
    process->second.expire(time_);
    update_process(process->first, process->second);
  }
}

void RegionSweep::move_to(int64_t time) {
  for (; next_pause_ < pauses_.size() && pauses_[next_pause_].end <= time; ++next_pause_) {
    paused_ += pauses_[next_pause_].end - pauses_[next_pause_].start;
  }
  time_ = time;
  recorded_ = (next_pause_ < pauses_.size() ? std::min(time, pauses_[next_pause_].start) : time) - paused_;
}

int64_t RegionSweep::node_for(int64_t parent, int64_t label) {
  if (parent != 0 && nodes_[parent].label == kOverflow) return parent;
  if (const auto found = children_.find(parent << 32 | label); found != children_.end()) return found->second;
  const size_t depth = nodes_[parent].depth + 1;
  if (label != kOverflow && (nodes_.size() > most_paths_ || depth > most_depth_)) return node_for(parent, kOverflow);
  Tally& node = nodes_.emplace_back();
  node.parent = parent, node.label = label, node.depth = depth;
  return children_[parent << 32 | label] = static_cast<int64_t>(nodes_.size()) - 1;
}

void RegionSweep::count(const Open& open, int step) {
  for (Tally* tally : {&nodes_[open.node], &labels_[open.range.label]}) {
    tally->inclusive.change(step, recorded_);
    tally->summed -= step * recorded_;
  }
  open.thread->open += step;
  if (open.parent) {
    open.parent->children += step;
    update_exclusive(open.parent);
  }
}

void RegionSweep::update_exclusive(Open* open) {
  const bool exclusive = open->thread->latest == open && open->children == 0;
  if (exclusive == std::exchange(open->exclusive, exclusive)) return;
  for (Tally* tally : {&nodes_[open->node], &labels_[open->range.label]}) {
    tally->exclusive.change(exclusive ? +1 : -1, recorded_);
  }
}

void RegionSweep::update_thread(int64_t lane, Thread& thread) {
  Open* before = std::exchange(thread.latest, thread.all.latest_lasting_until(time_));
  if (before) update_exclusive(before);
  if (thread.latest) update_exclusive(thread.latest);
  const Open* current = enclosing(thread, nullptr, time_);
  const int64_t node = current ? current->node : 0;
  if (node != std::exchange(thread.node, node)) changes_.push_back({lane, time_, node});
}

void RegionSweep::update_process(int64_t lane, Stack& stack) {
  changes_.push_back({lane, time_, stack.ranges.empty() ? 0 : stack.ranges.back()->node});
  if (stack.ranges.empty()) processes_.erase(lane);
}

}  // namespace hpcprof
