// Drains every ring of every process on a thread of its own, so that the application is served while Python starts,
// compresses, or waits for the file system.
#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "collector/decoder.hpp"
#include "collector/intake.hpp"

namespace hpcprof {

// What one process has done since the last harvest. The counts are totals.
struct Batch {
  Batch() = default;
  Batch(Batch&&) = default;  // and so no copy, which pybind11 cannot tell from the members

  uint64_t process;  // unique within a collector; an exec starts a new one
  pid_t pid;
  std::string description;
  Rows rows;
  Rows open;  // calls and ranges that are open now, or were when the process ended
  uint64_t dropped = 0;
  uint64_t stalled_ns = 0;
  uint64_t unmatched_pops = 0;
  bool damaged = false;
  std::optional<int64_t> end_ns;  // set in a process's last batch
};

struct Harvest {
  int64_t time_ns;
  std::vector<std::string> texts;  // numbered on from the last harvest's
  std::vector<Batch> batches;
};

class Collector {
 public:
  // Takes over `listener`. `first` was read before any process could record.
  // Past so many bytes that are not yet written the rings are left to fill, and the application's probes wait or drop.
  static constexpr size_t kUsualBacklog = size_t{32} << 20;

  Collector(int listener, ClockAnchor first, size_t max_backlog = kUsualBacklog);
  ~Collector();

  // Readable when there is enough to be worth a harvest before the next flush.
  int ready_descriptor() const { return ready_.get(); }

  // Unless `all`, it leaves the events that do not yet fill a block, and does not look at the open ones.
  Harvest harvest(bool all);

 private:
  struct Process {
    Process(Texts& texts, Timebase& timebase) : decoder(texts, timebase) {}
    bool has_exited() const;

    uint64_t number = 0, image = 0;
    pid_t pid = 0;
    Descriptor exit_notice;  // a pidfd, where the kernel has them
    std::string description;
    std::vector<Mapping> mappings;
    std::list<Ring> rings;
    Decoder decoder;
    std::optional<int64_t> end_ns;
  };

  void serve();
  void admit(Offer offer);
  bool look_around();
  void drain();
  size_t backlog_bytes() const;
  bool has_room() const;
  Batch take_batch(Process& process, int64_t now_ns, bool all);

  const size_t max_backlog_;
  std::mutex mutex_;
  Intake intake_;
  Texts texts_;
  Timebase timebase_;
  std::list<Process> processes_;
  size_t handed_out_bytes_ = 0;  // by the last harvest: they are being written until the next
  uint64_t next_number_ = 0;
  Descriptor ready_, wake_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace hpcprof
