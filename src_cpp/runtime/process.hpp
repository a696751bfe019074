// This process's settings, and its line to the recorder.
#pragma once

#include <cerrno>

#include "ring/clock.hpp"
#include "ring/format.hpp"

namespace hpcprof {

struct Settings {
  bool recording = false;
  TimeUnit unit = TimeUnit::kNodeNs;  // of now()
  size_t ring_bytes = 0;
  uint32_t tables = 0;  // a bit for each that is recorded
  int level = 0;
  int collection = 0;  // which hpcprof.Collector of this process is the latest, from 1; 0 under the supervisor
};
extern Settings settings;

// The --level from which an event is recorded, within a category that is.
enum Level {
  kEssential = 0,
  kLaunchOrWait = 1,  // calls that launch work, copy, allocate or wait, in any layer
  kRuntimeCall = 2,   // any other call of the CUDA or HIP runtime
  kEverything = 3,
};

// Whether --trace and --level ask for such an event. Rows of a category that is off are discarded in any case, but
// a probe should ask first, so as not to pay for them.
template <class Row>
bool wanted(Level level = kEssential) {
  return (settings.tables >> Row::kTable & 1) && level <= settings.level;
}

// Reads the environment: once, before the application can change it, or as each hpcprof.Collector starts.
void configure(int argc, char** argv);

// Keeps only the tables that describe, such as communicators: a later collection will need those.
void want_no_events();

// The cheapest time stamp that this machine has.
inline int64_t now() { return settings.unit == TimeUnit::kCounter ? read_counter() : node_ns(); }

// Makes a ring and hands it to the recorder. Leaves no descriptor open. `bytes` becomes its size, which is less than
// was asked for where limits allow no more. Null if even the least fails.
RingHeader* create_ring(size_t& bytes);

// For a process that has no ring at all: one warning, with errno as create_ring left it.
void complain_of_no_ring();

// False if the recorder is gone.
bool wake_collector();

// One line on standard error.
void warn(const char* format, ...) __attribute__((format(printf, 1, 2)));

// The application must see the errno that its own calls left.
class KeepErrno {
 public:
  KeepErrno() : saved_(errno) {}
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_;
};

}  // namespace hpcprof
