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
};
extern Settings settings;

// Reads the environment once, before the application can change it.
void configure(int argc, char** argv);

// The cheapest time stamp that this machine has.
inline int64_t now() { return settings.unit == TimeUnit::kCounter ? read_counter() : node_ns(); }

// Makes a ring and hands it to the recorder. Leaves no descriptor open. Null, after one warning, if that fails.
RingHeader* create_ring();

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
