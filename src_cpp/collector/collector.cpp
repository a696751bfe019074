#include "collector/collector.hpp"

#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <system_error>

namespace hpcprof {
namespace {

constexpr long kPidfdOpen = 434;  // the same on all architectures, and not in older headers
// Waking Python and growing a dataset cost the same for one block as for several.
constexpr size_t kHarvestsInBacklog = 8;

Descriptor make_event() {
  Descriptor event(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (event.get() < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
  return event;
}

void raise_event(const Descriptor& event) { eventfd_write(event.get(), 1); }

void clear_event(const Descriptor& event) {
  eventfd_t count;
  eventfd_read(event.get(), &count);
}

// Since Linux 6.12 a thread that wakes waits out the running one's slice of milliseconds, unless its own is shorter.
// A ring can fill in less. This changes no thread's share of the core, and older kernels ignore it.
void ask_for_short_slices() {
  struct {  // sched_attr, which older headers lack
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns, deadline_ns, period_ns;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 || attributes.policy != SCHED_OTHER) return;
  attributes.runtime_ns = 400'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

Collector::Collector(int listener, ClockAnchor first, size_t max_backlog)
    : max_backlog_(max_backlog),
      intake_(listener),
      timebase_(first),
      ready_(make_event()),
      wake_(make_event()),
      thread_([this] { serve(); }) {}

Collector::~Collector() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  raise_event(wake_);
  thread_.join();
}

// Sleeps until a ring arrives, one is half full, or a process ends.
void Collector::serve() {
  ask_for_short_slices();
  for (std::vector<pollfd> watched;; poll(watched.data(), watched.size(), -1)) {
    std::lock_guard lock(mutex_);
    if (stopping_) return;
    clear_event(wake_);
    const bool any_ended = look_around();
    if (has_room()) drain();
    if (any_ended || backlog_bytes() >= max_backlog_ / kHarvestsInBacklog || !has_room()) raise_event(ready_);
    watched = {{wake_.get(), POLLIN, 0}};
    intake_.add_to(watched);
    for (const Process& process : processes_) {
      if (!process.end_ns) watched.push_back({process.exit_notice.get(), POLLIN, 0});
    }
  }
}

bool Collector::Process::has_exited() const {
  if (exit_notice.get() < 0) return pid > 0 && kill(pid, 0) != 0 && errno == ESRCH;
  pollfd notice{exit_notice.get(), POLLIN, 0};
  return poll(&notice, 1, 0) > 0;
}

// Ends are noted before new rings are taken in, so that no ring of a process that has ended can still be on its way.
bool Collector::look_around() {
  bool any_ended = false;
  for (Process& process : processes_) {
    if (!process.end_ns && process.has_exited()) {
      process.end_ns = node_ns();
      any_ended = true;
    }
  }
  for (Offer& offer : intake_.receive()) admit(std::move(offer));
  return any_ended;
}

void Collector::admit(Offer offer) {
  Process* owner = nullptr;
  for (Process& process : processes_) {
    if (process.pid != offer.pid) continue;
    if (!offer.mapping || process.image == offer.mapping->image) {
      owner = &process;
    } else if (!process.end_ns) {
      process.end_ns = node_ns();  // it has called exec
    }
  }
  if (!owner) {
    owner = &processes_.emplace_back(texts_, timebase_);
    owner->number = next_number_++;
    owner->image = offer.mapping ? offer.mapping->image : 0;
    owner->pid = offer.pid;
    owner->exit_notice = Descriptor(static_cast<int>(syscall(kPidfdOpen, offer.pid, 0)));
    owner->description = std::move(offer.description);
    raise_event(ready_);
  }
  if (!offer.mapping) {
    owner->decoder.damaged = true;
    return;
  }
  owner->rings.emplace_back(offer.mapping.get(), offer.capacity);
  owner->mappings.push_back(std::move(offer.mapping));
}

void Collector::drain() {
  // The anchor is read after the heads, so that every time in the rings lies before it.
  for (Process& process : processes_) {
    for (Ring& ring : process.rings) ring.head = ring.reader.published();
  }
  timebase_.extend(read_anchor());
  for (Process& process : processes_) {
    for (Ring& ring : process.rings) process.decoder.drain(ring);
    process.decoder.finish_pass();
  }
}

size_t Collector::backlog_bytes() const {
  size_t bytes = 0;
  for (const Process& process : processes_) bytes += process.decoder.rows.full_bytes();
  return bytes;
}

bool Collector::has_room() const { return handed_out_bytes_ + backlog_bytes() < max_backlog_; }

Harvest Collector::harvest(bool all) {
  std::lock_guard lock(mutex_);
  look_around();
  clear_event(ready_);
  drain();
  handed_out_bytes_ = backlog_bytes();
  Harvest harvest{node_ns(), texts_.take_new(), {}};
  for (Process& process : processes_)
    harvest.batches.push_back(take_batch(process, harvest.time_ns, all || process.end_ns));
  processes_.remove_if([](const Process& process) { return process.end_ns.has_value(); });
  raise_event(wake_);  // what it watches may have changed
  return harvest;
}

Batch Collector::take_batch(Process& process, int64_t now_ns, bool all) {
  Batch batch;
  batch.process = process.number;
  batch.pid = process.pid;
  batch.description = process.description;
  for (Ring& ring : process.rings) {
    if (all) ring.polls.end(process.decoder.rows);
  }
  batch.rows = process.decoder.rows.take(all);
  batch.dropped = process.decoder.dropped;
  batch.end_ns = process.end_ns;
  if (all) process.decoder.add_open_ranges(process.end_ns.value_or(now_ns), batch.open);
  const auto believed = [&](uint64_t count) {
    process.decoder.damaged |= count > timebase_.span_ns();
    return count > timebase_.span_ns() ? 0 : count;
  };
  for (const Ring& ring : process.rings) {
    if (all) process.decoder.add_open_calls(ring, process.end_ns.value_or(now_ns), batch.open);
    batch.dropped += believed(ring.reader.dropped());
    batch.stalled_ns += believed(ring.reader.stalled_ns());
    batch.unmatched_pops += believed(ring.reader.unmatched_pops());
    process.decoder.damaged |= !ring.reader.has_sound_header();
  }
  batch.damaged = process.decoder.damaged;
  return batch;
}

}  // namespace hpcprof
